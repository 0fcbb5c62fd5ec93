#include "ui/window/view_controls.h"

#include "ui/canvas/canvas.h"
#include "ui/document/document.h"

#include <QMenu>
#include <QSpinBox>
#include <QToolBar>

namespace fusescope {
namespace {

QAction* addSwitch(Document& document, QMenu& menu, const QString& text, bool& (*field)(PictureOptions&)) {
    QAction* action = menu.addAction(text);
    action->setCheckable(true);
    const auto refresh = [&document, action, field] {
        PictureOptions options = document.options();
        action->setChecked(field(options));
    };
    refresh();
    QObject::connect(&document, &Document::optionsChanged, action, refresh);
    QObject::connect(action, &QAction::triggered, &document, [&document, field](bool checked) {
        PictureOptions options = document.options();
        field(options) = checked;
        document.setOptions(options);
    });
    return action;
}

QAction* addDepth(Document& document, QToolBar& toolbar) {
    auto* depth = new QSpinBox;
    depth->setObjectName("depth");
    depth->setAccessibleName(QObject::tr("Depth"));
    depth->setToolTip(QObject::tr("How many levels of layers are open"));
    depth->setPrefix(QObject::tr("Depth "));
    depth->setKeyboardTracking(false);
    QObject::connect(&document, &Document::optionsChanged, depth, [&document, depth] {
        const QSignalBlocker quiet(depth);
        depth->setValue(
            static_cast<int>(std::min<std::uint32_t>(document.options().view.depth.value_or(0), 99)));
    });
    QObject::connect(depth, &QSpinBox::valueChanged, &document, [&document](int value) {
        PictureOptions options = document.options();
        options.view.depth = value;
        options.view.opened.clear();
        document.setOptions(options);
    });
    return toolbar.addWidget(depth);
}

} // namespace

QList<QAction*> addViewControls(Document& document, Canvas& canvas, QMenu& menu, QToolBar& toolbar) {
    constexpr double zoomStep = 1.25;
    QAction* fit = menu.addAction(QObject::tr("&Fit\tSpace"), &canvas, &Canvas::fit);
    fit->setIconText(QObject::tr("Fit"));
    menu.addAction(QObject::tr("Zoom &in"), &canvas, [&canvas] { canvas.zoomBy(zoomStep); })
        ->setShortcuts({QKeySequence::ZoomIn, Qt::CTRL | Qt::Key_Equal});
    menu.addAction(QObject::tr("Zoom &out"), QKeySequence::ZoomOut, &canvas,
                   [&canvas] { canvas.zoomBy(1 / zoomStep); });
    menu.addSeparator();
    const QList<QAction*> switches{
        addSwitch(document, menu, QObject::tr("Outline f&usions"),
                  [](PictureOptions& o) -> bool& { return o.outlines; }),
        addSwitch(document, menu, QObject::tr("Fold &repeats"),
                  [](PictureOptions& o) -> bool& { return o.view.fold; }),
        addSwitch(document, menu, QObject::tr("Hide &views"),
                  [](PictureOptions& o) -> bool& { return o.view.hideViews; }),
        addSwitch(document, menu, QObject::tr("&Tensors as nodes"),
                  [](PictureOptions& o) -> bool& { return o.view.tensorNodes; }),
        addSwitch(document, menu, QObject::tr("&Left to right"),
                  [](PictureOptions& o) -> bool& { return o.view.sideways; }),
    };
    QAction* depth = addDepth(document, toolbar);
    toolbar.addAction(fit);
    toolbar.addSeparator();
    toolbar.addActions(switches);
    return menu.actions() << depth;
}

} // namespace fusescope
