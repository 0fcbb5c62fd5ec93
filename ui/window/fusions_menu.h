// The Fusions menu: ticking, groups, plans, and running the model to prove them.
#pragma once

#include "ui/window/parts.h"

namespace fusescope {

void fillFusionsMenu(QMenu& menu, const Parts& parts);

} // namespace fusescope
