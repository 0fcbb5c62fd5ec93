#include "ui/window/progress_view.h"

#include "ui/panels/sheet.h"
#include <QBoxLayout>
#include <QEvent>
#include <QLabel>
#include <QProgressBar>
#include <QPushButton>
#include <QStatusBar>
#include <QTimer>

namespace fusescope {
namespace {

/// A stage, a bar and Stop, which appear once `isShown` has held for a moment.
void fillProgress(QWidget& widget, QBoxLayout& layout, Document& document,
                  const std::function<bool()>& isShown) {
    auto* stage = new QLabel;
    auto* bar = new QProgressBar;
    auto* stop = new QPushButton(QObject::tr("Stop"));
    stage->setTextFormat(Qt::PlainText);
    stop->setObjectName(widget.objectName() + "Stop");
    bar->setRange(0, 0);
    bar->setFixedSize(140, 14);
    for (QWidget* part : std::initializer_list<QWidget*>{stage, bar, stop}) {
        layout.addWidget(part, 0, Qt::AlignCenter);
    }
    auto* delay = new QTimer(&widget);
    delay->setSingleShot(true);
    delay->setInterval(150); // Quick work should not flash a progress bar.
    QObject::connect(delay, &QTimer::timeout, &widget, &QWidget::show);
    QObject::connect(&document, &Document::busyChanged, &widget, [&widget, delay, isShown] {
        if (!isShown()) {
            delay->stop();
            widget.hide();
        } else if (!delay->isActive()) {
            delay->start();
        }
    });
    QObject::connect(&document, &Document::stageChanged, stage,
                     [stage](const QString& text) { stage->setText(text + "…"); });
    QObject::connect(stop, &QPushButton::clicked, &document, &Document::stop);
}

/// It stays in the middle of its parent.
class LoadingCard : public QFrame {
public:
    explicit LoadingCard(QWidget& area) : QFrame(&area) {
        setObjectName("loading");
        setFrameShape(QFrame::StyledPanel);
        setAutoFillBackground(true);
        setFixedSize(340, 150);
        area.installEventFilter(this);
        hide();
    }

    bool eventFilter(QObject* /*watched*/, QEvent* event) override {
        if (event->type() == QEvent::Resize) {
            move(parentWidget()->rect().center() - rect().center());
        }
        return false;
    }
};

} // namespace

void addProgress(QStatusBar& status, QWidget& canvasArea, Document& document) {
    auto* busy = new QWidget;
    busy->setObjectName("busy");
    auto* row = new QHBoxLayout(busy);
    row->setContentsMargins({});
    fillProgress(*busy, *row, document, [&document] { return document.isBusy() && !document.isOpening(); });
    status.setMinimumHeight(busy->sizeHint().height() + 6);
    status.addPermanentWidget(busy);
    busy->hide();

    auto* card = new LoadingCard(canvasArea);
    auto* title = new QLabel;
    auto* column = new QVBoxLayout(card);
    column->addWidget(title, 0, Qt::AlignCenter);
    fillProgress(*card, *column, document, [&document] { return document.isOpening(); });
    QObject::connect(&document, &Document::busyChanged, title, [title, &document] {
        title->setText("<b>" +
                       title->fontMetrics()
                           .elidedText(plain(document.request().source), Qt::ElideLeft, 280)
                           .toHtmlEscaped() +
                       "</b>");
    });
}

} // namespace fusescope
