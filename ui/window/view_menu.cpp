#include "ui/window/view_menu.h"

#include "graph/core/text.h"
#include "graph/view/style.h"
#include "graph/view/style_file.h"
#include "ui/window/actions.h"
#include "ui/window/appearance.h"
#include "ui/window/dialogs.h"
#include "ui/window/navigator.h"
#include "ui/window/summary_dialog.h"
#include "ui/window/workspace.h"

#include <QActionGroup>
#include <QComboBox>
#include <QDialog>
#include <QDialogButtonBox>
#include <QFormLayout>
#include <QLineEdit>
#include <QMenu>
#include <QSpinBox>
#include <QToolBar>

namespace fusescope {
namespace {

constexpr int deepest = 99;

template <class Change>
void changeView(Document& document, const Change& change) {
    PictureOptions options = document.options();
    change(options.view);
    document.setOptions(options);
}

void setDepth(Document& document, int depth) {
    changeView(document, [&](ViewOptions& view) {
        view.depth = depth < 0 ? std::nullopt : std::optional<std::uint32_t>(std::min(depth, deepest));
        view.opened.clear();
        view.openedWhole.clear();
    });
}

/// For a first picture, that of its deepest open layer.
int depthOf(const Document& document) {
    std::uint32_t depth = document.options().view.depth.value_or(0);
    if (!document.options().view.depth && document.picture()) {
        const View& view = document.picture()->scene.view;
        std::vector<std::uint32_t> depths(view.boxes.size());
        for (const BoxId id : view.ids() | std::views::drop(1)) {
            depths[id.index()] =
                depths[view[id].parent.index()] + (view[id].kind == BoxKind::OpenLayer ? 1 : 0);
        }
        depth = std::ranges::max(depths);
    }
    return static_cast<int>(std::min<std::uint32_t>(depth, deepest));
}

QStringList colourChoices() {
    return {QObject::tr("Category"),   QObject::tr("Time"),  QObject::tr("FLOPs"), QObject::tr("Bytes"),
            QObject::tr("Parameters"), QObject::tr("Dtype"), QObject::tr("Saved"), QObject::tr("Gradient")};
}

void setColours(Document& document, int choice) {
    changeView(document, [&](ViewOptions& view) { view.colourBy = static_cast<ColourBy>(choice); });
}

void addColourChoice(QMenu& menu, Document& document) {
    auto* group = new QActionGroup(&menu);
    for (const QString& text : colourChoices()) {
        const auto choice = static_cast<int>(group->actions().size());
        group
            ->addAction(menu.addAction(text, QKeySequence("Ctrl+" + QString::number(choice + 1)), &menu,
                                       [&document, choice] { setColours(document, choice); }))
            ->setCheckable(true);
    }
    QObject::connect(&document, &Document::optionsChanged, group, [&document, group] {
        group->actions().at(static_cast<int>(document.options().view.colourBy))->setChecked(true);
    });
}

void showOnlySelected(const Parts& parts) {
    const Graph& graph = *parts.document.opened()->graph;
    const NodeId node = parts.navigator.selectedNode();
    const NodeId layer = !node || graph.isLayer(node) ? node : graph.parent(node);
    if (!layer && !parts.document.options().view.only) {
        emit parts.document.informed(QObject::tr("Select a layer first."));
    }
    changeView(parts.document, [&](ViewOptions& view) {
        view.only = view.only || !layer ? std::nullopt : std::optional(graph.name(layer));
        view.call = view.only ? graph.layer(layer).call : 0;
    });
}

void askForPatterns(const Parts& parts) {
    auto* dialog = new QDialog(&parts.window);
    dialog->setAttribute(Qt::WA_DeleteOnClose);
    dialog->setWindowTitle(QObject::tr("Open or close by name"));
    dialog->setMinimumWidth(460);
    auto* form = new QFormLayout(dialog);
    const auto addField = [&](const QString& title, const char* name,
                              const std::vector<std::string>& patterns, const QString& hint) {
        auto* field = new QLineEdit(QString::fromStdString(join(patterns, ", ")));
        field->setObjectName(name);
        field->setPlaceholderText(hint);
        form->addRow(title, field);
        return field;
    };
    const ViewOptions& now = parts.document.options().view;
    QLineEdit* open = addField(QObject::tr("&Open"), "open", now.openPatterns,
                               QObject::tr("Paths or classes, such as *.attn, *MLP"));
    QLineEdit* close =
        addField(QObject::tr("&Close"), "close", now.closePatterns, QObject::tr("These win, such as *Norm"));
    auto* buttons = new QDialogButtonBox(QDialogButtonBox::Ok | QDialogButtonBox::Cancel);
    form->addRow(buttons);
    QObject::connect(buttons, &QDialogButtonBox::rejected, dialog, &QDialog::reject);
    QObject::connect(buttons, &QDialogButtonBox::accepted, dialog, [=] {
        changeView(parts.document, [&](ViewOptions& view) {
            view.openPatterns = split(open->text().toStdString(), ',');
            view.closePatterns = split(close->text().toStdString(), ',');
            view.opened.clear();
            view.openedWhole.clear();
        });
        dialog->accept();
    });
    dialog->open();
}

void loadStyle(const Parts& parts) {
    askForFile(&parts.window, QObject::tr("Use a style"), QObject::tr("Style (*.json);;All files (*)"),
               [parts](const std::string& path) {
                   parts.document.inBackground(QObject::tr("Reading the style"), [parts, path] {
                       return
                           [parts, style = std::make_shared<const Style>(parseStyle(readFile(path), path))] {
                               changeView(parts.document, [&](ViewOptions& view) { view.style = style; });
                           };
                   });
               });
}

} // namespace

void fillViewMenu(QMenu& menu, const Parts& parts) {
    constexpr double zoomStep = 1.25;
    Document& document = parts.document;
    const Actions view{menu, document};
    Canvas& canvas = parts.workspace.canvas();
    view.addWhenOpen("fit", QObject::tr("&Fit (or Space)"), Qt::CTRL | Qt::Key_0, [&canvas] { canvas.fit(); })
        ->setToolTip(QObject::tr("Fit the whole picture (Space)"));
    QAction* zoomIn = view.addWhenOpen("zoomIn", QObject::tr("Zoom &in"), QKeySequence::ZoomIn,
                                       [&canvas] { canvas.zoomBy(zoomStep); });
    zoomIn->setShortcuts({QKeySequence::ZoomIn, Qt::CTRL | Qt::Key_Equal});
    view.addWhenOpen("zoomOut", QObject::tr("Zoom &out"), QKeySequence::ZoomOut,
                     [&canvas] { canvas.zoomBy(1 / zoomStep); });
    view.addWhenOpen("deeper", QObject::tr("One level &deeper"), Qt::CTRL | Qt::Key_Down,
                     [&document] { setDepth(document, depthOf(document) + 1); });
    view.addWhenOpen("shallower", QObject::tr("One level &up"), Qt::CTRL | Qt::Key_Up,
                     [&document] { setDepth(document, std::max(depthOf(document) - 1, 0)); });
    view.addWhenOpen("first", QObject::tr("Back to the first &picture"), Qt::CTRL | Qt::Key_Home,
                     [&document] { setDepth(document, -1); });
    view.addWhenOpen("patterns", QObject::tr("Open or close by n&ame…"), {},
                     [parts] { askForPatterns(parts); });
    QAction* only = view.addWhenOpen("only", QObject::tr("Only the selected la&yer"), Qt::CTRL | Qt::Key_L,
                                     [parts] { showOnlySelected(parts); });
    only->setCheckable(true);
    QObject::connect(&document, &Document::optionsChanged, only,
                     [&document, only] { only->setChecked(document.options().view.only.has_value()); });
    menu.addSeparator();
    view.addSwitch("outlines", QObject::tr("Show fusio&ns"),
                   QObject::tr("a tinted region around the ops of each"),
                   [](PictureOptions& o) -> bool& { return o.outlines; });
    view.addSwitch("fused", QObject::tr("Draw tic&ks as fused ops"),
                   QObject::tr("the ops of a ticked fusion are replaced by what it makes of them"),
                   [](PictureOptions& o) -> bool& { return o.fused; });
    view.addSwitch("compiled", QObject::tr("Show what torch.compile &did"),
                   QObject::tr("its kernels and graph breaks, in place of the fusions"),
                   [](PictureOptions& o) -> bool& { return o.kernels; });
    QAction* compiled = menu.actions().back();
    compiled->setVisible(false);
    QObject::connect(&document, &Document::recordingChanged, compiled, [&document, compiled] {
        compiled->setVisible(document.opened()->graph->info().compilation != nullptr);
    });
    view.addSwitch("fold", QObject::tr("Fold &repeats"), QObject::tr("identical blocks are drawn once"),
                   [](PictureOptions& o) -> bool& { return o.view.fold; });
    view.addSwitch("hideViews", QObject::tr("Hide &views"),
                   QObject::tr("leaves out reshapes and other ops that move no data"),
                   [](PictureOptions& o) -> bool& { return o.view.hideViews; });
    view.addSwitch("hideParams", QObject::tr("Hide para&meters"),
                   QObject::tr("leaves their rows out of the ops' boxes"),
                   [](PictureOptions& o) -> bool& { return o.view.hideParams; });
    view.addSwitch("tensors", QObject::tr("&Tensors as nodes"),
                   QObject::tr("every tensor and parameter gets a box"),
                   [](PictureOptions& o) -> bool& { return o.view.tensorNodes; });
    view.addSwitch("sideways", QObject::tr("&Left to right"), QObject::tr("data flows sideways"),
                   [](PictureOptions& o) -> bool& { return o.view.sideways; });
    addColourChoice(*menu.addMenu(QObject::tr("&Colour by")), document);
    view.addWhenOpen("summary", QObject::tr("S&ummary of costs…"), Qt::CTRL | Qt::Key_I,
                     [parts] { showSummary(&parts.window, parts.document); });
    menu.addSeparator();
    QAction* split = view.addWhenOpen(
        "split", QObject::tr("Original and fused, &side by side"), Qt::CTRL | Qt::Key_Backslash,
        [&document] { document.setSplit(!document.isSplit() && !document.comparison()); });
    split->setIconText(QObject::tr("Side by side"));
    split->setCheckable(true);
    QObject::connect(&document, &Document::optionsChanged, split,
                     [&document, split] { split->setChecked(document.isSplit() || document.comparison()); });
    QAction* minimap = menu.addAction(QObject::tr("Minimap"));
    minimap->setCheckable(true);
    minimap->setChecked(true);
    for (Canvas* side : {&canvas, &parts.workspace.twin()}) {
        QObject::connect(minimap, &QAction::toggled, side, &Canvas::setMinimapShown);
    }
    addThemeChoice(*menu.addMenu(QObject::tr("T&heme")));
    view.addWhenOpen("style", QObject::tr("Use a style fil&e…"), {}, [parts] { loadStyle(parts); });
    view.addWhenOpen("noStyle", QObject::tr("No style"), {}, [&document] {
        changeView(document, [](ViewOptions& options) { options.style.reset(); });
    });
}

void addPhaseChoice(QToolBar& toolbar, Document& document) {
    auto* phases = new QComboBox;
    phases->setObjectName("phases");
    phases->setAccessibleName(QObject::tr("Phase"));
    phases->setToolTip(QObject::tr("Which part of the training step is drawn"));
    phases->addItems({QObject::tr("Forward"), QObject::tr("Backward"), QObject::tr("Both")});
    QAction* action = toolbar.addWidget(phases);
    action->setVisible(false);
    QObject::connect(&document, &Document::optionsChanged, action, [&document, action, phases] {
        const auto& comparison = document.comparison();
        action->setVisible((document.opened() && document.opened()->graph->isTrainingStep()) ||
                           (comparison && comparison->before->graph->isTrainingStep()));
        phases->setCurrentIndex(static_cast<int>(document.options().view.phases));
    });
    QObject::connect(phases, &QComboBox::activated, &document, [&document](int choice) {
        changeView(document, [&](ViewOptions& view) { view.phases = static_cast<Phases>(choice); });
    });
}

void addViewWidgets(QToolBar& toolbar, Document& document) {
    auto* depth = new QSpinBox;
    depth->setObjectName("depth");
    depth->setAccessibleName(QObject::tr("Depth"));
    depth->setToolTip(QObject::tr("How many levels of layers are open. Auto opens those that tell most."));
    depth->setPrefix(QObject::tr("Depth "));
    depth->setRange(-1, deepest);
    depth->setSpecialValueText(QObject::tr("Depth auto"));
    depth->setKeyboardTracking(false);
    auto* colours = new QComboBox;
    colours->setObjectName("colours");
    colours->setAccessibleName(QObject::tr("Colour by"));
    for (const QString& text : colourChoices()) {
        colours->addItem(QObject::tr("Colour: %1").arg(text));
    }
    for (QWidget* widget : std::initializer_list<QWidget*>{depth, colours}) {
        QAction* action = toolbar.addWidget(widget);
        action->setEnabled(false);
        QObject::connect(&document, &Document::recordingChanged, action,
                         [action] { action->setEnabled(true); });
    }
    QObject::connect(&document, &Document::optionsChanged, depth, [&document, depth, colours] {
        const QSignalBlocker quiet(depth);
        depth->setValue(document.options().view.depth ? depthOf(document) : -1);
        colours->setCurrentIndex(static_cast<int>(document.options().view.colourBy));
    });
    QObject::connect(depth, &QSpinBox::valueChanged, &document,
                     [&document](int value) { // A step up from auto goes deeper than auto does.
                         setDepth(document,
                                  value == 0 && !document.options().view.depth ? depthOf(document) : value);
                     });
    QObject::connect(colours, &QComboBox::activated, &document,
                     [&document](int choice) { setColours(document, choice); });
}

} // namespace fusescope
