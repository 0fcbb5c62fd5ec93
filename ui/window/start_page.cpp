#include "ui/window/start_page.h"

#include "ui/panels/sheet.h"
#include <QBoxLayout>
#include <QFileInfo>
#include <QLabel>
#include <QPushButton>

namespace fusescope {

StartPage::StartPage(const QList<Request>& recent, QWidget* parent) : QWidget(parent) {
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
    column->addWidget(new QLabel(
        tr("<h1>fusescope</h1><p>See what a PyTorch model really runs, and make it faster.</p>"
           "<p>It records one pass and draws its layers, ops and tensors. It marks the ops that can be<br>"
           "fused into one, checks that the results stay the same, times them, and saves the fused model.</p>"
           "<p>Drop a Python file, a TorchScript or .pt2 model, or a recording here.</p>")));
    column->addSpacing(8);
    column->addLayout(buttons);
    QList<Entry> lately;
    for (const Request& request : recent) {
        const QFileInfo file(plain(request.source));
        if (lately.size() < 6 && !request.source.starts_with("example:")) {
            lately << Entry{request, file.isAbsolute() ? file.fileName() : file.filePath(),
                            (file.suffix() == "fsr" ? tr("saved recording") : tr("runs the model")) +
                                (file.isAbsolute() ? tr(", in ") + file.path() : "")};
        }
    }
    addList(*column, tr("Recent"), lately);
    addList(*column, tr("Examples"),
            {{{"example:resnet"}, "ResNet-18", tr("batch norms and ReLUs that fold into their convolutions")},
             {{"example:transformer"},
              tr("A small GPT"),
              tr("attention and GELU written out, each of which can be one op")},
             {{"example:qat"},
              tr("A quantized CNN"),
              tr("fake quantizers, as quantization-aware training leaves them")}});
    column->addSpacing(18);
    column->addWidget(warning);
    column->addStretch(3);
    auto* layout = new QHBoxLayout(this);
    layout->addStretch();
    layout->addLayout(column);
    layout->addStretch();
}

void StartPage::addList(QVBoxLayout& column, const QString& title, const QList<Entry>& entries) {
    if (entries.isEmpty()) {
        return;
    }
    const auto fitted = [&](const QString& text, int width) {
        return fontMetrics().elidedText(text, Qt::ElideMiddle, width).toHtmlEscaped();
    };
    QStringList rows;
    for (const Entry& entry : entries) {
        rows << "<tr><td width='190'><a style='text-decoration:none' href='" + QString::number(rows.size()) +
                    "'>" + fitted(entry.name, 180) + "</a></td><td>" + fitted(entry.note, 420) + "</td></tr>";
    }
    auto* list = new QLabel("<b>" + title + "</b><table cellspacing='0' cellpadding='2'>" + rows.join("") +
                            "</table>");
    list->setTextInteractionFlags(Qt::LinksAccessibleByMouse | Qt::LinksAccessibleByKeyboard);
    connect(list, &QLabel::linkActivated, this,
            [this, entries](const QString& link) { emit requestChosen(entries[link.toInt()].request); });
    column.addSpacing(14);
    column.addWidget(list);
}

} // namespace fusescope
