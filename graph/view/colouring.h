// Heat, dtypes and changes as the colours of boxes.
#pragma once

#include "graph/view/view.h"

namespace fusescope {

/// A box counts every op that it hides or stands for, folded copies included.
Colouring colouringOf(const View& view);

/// Short warnings for the boxes that hold the first NaN, or an op whose axes clash.
std::map<BoxId, std::string> alertsOf(const View& view);

} // namespace fusescope
