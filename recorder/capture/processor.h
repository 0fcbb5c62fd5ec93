// Which back ends this processor and this build of torch can run.
#pragma once

#include <string>

namespace fusescope {

/// The value of fsr::lackingFact. Empty if nothing is lacking.
const std::string& lackingKernels();

} // namespace fusescope
