// What the canvas's own controls do to the plan, and the menus that it opens.
#pragma once

#include "ui/window/parts.h"

namespace fusescope {

/// Once the window's menus have their actions.
void connectCanvasMenus(const Parts& parts);

} // namespace fusescope
