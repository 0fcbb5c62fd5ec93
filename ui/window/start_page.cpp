#include "ui/window/start_page.h"

#include <QBoxLayout>
#include <QLabel>
#include <QPushButton>

namespace fusescope {

StartPage::StartPage(const QStringList& recent, QWidget* parent) : QWidget(parent) {
    setAutoFillBackground(true);
    setBackgroundRole(QPalette::Base);
    auto* open = new QPushButton(tr("Open a file…"));
    auto* record = new QPushButton(tr("Record a model by name…"));
    connect(open, &QPushButton::clicked, this, &StartPage::browseWanted);
    connect(record, &QPushButton::clicked, this, &StartPage::recordWanted);
    auto* buttons = new QHBoxLayout;
    buttons->addWidget(open);
    buttons->addWidget(record);
    buttons->addStretch();

    auto* warning =
        new QLabel(tr("Opening a model runs its code, and so can loading its file: open only models that\n"
                      "you trust. Opening a .fsr recording runs nothing."));
    warning->setForegroundRole(QPalette::PlaceholderText);

    auto* column = new QVBoxLayout;
    column->addStretch(2);
    column->addWidget(new QLabel(tr(
        "<h1>fusescope</h1><p>Drop a Python file, a TorchScript or .pt2 model, or a recording here.</p>")));
    column->addSpacing(8);
    column->addLayout(buttons);
    addList(*column, tr("Examples"), {"example:resnet", "example:transformer", "example:qat"});
    addList(*column, tr("Recent"), recent);
    column->addSpacing(18);
    column->addWidget(warning);
    column->addStretch(3);
    auto* layout = new QHBoxLayout(this);
    layout->addStretch();
    layout->addLayout(column);
    layout->addStretch();
}

void StartPage::addList(QVBoxLayout& column, const QString& title, const QStringList& sources) {
    if (sources.isEmpty()) {
        return;
    }
    QStringList links;
    for (const QString& source : sources) {
        links << "<a style='text-decoration:none' href='" + QString::number(links.size()) + "'>" +
                     fontMetrics().elidedText(source, Qt::ElideMiddle, 480).toHtmlEscaped() + "</a>";
    }
    auto* list =
        new QLabel("<p style='line-height:135%'><b>" + title + "</b><br>" + links.join("<br>") + "</p>");
    list->setTextInteractionFlags(Qt::LinksAccessibleByMouse | Qt::LinksAccessibleByKeyboard);
    connect(list, &QLabel::linkActivated, this,
            [this, sources](const QString& link) { emit sourceChosen(sources[link.toInt()]); });
    column.addSpacing(14);
    column.addWidget(list);
}

} // namespace fusescope
