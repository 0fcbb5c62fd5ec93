#include "ui/window/edit_menus.h"

#include "graph/api/index.h"
#include "ui/canvas/painting.h"
#include "ui/window/actions.h"
#include "ui/window/export_dialog.h"
#include "ui/window/find_bar.h"
#include "ui/window/navigator.h"
#include "ui/window/workspace.h"

#include <QClipboard>
#include <QGuiApplication>
#include <QMenu>

namespace fusescope {
namespace {

void copyImage(const Parts& parts) {
    parts.document.inBackground(
        QObject::tr("Copying"), [parts, exhibit = Exhibit(parts.document, parts.workspace.canvas().theme())] {
            return [parts, image = renderPage(exhibit.page(), {8000, 8000})] {
                QGuiApplication::clipboard()->setImage(image);
                emit parts.document.informed(
                    QObject::tr("Copied an image of %1 × %2 pixels.").arg(image.width()).arg(image.height()));
            };
        });
}

} // namespace

void fillEditMenu(QMenu& menu, const Parts& parts) {
    const Actions edit{menu, parts.document};
    QAction* undo =
        edit.add("undo", QObject::tr("&Undo"), QKeySequence::Undo, [parts] { parts.document.undo(); });
    QAction* redo = edit.add("redo", QObject::tr("&Redo"), Qt::CTRL | Qt::SHIFT | Qt::Key_Z,
                             [parts] { parts.document.redo(); });
    redo->setShortcuts({redo->shortcut(), Qt::CTRL | Qt::Key_Y});
    const auto refresh = [parts, undo, redo] {
        undo->setEnabled(parts.document.canUndo());
        redo->setEnabled(parts.document.canRedo());
    };
    refresh();
    QObject::connect(&parts.document, &Document::draftChanged, &menu, refresh);
    QObject::connect(&parts.document, &Document::busyChanged, &menu, refresh);
    menu.addSeparator();
    edit.addWhenOpen("find", QObject::tr("&Find…"), QKeySequence::Find,
                     [parts] { parts.workspace.findBar().begin(); })
        ->setIconText(QObject::tr("Find"));
    edit.addWhenOpen("findNext", QObject::tr("Find &next"), Qt::Key_F3,
                     [parts] { parts.workspace.findBar().step(true); });
    edit.addWhenOpen("findPrevious", QObject::tr("Find &previous"), Qt::SHIFT | Qt::Key_F3,
                     [parts] { parts.workspace.findBar().step(false); });
    menu.addSeparator();
    edit.addWhenOpen("deselect", QObject::tr("&Clear the selection\tEsc"), {},
                     [parts] { parts.workspace.canvas().select({}); });
    edit.addWhenOpen("copyImage", QObject::tr("Copy as &image"), Qt::CTRL | Qt::SHIFT | Qt::Key_C,
                     [parts] { copyImage(parts); });
    edit.add("stopWork", QObject::tr("&Stop"), Qt::CTRL | Qt::Key_Period, [parts] { parts.document.stop(); });
}

void fillGoMenu(QMenu& menu, const Parts& parts) {
    const Actions go{menu, parts.document};
    for (const bool forward : {false, true}) {
        QAction* action =
            go.add(forward ? "forward" : "back", forward ? QObject::tr("&Forward") : QObject::tr("&Back"),
                   Qt::ALT | (forward ? Qt::Key_Right : Qt::Key_Left),
                   [parts, forward] { forward ? parts.navigator.goForward() : parts.navigator.goBack(); });
        action->setEnabled(false);
        QObject::connect(&parts.navigator, &Navigator::placeChanged, action,
                         [parts, action, forward] { action->setEnabled(parts.navigator.canGo(forward)); });
    }
    go.addWhenOpen("toggle", QObject::tr("&Open or close the layer\tEnter"), {},
                   [parts] { parts.navigator.toggleSelected(false); });
    go.addWhenOpen("toggleAll", QObject::tr("Open or close &all inside\tAlt+Enter"), {},
                   [parts] { parts.navigator.toggleSelected(true); });
    menu.addSeparator();
    go.addWhenOpen("upstream", QObject::tr("Trace &upstream"), Qt::CTRL | Qt::Key_BracketLeft,
                   [parts] { parts.navigator.trace(true); });
    go.addWhenOpen("downstream", QObject::tr("Trace &downstream"), Qt::CTRL | Qt::Key_BracketRight,
                   [parts] { parts.navigator.trace(false); });
    menu.addSeparator();
    go.addWhenOpen("peak", QObject::tr("The &memory peak"), {},
                   [parts] { parts.navigator.goTo(parts.document.index()->findings.memory.peakOp); });
    go.addWhenOpen("nan", QObject::tr("The first &NaN"), {}, [parts] {
        parts.navigator.goTo(parts.document.index()->nan);
        emit parts.document.informed(
            parts.document.index()->nan
                ? QString()
                : QObject::tr("No NaN was recorded. To look for one, record with value ranges (Ctrl+R)."));
    });
    go.addWhenOpen("editor", QObject::tr("The source in an &editor"), Qt::Key_F4,
                   [parts] { parts.navigator.editSource(); });
}

} // namespace fusescope
