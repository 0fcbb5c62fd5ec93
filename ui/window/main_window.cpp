#include "ui/window/main_window.h"

#include "graph/api/index.h"
#include "ui/panels/change_list.h"
#include "ui/panels/fusion_panel.h"
#include "ui/panels/inspector.h"
#include "ui/panels/layer_panel.h"
#include "ui/panels/memory_plot.h"
#include "ui/window/actions.h"
#include "ui/window/banner.h"
#include "ui/window/dialogs.h"
#include "ui/window/edit_menus.h"
#include "ui/window/file_commands.h"
#include "ui/window/fusions_menu.h"
#include "ui/window/navigator.h"
#include "ui/window/recent.h"
#include "ui/window/start_page.h"
#include "ui/window/view_menu.h"
#include "ui/window/workspace.h"

#include <QBoxLayout>
#include <QDialog>
#include <QDockWidget>
#include <QDragEnterEvent>
#include <QLabel>
#include <QMenuBar>
#include <QMimeData>
#include <QPlainTextEdit>
#include <QProgressBar>
#include <QPushButton>
#include <QScreen>
#include <QSettings>
#include <QStackedWidget>
#include <QStatusBar>
#include <QToolBar>

namespace fusescope {
namespace {

enum Panel : std::uint8_t { Layers, Details, FusionList, Memory, Changes, Log };

QString droppedFile(const QMimeData& data) {
    return data.urls().isEmpty() ? QString() : data.urls().front().toLocalFile();
}

constexpr const char* keys = R"(On the graph. The menus show all other keys.

Drag, or the wheel            Pan; Shift+wheel goes sideways
Ctrl+wheel, or pinch          Zoom
Space                         Fit
Click                         Select a box, or the tensor of an edge
Ctrl+click, Shift+drag        Add to the selection
Escape                        Clear it, and end a trace
Double-click, Enter           Open or close a layer; with Alt, all inside
Arrow keys                    Follow edges; with Shift, add to the selection
Home                          The layer around the selection
Backspace, the back button    Return to where you were
Right-click, the menu key     Trace, group, open the source)";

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
    const Parts parts{*this, document_, *workspace_, *navigator_, *fusions_};
    files_ = new FileCommands(document_, *navigator_, *menuBar()->addMenu(tr("&File")), this);
    fillEditMenu(*menuBar()->addMenu(tr("&Edit")), parts);
    fillViewMenu(*menuBar()->addMenu(tr("&View")), parts);
    fillGoMenu(*menuBar()->addMenu(tr("&Go")), parts);
    fillFusionsMenu(*menuBar()->addMenu(tr("F&usions")), parts);
    QMenu* panels = menuBar()->addMenu(tr("&Panels"));
    for (const QDockWidget* panel : std::as_const(panels_)) {
        panels->addAction(panel->toggleViewAction());
    }
    addHelp();
    connect(files_, &FileCommands::opening, this, [this] {
        banner_->hide();
        log_->clear();
    });

    QToolBar* tools = addToolBar(tr("Toolbar"));
    tools->setObjectName("toolbar");
    tools->setMovable(false);
    tools->addActions(actionsNamed(*this, {"open", "record", "export", "", "find", "fit"}));
    addViewWidgets(*tools, document_);
    tools->addActions(
        actionsNamed(*this, {"", "outlines", "fold", "hideViews", "tensors", "sideways", "", "split"}));
    tools->addActions({panels_[Memory]->toggleViewAction(), panels_[Log]->toggleViewAction()});
    fusions_->offer(actionsNamed(*this, {"fuseAll", "fuseNone", "repeats", "verify", "time", "saveModel"}),
                    actionsNamed(*this, {"repeats", "rename", "ungroup"}));
    workspace_->canvas().setContextMenuPolicy(Qt::ActionsContextMenu);
    workspace_->canvas().addActions(
        actionsNamed(*this, {"toggle", "only", "", "upstream", "downstream", "", "group", "ungroup", "rename",
                             "", "editor", "copyImage"}));
}

void MainWindow::addHelp() {
    const Actions help{*menuBar()->addMenu(tr("&Help")), document_};
    help.add("keys", tr("&Mouse and keys"), Qt::Key_F1,
             [this] { showText(this, tr("Mouse and keys"), keys); });
}

void MainWindow::buildCentre() {
    QStringList recent;
    for (const Request& request : recentRequests()) {
        if (recent.size() < 8 && !request.source.starts_with("example:")) {
            recent << QString::fromStdString(request.source);
        }
    }
    auto* start = new StartPage(recent);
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
    connect(start, &StartPage::sourceChosen, this,
            [this](const QString& source) { files_->openSource(source.toStdString()); });
    connect(banner_, &Banner::optionsWanted, this, [this] { files_->askForOptions(document_.request()); });
    connect(&document_, &Document::draftChanged, banner_,
            [this] { // An edit that worked answers one that was refused.
                banner_->setVisible(banner_->isVisible() && document_.opened()->failure);
            });
}

void MainWindow::buildStatusBar() {
    auto* busy = new QWidget;
    auto* stage = new QLabel;
    auto* bar = new QProgressBar;
    auto* stop = new QPushButton(tr("Stop"));
    stop->setObjectName("stop");
    bar->setRange(0, 0);
    bar->setFixedSize(140, 14);
    auto* layout = new QHBoxLayout(busy);
    layout->setContentsMargins({});
    layout->addStretch(1);
    layout->addWidget(stage);
    layout->addWidget(bar);
    layout->addWidget(stop);
    overview_->setContentsMargins(6, 0, 0, 0);
    statusBar()->setMinimumHeight(busy->sizeHint().height() + 6);
    statusBar()->addWidget(overview_);
    statusBar()->addPermanentWidget(busy);
    busy->hide();

    busyDelay_.setSingleShot(true);
    busyDelay_.setInterval(150); // Quick work should not flash a progress bar.
    connect(&busyDelay_, &QTimer::timeout, busy, &QWidget::show);
    connect(&document_, &Document::busyChanged, busy, [this, busy] {
        if (!document_.isBusy()) {
            busyDelay_.stop();
            busy->hide();
        } else if (!busyDelay_.isActive()) {
            busyDelay_.start();
        }
    });
    connect(&document_, &Document::stageChanged, stage,
            [stage](const QString& text) { stage->setText(text + "…"); });
    connect(&document_, &Document::informed, this,
            [this](const QString& text) { statusBar()->showMessage(text, 8000); });
    connect(stop, &QPushButton::clicked, &document_, &Document::stop);
}

void MainWindow::onRecording() {
    const Opened& opened = *document_.opened();
    setWindowTitle(QString::fromStdString(opened.source.title).replace("[*]", "[*][*]") + "[*] — fusescope");
    overview_->setText(QString::fromStdString(document_.index()->overview));
    if (pages_->currentWidget() != workspace_) {
        QWidget* start = pages_->currentWidget();
        pages_->removeWidget(start); // Or its width would stay the least that the canvas can have.
        start->deleteLater();
        if (!restoreState(QSettings().value("panels").toByteArray())) {
            std::ranges::for_each(panels_.first(3), &QWidget::show);
            resizeDocks({panels_[Layers], panels_[Details]}, {280, 400}, Qt::Horizontal);
            resizeDocks({panels_[Details], panels_[FusionList]}, {1, 1}, Qt::Vertical);
        }
        panels_[Changes]->hide();
    }
    workspace_->canvas().setFocus();
    if (opened.failure) {
        showError(*opened.failure);
    }
}

void MainWindow::showError(const Error& error) {
    const QString cause = QString::fromStdString(error.cause());
    const QString nextStep = QString::fromStdString(error.nextStep());
    log_->appendPlainText(cause + "\n" + nextStep);
    banner_->showError(cause, nextStep, error.code() != ErrorCode::Failed);
    if (error.code() == ErrorCode::Inputs) {
        files_->askForOptions(document_.request(), cause + " " + QString(nextStep).remove("--input "));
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

void MainWindow::closeEvent(QCloseEvent* event) {
    if (document_.hasUnsavedWork() && !mayClose_) {
        event->ignore();
        files_->keepingWork([this] {
            mayClose_ = true;
            close();
        });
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
