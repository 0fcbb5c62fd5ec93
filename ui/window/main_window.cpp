#include "ui/window/main_window.h"

#include "graph/api/index.h"
#include "ui/panels/change_list.h"
#include "ui/panels/fusion_panel.h"
#include "ui/panels/inspector.h"
#include "ui/panels/layer_panel.h"
#include "ui/panels/memory_plot.h"
#include "ui/window/actions.h"
#include "ui/window/banner.h"
#include "ui/window/edit_menus.h"
#include "ui/window/file_commands.h"
#include "ui/window/fusions_menu.h"
#include "ui/window/navigator.h"
#include "ui/window/recent.h"
#include "ui/window/start_page.h"
#include "ui/window/view_menu.h"
#include "ui/window/workspace.h"

#include "ui/window/canvas_menus.h"
#include "ui/window/control_names.h"
#include "ui/window/help_menu.h"
#include "ui/window/progress_view.h"
#include "ui/window/toolbar.h"
#include <QApplication>
#include <QBoxLayout>
#include <QDialog>
#include <QDockWidget>
#include <QDragEnterEvent>
#include <QLabel>
#include <QMenuBar>
#include <QMimeData>
#include <QPlainTextEdit>
#include <QScreen>
#include <QSettings>
#include <QStackedWidget>
#include <QStatusBar>

namespace fusescope {
namespace {

enum Panel : std::uint8_t { Layers, Details, Candidates, Memory, Changes, Log };

QString droppedFile(const QMimeData& data) {
    return data.urls().isEmpty() ? QString() : data.urls().front().toLocalFile();
}

} // namespace

MainWindow::MainWindow()
    : banner_(new Banner), pages_(new QStackedWidget), workspace_(new Workspace(document_)),
      fusions_(new FusionPanel(document_)), log_(new QPlainTextEdit), overview_(new QLabel) {
    setWindowTitle("fusescope");
    setAcceptDrops(true);
    resize(QSize(1440, 900).boundedTo(screen()->availableSize() - QSize(0, 40))); // Less the title bar.
    buildPanels();
    buildMenus();
    buildCentre();
    buildStatusBar();
    restoreGeometry(QSettings().value("geometry").toByteArray());
    connect(&document_, &Document::recordingChanged, this, &MainWindow::onRecording);
    connect(&document_, &Document::failed, this, &MainWindow::showError);
    connect(&document_, &Document::draftChanged, this,
            [this] { setWindowModified(document_.hasUnsavedWork()); });
}

/// The widgets refer to the document, so they go first.
MainWindow::~MainWindow() {
    document_.disconnect();
    qDeleteAll(findChildren<QDialog*>(Qt::FindDirectChildrenOnly));
    delete files_;
    delete navigator_;
    qDeleteAll(panels_);
    delete workspace_;
}

MainWindow* MainWindow::showNew() {
    auto* window = new MainWindow;
    window->setAttribute(Qt::WA_DeleteOnClose);
    window->show();
    return window;
}

void MainWindow::open(const Request& request) {
    files_->open(request);
}

QDockWidget* MainWindow::addPanel(const QString& title, QWidget* content, Qt::DockWidgetArea area) {
    auto* dock = new QDockWidget(title, this);
    dock->setObjectName(title);
    dock->setWidget(content);
    dock->toggleViewAction()->setObjectName(title);
    dock->toggleViewAction()->setShortcut(QKeySequence("Alt+" + QString::number(panels_.size() + 1)));
    connect(dock->toggleViewAction(), &QAction::triggered, dock, &QWidget::raise);
    addDockWidget(area, dock);
    dock->hide(); // Until there is a recording.
    panels_ << dock;
    return dock;
}

void MainWindow::buildPanels() {
    const Panels panels{new LayerPanel(document_), new Inspector, fusions_, new MemoryPlot(document_),
                        new ChangeList(document_)};
    log_->setObjectName("log");
    log_->setAccessibleName(tr("Log"));
    log_->setReadOnly(true);
    log_->setFrameShape(QFrame::NoFrame);
    log_->setMaximumBlockCount(10000);
    log_->setPlaceholderText(tr("What the model prints appears here."));
    setCorner(Qt::BottomLeftCorner, Qt::LeftDockWidgetArea);
    setCorner(Qt::BottomRightCorner, Qt::RightDockWidgetArea);
    addPanel(tr("Layers"), panels.layers, Qt::LeftDockWidgetArea);
    addPanel(tr("Details"), panels.inspector, Qt::RightDockWidgetArea);
    addPanel(tr("Fusions"), fusions_, Qt::RightDockWidgetArea);
    addPanel(tr("Memory"), panels.memory, Qt::BottomDockWidgetArea);
    addPanel(tr("Changes"), panels.changes, Qt::BottomDockWidgetArea);
    addPanel(tr("Log"), log_, Qt::BottomDockWidgetArea);
    tabifyDockWidget(panels_[Memory], panels_[Changes]);
    tabifyDockWidget(panels_[Memory], panels_[Log]);

    navigator_ = new Navigator(document_, *workspace_, panels, this);
    connect(panels.changes, &ChangeList::comparisonChanged, this, [this](bool exists) {
        panels_[Changes]->setVisible(exists);
        panels_[Changes]->raise();
        resizeDocks({panels_[Changes]}, {150}, Qt::Vertical);
    });
    connect(&document_, &Document::printed, this, [this](const QString& text) {
        log_->moveCursor(QTextCursor::End);
        log_->insertPlainText(text.right(100'000));
    });
}

void MainWindow::buildMenus() {
    const Parts parts{*this, document_, *workspace_, *navigator_};
    QMenu* file = menuBar()->addMenu(tr("&File"));
    files_ = new FileCommands(document_, *navigator_, *file, this);
    addWindowCommands(*file);
    fillEditMenu(*menuBar()->addMenu(tr("&Edit")), parts);
    fillViewMenu(*menuBar()->addMenu(tr("&View")), parts);
    fillGoMenu(*menuBar()->addMenu(tr("&Go")), parts);
    fillFusionsMenu(*menuBar()->addMenu(tr("F&usions")), parts);
    QMenu* panels = menuBar()->addMenu(tr("&Panels"));
    for (const QDockWidget* panel : std::as_const(panels_)) {
        panels->addAction(panel->toggleViewAction());
    }
    fillHelpMenu(*menuBar()->addMenu(tr("&Help")), parts);
    connect(files_, &FileCommands::opening, this, [this] {
        banner_->hide();
        log_->clear();
    });

    QList<QAction*> switches = panels->actions();
    switches.remove(Changes); // It appears with a comparison.
    addToolbar(*this, document_, switches);
    fusions_->offer(actionsNamed(*this, {"fuseAll", "fuseNone", "verify", "time", "saveModel"}),
                    actionsNamed(*this, {"rename", "ungroup"}));
    connectCanvasMenus(parts);
}

void MainWindow::addWindowCommands(QMenu& file) {
    const Actions window{file, document_};
    file.addSeparator();
    window.add("newWindow", tr("&New window"), QKeySequence::New, [] { showNew(); });
    window.addWhenOpen("close", tr("C&lose"), Qt::CTRL | Qt::Key_W,
                       [this] { closeAfter([this] { showNew()->restoreGeometry(saveGeometry()); }); });
    window.add("quit", tr("&Quit"), Qt::CTRL | Qt::Key_Q, [this] { quit(); });
}

void MainWindow::closeAfter(const std::function<void()>& then) {
    files_->keepingWork([this, then] {
        mayClose_ = true;
        then();
        close();
    });
}

/// Each window in turn asks about its own work, and Cancel stops there.
void MainWindow::quit() {
    closeAfter([] {
        for (QWidget* widget : QApplication::topLevelWidgets()) {
            if (auto* other = qobject_cast<MainWindow*>(widget);
                other != nullptr && other->isVisible() && !other->mayClose_) {
                other->quit();
                return;
            }
        }
    });
}

void MainWindow::buildCentre() {
    auto* start = new StartPage(recentEntries());
    pages_->addWidget(start);
    pages_->addWidget(workspace_);
    setCentralWidget(new QWidget);
    auto* layout = new QVBoxLayout(centralWidget());
    layout->setContentsMargins({});
    layout->setSpacing(0);
    layout->addWidget(banner_);
    layout->addWidget(pages_, 1);
    connect(start, &StartPage::browseWanted, files_, &FileCommands::browse);
    connect(start, &StartPage::recordWanted, this, [this] { files_->askForOptions({}); });
    connect(start, &StartPage::requestChosen, this, &MainWindow::open);
    connect(banner_, &Banner::optionsWanted, this, [this] { files_->askForOptions(document_.request()); });
    connect(&document_, &Document::draftChanged, banner_,
            [this] { // An edit that worked answers one that was refused.
                banner_->setVisible(banner_->isVisible() && document_.opened()->failure);
            });
}

void MainWindow::buildStatusBar() {
    overview_->setContentsMargins(6, 0, 0, 0);
    statusBar()->addWidget(overview_);
    addProgress(*statusBar(), *centralWidget(), document_);
    connect(&document_, &Document::informed, this,
            [this](const QString& text) { statusBar()->showMessage(text, 8000); });
}

void MainWindow::leaveHalfForThePicture() {
    const auto widthOf = [&](Panel panel) {
        return panels_[panel]->isVisible() && !panels_[panel]->isFloating() ? panels_[panel]->width() : 0;
    };
    if (widthOf(Layers) + std::max(widthOf(Details), widthOf(Candidates)) > (width() / 2) - 12) {
        resizeDocks({panels_[Layers], panels_[Details], panels_[Candidates]},
                    {width() * 18 / 100, width() * 30 / 100, width() * 30 / 100}, Qt::Horizontal);
    }
}

void MainWindow::resizeEvent(QResizeEvent* event) {
    QMainWindow::resizeEvent(event);
    leaveHalfForThePicture();
}

void MainWindow::onRecording() {
    const Opened& opened = *document_.opened();
    setWindowTitle(QString::fromStdString(opened.source.title).replace("[*]", "[*][*]") + "[*] — fusescope");
    overview_->setText(tr("Recorded: ") + QString::fromStdString(document_.index()->overview));
    if (pages_->currentWidget() != workspace_) {
        QWidget* start = pages_->currentWidget();
        pages_->removeWidget(start); // Or its width would stay the least that the canvas can have.
        start->deleteLater();
        if (!restoreState(QSettings().value("panels").toByteArray())) {
            std::ranges::for_each(panels_.first(3), &QWidget::show);
            resizeDocks({panels_[Layers], panels_[Details]},
                        {width() * 18 / 100, std::min(width() * 30 / 100, 410)}, Qt::Horizontal);
            resizeDocks({panels_[Details], panels_[Candidates]}, {1, 1}, Qt::Vertical);
        }
        panels_[Changes]->hide();
        QMetaObject::invokeMethod(this, &MainWindow::leaveHalfForThePicture, Qt::QueuedConnection);
    }
    workspace_->canvas().setFocus();
    if (opened.failure) {
        showError(*opened.failure);
    }
}

void MainWindow::showError(const Error& error) {
    // Any other cause may quote the model's own words.
    const QString written = QString::fromStdString(error.cause());
    const QString cause = error.code() == ErrorCode::Usage ? inWindowTerms(written) : written;
    const QString nextStep = inWindowTerms(QString::fromStdString(error.nextStep()));
    log_->appendPlainText(cause + "\n" + nextStep);
    banner_->showError(cause, nextStep, error.code() != ErrorCode::Failed);
    if (error.code() == ErrorCode::Inputs) {
        files_->askForOptions(document_.request(), cause + " " + nextStep);
    }
}

void MainWindow::dragEnterEvent(QDragEnterEvent* event) {
    event->setAccepted(!droppedFile(*event->mimeData()).isEmpty());
}

void MainWindow::dropEvent(QDropEvent* event) {
    event->setDropAction(Qt::CopyAction);
    event->accept();
    files_->openSource(droppedFile(*event->mimeData()).toStdString());
}

/// Escape clears the selection from whichever panel it was made in.
void MainWindow::keyPressEvent(QKeyEvent* event) {
    event->key() == Qt::Key_Escape ? workspace_->canvas().select({}) : QMainWindow::keyPressEvent(event);
}

void MainWindow::closeEvent(QCloseEvent* event) {
    if ((document_.hasUnsavedWork() || document_.isSavingModel()) && !mayClose_) {
        event->ignore();
        closeAfter([] {});
        return;
    }
    QSettings settings;
    settings.setValue("geometry", saveGeometry());
    if (document_.opened()) {
        settings.setValue("panels", saveState());
    }
    QMainWindow::closeEvent(event);
}

} // namespace fusescope
