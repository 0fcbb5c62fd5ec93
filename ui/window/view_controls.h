// The View menu and its part of the toolbar: depth, zoom, and the switches of the picture.
#pragma once

#include <QList>

class QAction;
class QMenu;
class QToolBar;

namespace fusescope {

class Canvas;
class Document;

/// Returns the actions, which need a recording to act on.
QList<QAction*> addViewControls(Document& document, Canvas& canvas, QMenu& menu, QToolBar& toolbar);

} // namespace fusescope
