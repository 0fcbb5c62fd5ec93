#include "ui/panels/inspector.h"

#include <QEvent>
#include <QScrollBar>

namespace fusescope {

Inspector::Inspector(QWidget* parent) : QTextBrowser(parent) {
    setAccessibleName(tr("Details"));
    setObjectName("details");
    setFrameShape(QFrame::NoFrame);
    setOpenLinks(false);
    setTextInteractionFlags(Qt::TextBrowserInteraction | Qt::TextSelectableByKeyboard);
    document()->setDocumentMargin(10);
    connect(this, &QTextBrowser::anchorClicked, this, [this](const QUrl& url) {
        emit followed(static_cast<Target>(url.toString().front().toLatin1()),
                      url.toString().sliced(1).toULongLong());
    });
}

void Inspector::showDetails(const QString& html) {
    if (html != html_) { // The same text keeps its place.
        html_ = html;
        render();
    }
}

void Inspector::changeEvent(QEvent* event) {
    QTextBrowser::changeEvent(event);
    if (event->type() == QEvent::PaletteChange) {
        render();
        emit drawingOutdated();
    }
}

void Inspector::resizeEvent(QResizeEvent* event) {
    QTextBrowser::resizeEvent(event);
    if (std::exchange(width_, width()) != width()) {
        emit drawingOutdated();
    }
}

void Inspector::setDrawing(const QImage& drawing) {
    drawing_ = drawing;
    if (html_.contains(drawingTag)) {
        render();
    }
}

int Inspector::drawingWidth() const {
    return std::max(width() - verticalScrollBar()->sizeHint().width() - 28, 100);
}

void Inspector::render() {
    document()->setDefaultStyleSheet(styleSheetFor(palette()));
    document()->addResource(QTextDocument::ImageResource, QUrl("drawing"), drawing_);
    setHtml(QString(html_).replace(drawingTag,
                                   drawing_.isNull() ? "" : "<p align='center'><img src='drawing'></p>"));
}

} // namespace fusescope
