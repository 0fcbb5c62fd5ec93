// The Edit and Go menus.
#pragma once

#include "ui/window/parts.h"

namespace fusescope {

void fillEditMenu(QMenu& menu, const Parts& parts);
void fillGoMenu(QMenu& menu, const Parts& parts);

} // namespace fusescope
