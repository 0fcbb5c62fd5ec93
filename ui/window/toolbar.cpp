#include "ui/window/toolbar.h"

#include "ui/window/actions.h"
#include "ui/window/view_menu.h"
#include <QMainWindow>
#include <QToolBar>
#include <QToolButton>

namespace fusescope {
namespace {

constexpr const char* toolbarStyle = R"(
QToolButton[kind="switch"] { border: 1px solid rgba(128, 138, 155, 150); border-radius: 12px; margin: 2px 0; padding: 1px 3px }
QToolButton[kind="switch"]:hover { border-color: #3f86d6 }
QToolButton[kind="switch"]:checked { background: rgba(63, 134, 214, 80); border-color: #3f86d6 }
QToolButton[kind="panel"] { border: none; border-bottom: 2px solid transparent; padding: 4px 1px 2px 1px }
QToolButton[kind="panel"]:hover { border-bottom-color: rgba(128, 138, 155, 150) }
QToolButton[kind="panel"]:checked { border-bottom-color: #3f86d6 }
)";

} // namespace

void addToolbar(QMainWindow& window, Document& document, const QList<QAction*>& panels) {
    QToolBar* tools = window.addToolBar(QObject::tr("Toolbar"));
    tools->setObjectName("toolbar");
    tools->setMovable(false);
    tools->setIconSize({20, 20});
    const auto add = [&](const char* kind, const QList<QAction*>& actions) {
        for (QAction* action : actions) {
            tools->addAction(action);
            tools->widgetForAction(action)->setProperty("kind", kind);
            tools->widgetForAction(action)->setStyleSheet(toolbarStyle);
        }
    };
    tools->addActions(
        actionsNamed(window, {"open", "record", "save", "export", "", "back", "forward", "find", "zoomOut",
                              "zoomIn", "fit", "", "previousFusion", "nextFusion", ""}));
    addViewWidgets(*tools, document);
    addPhaseChoice(*tools, document);
    add("switch",
        actionsNamed(window, {"outlines", "compiled", "fold", "hideViews", "tensors", "sideways", "split"}));
    auto* space = new QWidget;
    space->setSizePolicy(QSizePolicy::Expanding, QSizePolicy::Preferred);
    tools->addWidget(space);
    add("panel", panels);
}

} // namespace fusescope
