// The plan, the groups and the view, in a file beside a recording.
#pragma once

#include "graph/export/plan_file.h"

namespace fusescope {

/// "net.plan.json" for "net.fsr".
std::string workFileOf(const std::string& recording);

/// Nothing if there is no such file. Throws Error if it cannot be read.
std::optional<PlanFile> readWork(const std::string& recording);

/// Replaces the file whole or not at all. One that could not be read is kept, with ".broken" after its name.
void writeWork(const std::string& recording, const PlanFile& work);

} // namespace fusescope
