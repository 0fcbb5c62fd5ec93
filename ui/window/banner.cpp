#include "ui/window/banner.h"

#include <QGridLayout>
#include <QLabel>
#include <QPushButton>

namespace fusescope {

Banner::Banner(QWidget* parent)
    : QFrame(parent), cause_(new QLabel), nextStep_(new QLabel), options_(new QPushButton(tr("Options…"))) {
    setObjectName("banner");
    setStyleSheet(
        "#banner { background: rgba(220, 60, 50, 36); border-bottom: 1px solid rgba(220, 60, 50, 150) }");
    for (QLabel* label : {cause_, nextStep_}) {
        label->setTextFormat(Qt::PlainText);
        label->setWordWrap(true);
        label->setTextInteractionFlags(Qt::TextSelectableByMouse);
        label->setSizePolicy(QSizePolicy::Ignored,
                             QSizePolicy::Preferred); // A long path must not widen the window.
    }
    cause_->setObjectName("cause");
    QFont bold = font();
    bold.setWeight(QFont::DemiBold);
    nextStep_->setFont(bold);

    auto* dismiss = new QPushButton(tr("Dismiss"));
    auto* layout = new QGridLayout(this);
    layout->addWidget(cause_, 0, 0, 1, 3);
    layout->addWidget(nextStep_, 1, 0);
    layout->addWidget(options_, 1, 1, Qt::AlignBottom);
    layout->addWidget(dismiss, 1, 2, Qt::AlignBottom);
    layout->setColumnStretch(0, 1);
    connect(dismiss, &QPushButton::clicked, this, &QWidget::hide);
    connect(options_, &QPushButton::clicked, this, &Banner::optionsWanted);
    hide();
}

void Banner::showError(const QString& cause, const QString& nextStep, bool offerOptions) {
    constexpr int mostLines = 8;
    constexpr int mostCharacters = 900;
    const QString shown = cause.section('\n', 0, mostLines - 1).left(mostCharacters);
    cause_->setText(shown == cause ? cause : shown + tr("… (the rest is in the log)"));
    nextStep_->setText(nextStep);
    options_->setVisible(offerOptions);
    show();
}

} // namespace fusescope
