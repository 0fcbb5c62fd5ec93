// The toolbar: bare icons for actions, framed ones for switches, and names for panels.
#pragma once

#include <QList>

class QAction;
class QMainWindow;

namespace fusescope {

class Document;

/// Once the window's menus have their actions.
void addToolbar(QMainWindow& window, Document& document, const QList<QAction*>& panels);

} // namespace fusescope
