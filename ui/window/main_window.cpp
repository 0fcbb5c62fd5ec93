#include "ui/window/main_window.h"

#include "graph/core/files.h"
#include "graph/export/report.h"
#include "ui/canvas/exporting.h"
#include "ui/panels/fusion_panel.h"
#include "ui/window/banner.h"
#include "ui/window/navigator.h"
#include "ui/window/record_dialog.h"
#include "ui/window/start_page.h"
#include "ui/window/view_controls.h"

#include <QBoxLayout>
#include <QDockWidget>
#include <QDragEnterEvent>
#include <QFileDialog>
#include <QLabel>
#include <QMenuBar>
#include <QMimeData>
#include <QPlainTextEdit>
#include <QProgressBar>
#include <QPushButton>
#include <QRegularExpression>
#include <QScreen>
#include <QSettings>
#include <QStackedWidget>
#include <QStatusBar>
#include <QToolBar>
#include <QTreeView>

namespace fusescope {
namespace {

QString droppedFile(const QMimeData& data) {
    return data.urls().isEmpty() ? QString() : data.urls().front().toLocalFile();
}

void rememberAsRecent(const Source& source, const std::string& asTyped) {
    constexpr qsizetype mostRecent = 8;
    if (source.kind == Source::Kind::Example) {
        return;
    }
    const QFileInfo file(QString::fromStdString(source.location));
    const QString entry =
        file.isFile()
            ? file.absoluteFilePath() + QString::fromStdString(source.name.empty() ? "" : ":" + source.name)
            : QString::fromStdString(asTyped);
    QSettings settings;
    QStringList recent = settings.value("recent").toStringList();
    recent.removeAll(entry);
    recent.prepend(entry);
    settings.setValue("recent", recent.mid(0, mostRecent));
}

} // namespace

MainWindow::MainWindow()
    : banner_(new Banner), pages_(new QStackedWidget), canvas_(new Canvas), log_(new QPlainTextEdit),
      overview_(new QLabel) {
    setWindowTitle("fusescope");
    setAcceptDrops(true);
    resize(QSize(1360, 900).boundedTo(screen()->availableSize() - QSize(0, 40))); // Less the title bar.
    buildCentre();
    buildPanels();
    buildStatusBar();
    buildMenus();
    restoreGeometry(QSettings().value("geometry").toByteArray());
    connect(&document_, &Document::recordingChanged, this, &MainWindow::onRecording);
    connect(&document_, &Document::failed, this, &MainWindow::showError);
}

/// The widgets refer to the document, so they go first.
MainWindow::~MainWindow() {
    document_.disconnect();
    qDeleteAll(findChildren<Navigator*>(Qt::FindDirectChildrenOnly));
    qDeleteAll(panels_);
}

void MainWindow::open(const Request& request) {
    banner_->hide();
    log_->clear();
    document_.open(request);
}

void MainWindow::buildCentre() {
    auto* start = new StartPage(QSettings().value("recent").toStringList());
    pages_->addWidget(start);
    pages_->addWidget(canvas_);
    setCentralWidget(new QWidget);
    auto* layout = new QVBoxLayout(centralWidget());
    layout->setContentsMargins({});
    layout->setSpacing(0);
    layout->addWidget(banner_);
    layout->addWidget(pages_, 1);
    connect(start, &StartPage::browseWanted, this, &MainWindow::browse);
    connect(start, &StartPage::recordWanted, this, [this] { askForOptions(); });
    connect(start, &StartPage::sourceChosen, this,
            [this](const QString& source) { open({source.toStdString()}); });
    connect(banner_, &Banner::optionsWanted, this, [this] { askForOptions(); });
}

QDockWidget* MainWindow::addPanel(const QString& title, QWidget* content, Qt::DockWidgetArea area) {
    auto* dock = new QDockWidget(title, this);
    dock->setObjectName(title);
    dock->setWidget(content);
    addDockWidget(area, dock);
    dock->hide(); // Until there is a recording.
    panels_ << dock;
    return dock;
}

void MainWindow::buildPanels() {
    auto* layers = new QTreeView;
    layers->setObjectName("layers");
    layers->setAccessibleName(tr("Layers"));
    layers->setFrameShape(QFrame::NoFrame);
    layers->setUniformRowHeights(true);
    layers->setIndentation(12);
    auto* inspector = new Inspector;
    auto* fusions = new FusionPanel(document_);
    log_->setReadOnly(true);
    log_->setMaximumBlockCount(10000);
    log_->setPlaceholderText(tr("What the model prints appears here."));
    addPanel(tr("Layers"), layers, Qt::LeftDockWidgetArea);
    addPanel(tr("Details"), inspector, Qt::RightDockWidgetArea);
    addPanel(tr("Fusions"), fusions, Qt::RightDockWidgetArea);
    addPanel(tr("Log"), log_, Qt::BottomDockWidgetArea);

    auto* navigator = new Navigator(document_, *canvas_, *inspector, *layers, this);
    connect(fusions, &FusionPanel::candidateChosen, navigator, &Navigator::goToCandidate);
    connect(&document_, &Document::printed, this, [this](const QString& text) {
        log_->moveCursor(QTextCursor::End);
        log_->insertPlainText(text);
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

void MainWindow::buildMenus() {
    QMenu* file = menuBar()->addMenu(tr("&File"));
    QAction* browsing = file->addAction(tr("&Open…"), QKeySequence::Open, this, &MainWindow::browse);
    QAction* recording =
        file->addAction(tr("&Record…"), Qt::CTRL | Qt::Key_R, this, [this] { askForOptions(); });
    file->addAction(tr("Record &again"), Qt::Key_F5, this, [this] {
        if (!document_.request().source.empty()) {
            open(Request(document_.request()));
        }
    });
    file->addSeparator();
    QAction* exporting =
        file->addAction(tr("&Export…"), Qt::CTRL | Qt::Key_E, this, &MainWindow::exportPicture);
    needRecording_ << exporting
                   << file->addAction(tr("&Save recording…"), QKeySequence::Save, this,
                                      &MainWindow::saveRecording);
    file->addSeparator();
    file->addAction(tr("&Quit"), Qt::CTRL | Qt::Key_Q, this, &QWidget::close);

    QToolBar* tools = addToolBar(tr("Toolbar"));
    tools->setObjectName("toolbar");
    tools->setMovable(false);
    tools->addActions({browsing, recording, exporting});
    tools->addSeparator();
    needRecording_ << addViewControls(document_, *canvas_, *menuBar()->addMenu(tr("&View")), *tools);

    QMenu* window = menuBar()->addMenu(tr("&Panels"));
    for (const QDockWidget* panel : std::as_const(panels_)) {
        window->addAction(panel->toggleViewAction());
    }
    for (QAction* action : std::as_const(needRecording_)) {
        action->setEnabled(false);
    }
}

void MainWindow::browse() {
    auto* dialog = new QFileDialog(this, tr("Open a model, which runs its code, or a recording"), {},
                                   tr("Models and recordings (*.py *.pt *.pt2 *.pth *.fsr);;All files (*)"));
    dialog->setAttribute(Qt::WA_DeleteOnClose);
    dialog->setFileMode(QFileDialog::ExistingFile);
    connect(dialog, &QFileDialog::fileSelected, this,
            [this](const QString& file) { open({file.toStdString()}); });
    dialog->open();
}

void MainWindow::askForOptions(const QString& hint) {
    auto* dialog = new RecordDialog(document_.request(), hint, this);
    dialog->setAttribute(Qt::WA_DeleteOnClose);
    connect(dialog, &QDialog::accepted, this, [this, dialog] { open(dialog->request()); });
    dialog->open();
}

/// Each filter ends in its suffix, as "SVG (*.svg)" does.
void MainWindow::askWhereToSave(const QString& title, const QStringList& filters,
                                const std::function<void(std::string)>& save) {
    const auto suffixOf = [](const QString& filter) { return filter.section('.', -1).chopped(1); };
    static const QRegularExpression unwanted(R"(^.*[:/]|\.\w+$)");
    auto* dialog = new QFileDialog(this, title, {}, filters.join(";;"));
    dialog->setAttribute(Qt::WA_DeleteOnClose);
    dialog->setAcceptMode(QFileDialog::AcceptSave);
    dialog->setDefaultSuffix(suffixOf(filters.front()));
    dialog->selectFile(QString::fromStdString(document_.opened()->source.title).remove(unwanted) + "." +
                       dialog->defaultSuffix());
    connect(dialog, &QFileDialog::filterSelected, dialog,
            [=](const QString& filter) { dialog->setDefaultSuffix(suffixOf(filter)); });
    connect(dialog, &QFileDialog::fileSelected, this,
            [save](const QString& file) { save(file.toStdString()); });
    dialog->open();
}

void MainWindow::exportPicture() {
    const QStringList filters{"SVG (*.svg)", "PNG (*.png)", "PDF (*.pdf)", "Graphviz (*.dot)",
                              tr("The whole recording as JSON (*.json)")};
    askWhereToSave(tr("Export"), filters, [this](std::string path) {
        document_.save([path = std::move(path), opened = document_.opened(), picture = document_.picture(),
                        theme = canvas_->theme()] {
            const std::string warning = exportTo(path, *opened->graph, [&] {
                const auto& style = picture->scene.view.options.style;
                return Page{picture->scene, theme, style ? style->caption : ""};
            });
            return "Exported " + path + ". " + warning;
        });
    });
}

void MainWindow::saveRecording() {
    askWhereToSave(tr("Save the recording"), {tr("Recording (*.fsr)")}, [this](std::string path) {
        document_.save([path = std::move(path), opened = document_.opened()] {
            writeFile(path, opened->bytes);
            return "Saved " + path;
        });
    });
}

void MainWindow::onRecording() {
    const Opened& opened = *document_.opened();
    setWindowTitle(QString::fromStdString(opened.source.title) + " — fusescope");
    overview_->setText(QString::fromStdString(overviewText(*opened.graph)));
    rememberAsRecent(opened.source, document_.request().source);
    for (QAction* action : std::as_const(needRecording_)) {
        action->setEnabled(true);
    }
    if (pages_->currentWidget() != canvas_) {
        pages_->setCurrentWidget(canvas_);
        if (!restoreState(QSettings().value("panels").toByteArray())) {
            std::ranges::for_each(panels_.first(3), &QWidget::show);
            resizeDocks(panels_.first(2), {240, 340}, Qt::Horizontal);
            resizeDocks(panels_.sliced(1, 2), {1, 1}, Qt::Vertical);
        }
    }
    canvas_->setFocus();
    if (opened.failure) {
        showError(QString::fromStdString(opened.failure->cause()),
                  QString::fromStdString(opened.failure->nextStep()), false);
    }
}

void MainWindow::showError(const QString& cause, const QString& nextStep, bool aboutInputs) {
    log_->appendPlainText(cause + "\n" + nextStep);
    banner_->showError(cause, nextStep,
                       nextStep.contains("--") || nextStep.startsWith("Name one") || aboutInputs);
    if (aboutInputs) {
        askForOptions(cause + " " + QString(nextStep).remove("--input "));
    }
}

void MainWindow::dragEnterEvent(QDragEnterEvent* event) {
    event->setAccepted(!droppedFile(*event->mimeData()).isEmpty());
}

void MainWindow::dropEvent(QDropEvent* event) {
    event->setDropAction(Qt::CopyAction);
    event->accept();
    open({droppedFile(*event->mimeData()).toStdString()});
}

void MainWindow::closeEvent(QCloseEvent* event) {
    QSettings settings;
    settings.setValue("geometry", saveGeometry());
    if (document_.opened()) {
        settings.setValue("panels", saveState());
    }
    QMainWindow::closeEvent(event);
}

} // namespace fusescope
