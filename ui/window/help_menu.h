// The Help menu: the manual, which is built into the program, and About.
#pragma once

#include "ui/window/parts.h"

namespace fusescope {

void fillHelpMenu(QMenu& menu, const Parts& parts);

} // namespace fusescope
