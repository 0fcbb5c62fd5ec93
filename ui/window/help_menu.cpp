#include "ui/window/help_menu.h"

#include "ui/window/actions.h"
#include <QBoxLayout>
#include <QDesktopServices>
#include <QDialog>
#include <QDir>
#include <QListWidget>
#include <QMenu>
#include <QMessageBox>
#include <QTextBlock>
#include <QTextBrowser>
#include <QTextTable>

namespace fusescope {
namespace {

class ManualPage : public QTextBrowser {
public:
    /// `address` is a file of docs/, perhaps with a heading after '#'.
    void showPage(const QUrl& address) {
        setSource(QUrl("qrc:/manual/" + address.fileName()), QTextDocument::MarkdownResource);
        document()->setDocumentMargin(18);
        for (QTextFrame* frame : document()->rootFrame()->childFrames()) {
            if (auto* table = qobject_cast<QTextTable*>(frame)) {
                QTextTableFormat format = table->format();
                format.setBorderCollapse(true);
                format.setBorderBrush(palette().mid());
                format.setCellPadding(5);
                format.setMargin(6);
                table->setFormat(format);
            }
        }
        QTextBlock wanted = document()->begin();
        for (QTextBlock block = wanted; block.isValid(); block = block.next()) {
            if (QTextBlockFormat format = block.blockFormat(); format.headingLevel() > 0) {
                format.setTopMargin(16);
                format.setBottomMargin(6);
                QTextCursor(block).setBlockFormat(format);
                wanted = block.text().toLower().remove('.').replace(' ', '-') == address.fragment() ? block
                                                                                                    : wanted;
            }
        }
        moveCursor(QTextCursor::End); // So that the heading comes to rest at the top.
        setTextCursor(QTextCursor(wanted));
    }

    QVariant loadResource(int type, const QUrl& name) override {
        constexpr int widest = 640;
        const QVariant found = QTextBrowser::loadResource(type, name);
        const QImage image =
            type == QTextDocument::ImageResource ? QImage::fromData(found.toByteArray()) : QImage();
        return image.width() > widest ? image.scaledToWidth(widest, Qt::SmoothTransformation) : found;
    }
};

void showManual(QWidget& window, const QUrl& address) {
    auto* dialog = new QDialog(&window);
    dialog->setAttribute(Qt::WA_DeleteOnClose);
    dialog->setWindowTitle(QObject::tr("The fusescope manual"));
    dialog->resize(QSize(960, 720).boundedTo(window.size()));
    auto* contents = new QListWidget;
    contents->setAccessibleName(QObject::tr("Contents"));
    contents->setFixedWidth(200);
    contents->setSpacing(2);
    for (const QFileInfo& each : QDir(":/manual").entryInfoList({"*.md"})) {
        if (QFile file(each.filePath()); file.open(QIODevice::ReadOnly)) {
            auto* item = new QListWidgetItem(QString(file.readLine()).remove("# ").trimmed(), contents);
            item->setData(Qt::UserRole, each.fileName());
        }
    }
    contents->sortItems();
    auto* page = new ManualPage;
    page->setObjectName("manual");
    page->setOpenLinks(false);
    const auto go = [contents, page](const QUrl& link) {
        const QModelIndexList rows = contents->model()->match(
            contents->model()->index(0, 0), Qt::UserRole,
            link.path().isEmpty() ? page->source().fileName() : link.path(), 1, Qt::MatchExactly);
        if (!rows.isEmpty()) {
            contents->setCurrentIndex(rows.front());
            page->showPage(page->source().resolved(link));
        } else if (link.scheme() == "https") {
            QDesktopServices::openUrl(link);
        }
    };
    QObject::connect(contents, &QListWidget::currentItemChanged, page, [page](const QListWidgetItem* item) {
        if (item != nullptr) {
            page->showPage(item->data(Qt::UserRole).toString());
        }
    });
    QObject::connect(page, &QTextBrowser::anchorClicked, page, go);
    auto* layout = new QHBoxLayout(dialog);
    layout->addWidget(contents);
    layout->addWidget(page);
    dialog->show();
    go(address);
}

void showAbout(QWidget& window) {
    auto* box = new QMessageBox(QMessageBox::NoIcon, QObject::tr("About fusescope"),
                                "<h3>fusescope " FUSESCOPE_VERSION "</h3>", QMessageBox::Close, &window);
    box->setAttribute(Qt::WA_DeleteOnClose);
    box->setIconPixmap(window.windowIcon().pixmap(64));
    box->setInformativeText(
        QObject::tr(
            "It draws what a PyTorch model really runs, and finds, proves and times fusions of its ops.\n\n"
            "Made with PyTorch, Graphviz and Qt %1.")
            .arg(qVersion()));
    box->open();
}

} // namespace

void fillHelpMenu(QMenu& menu, const Parts& parts) {
    const Actions help{menu, parts.document};
    help.add("manual", QObject::tr("&Manual"), Qt::Key_F1,
             [parts] { showManual(parts.window, QUrl("window.md")); });
    help.add("keys", QObject::tr("Mouse and &keys"), {},
             [parts] { showManual(parts.window, QUrl("window.md#mouse-and-keys")); });
    help.add("about", QObject::tr("&About"), {}, [parts] { showAbout(parts.window); });
}

} // namespace fusescope
