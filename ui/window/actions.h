// Adds named actions to a menu.
#pragma once

#include "ui/document/document.h"

#include <QKeySequence>

class QAction;
class QMenu;

namespace fusescope {

/// An action's name is how the toolbar, the context menus and the tests find it.
struct Actions {
    QMenu& menu;
    Document& document;

    QAction* add(const char* name, const QString& text, const QKeySequence& key,
                 const std::function<void()>& run) const; // NOLINT(modernize-use-nodiscard)
    /// For one that needs a recording.
    QAction* addWhenOpen(const char* name, const QString& text, const QKeySequence& key,
                         const std::function<void()>& run) const; // NOLINT(modernize-use-nodiscard)
    /// One that shows and sets a flag of the picture.
    void addSwitch(const char* name, const QString& text, const QString& tip,
                   bool& (*field)(PictureOptions&)) const;
};

/// The window's actions with these names. An empty name stands for a separator.
QList<QAction*> actionsNamed(QWidget& window, std::initializer_list<const char*> names);

} // namespace fusescope
