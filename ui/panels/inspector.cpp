#include "ui/panels/inspector.h"

namespace fusescope {

Inspector::Inspector(QWidget* parent) : QTextBrowser(parent) {
    setAccessibleName(tr("Details"));
    setFrameShape(QFrame::NoFrame);
    setOpenLinks(false);
    document()->setDocumentMargin(10);
    connect(this, &QTextBrowser::anchorClicked, this,
            [this](const QUrl& url) { emit nodeClicked(NodeId(url.toString().toUInt())); });
}

void Inspector::showDetails(const QString& html) {
    const bool isDark = palette().color(QPalette::Base).lightness() < 128;
    document()->setDefaultStyleSheet(
        QString("h3 { margin: 0 } p { margin-top: 2px; margin-bottom: 6px } "
                ".hint { margin-top: 14px } .muted { color: %1 } .name { padding-right: 12px } "
                ".section { font-weight: 600; padding-top: 10px } "
                "a { color: %2; text-decoration: none }")
            .arg(isDark ? "#aab3c3" : "#566072", isDark ? "#79b8ff" : "#0b62b8"));
    setHtml(html);
}

} // namespace fusescope
