// Whether a pass depends on memory that none of its ops has filled.
#pragma once

#include "recorder/replay/executable.h"

namespace fusescope {

/// The first op such as `empty` whose memory reaches an output or a tensor that the pass writes to. No id if
/// there is none. A plain replay does not show this: new memory may happen to hold what gives the right
/// result.
RecordedId unfilledSourceIn(const Executable& pass);

} // namespace fusescope
