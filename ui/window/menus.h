// The menus that act on what is open. Each function fills one.
#pragma once

class QMenu;
class QToolBar;
class QWidget;

namespace fusescope {

class Document;
class FusionPanel;
class Navigator;
class Workspace;

struct Parts {
    QWidget& window;
    Document& document;
    Workspace& workspace;
    Navigator& navigator;
    FusionPanel& fusions;
};

void fillEditMenu(QMenu& menu, const Parts& parts);
void fillGoMenu(QMenu& menu, const Parts& parts);
void fillViewMenu(QMenu& menu, const Parts& parts);
void fillFusionsMenu(QMenu& menu, const Parts& parts);
/// The depth, and what the colours stand for.
void addViewWidgets(QToolBar& toolbar, Document& document);

} // namespace fusescope
