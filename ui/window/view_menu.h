// The View menu, and its part of the toolbar.
#pragma once

#include "ui/window/parts.h"

class QToolBar;

namespace fusescope {

void fillViewMenu(QMenu& menu, const Parts& parts);
/// It appears for a training step.
void addPhaseChoice(QToolBar& toolbar, Document& document);
/// The depth, and what the colours stand for.
void addViewWidgets(QToolBar& toolbar, Document& document);

} // namespace fusescope
