#include "ui/window/actions.h"

#include "ui/window/icons.h"
#include <QMenu>

namespace fusescope {

QAction* Actions::add(const char* name, const QString& text, const QKeySequence& key,
                      const std::function<void()>& run) const {
    QAction* action = menu.addAction(text, key, &menu, run);
    action->setObjectName(name);
    action->setIcon(iconFor(name));
    action->setIconVisibleInMenu(false);
    if (!key.isEmpty()) {
        action->setToolTip(action->iconText() + " (" + key.toString(QKeySequence::NativeText) + ")");
    }
    return action;
}

QAction* Actions::addWhenOpen(const char* name, const QString& text, const QKeySequence& key,
                              const std::function<void()>& run) const {
    QAction* action = add(name, text, key, run);
    action->setEnabled(false);
    QObject::connect(&document, &Document::recordingChanged, action, [action] { action->setEnabled(true); });
    return action;
}

void Actions::addSwitch(const char* name, const QString& text, const QString& tip,
                        bool& (*field)(PictureOptions&)) const {
    Document* target = &document;
    QAction* action = addWhenOpen(name, text, {}, [target, field] {
        PictureOptions options = target->options();
        field(options) = !field(options);
        target->setOptions(options);
    });
    action->setCheckable(true);
    action->setToolTip(action->iconText() + ": " + tip);
    QObject::connect(target, &Document::optionsChanged, action, [target, action, field] {
        PictureOptions options = target->options();
        action->setChecked(field(options));
    });
}

QList<QAction*> actionsNamed(QWidget& window, std::initializer_list<const char*> names) {
    QList<QAction*> actions;
    for (const char* name : names) {
        actions << (*name == 0 ? new QAction(&window) : window.findChild<QAction*>(name));
        actions.back()->setSeparator(*name == 0);
    }
    return actions;
}

} // namespace fusescope
