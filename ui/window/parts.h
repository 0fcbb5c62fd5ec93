// The parts of the window that its menus act on.
#pragma once

class QMenu;

class QWidget;

namespace fusescope {

class Document;

class Navigator;
class Workspace;

struct Parts {
    QWidget& window;
    Document& document;
    Workspace& workspace;
    Navigator& navigator;
};

} // namespace fusescope
