#include "ui/panels/inspector.h"

#include <QEvent>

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
    }
}

void Inspector::render() {
    const bool isDark = palette().color(QPalette::Base).lightness() < 128;
    QString sheet =
        "h3 { margin: 0 } p { margin-top: 2px; margin-bottom: 6px } .hint { margin-top: 14px } "
        ".below { margin: 0 0 0 16px } "
        ".name { padding-right: 10px } .section { font-weight: 600; padding-top: 10px } "
        "a { text-decoration: none } .code { font-family: monospace; font-size: 11px; padding-left: 4px } ";
    for (const auto& [selector, light, dark] : std::to_array<std::array<const char*, 3>>({
             {".muted { color: %1 }", "#566072", "#aab3c3"},
             {"a { color: %1 }", "#0b62b8", "#79b8ff"},
             {".danger { color: %1 }", "#b3261e", "#ff8a80"},
             {".caution { color: %1 }", "#9a5200", "#f0a84a"},
             {".good { color: %1 }", "#0a7350", "#5fd3a6"},
             {".listing, .before { background-color: %1 }", "#eff2f6", "#262c36"},
             {".current { background-color: %1 }", "#fdf0c8", "#4a4124"},
             {".after { background-color: %1 }", "#d7f0e6", "#1f4538"},
             {".blocked { background-color: %1 }", "#fbe3e1", "#4d2a2a"},
         })) {
        sheet += QString(selector).arg(isDark ? dark : light);
    }
    document()->setDefaultStyleSheet(sheet);
    setHtml(html_);
}

} // namespace fusescope
