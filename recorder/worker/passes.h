// Runs a model as often as a job needs: once to record it, again for warm times, or to prove its fusions.
#pragma once

#include "fusescope/recorder.h"
#include "recorder/worker/job.h"

namespace fusescope {

/// Records one pass.
using Pass = std::function<Recording(const RecordOptions& options)>;

void runPasses(Job& job, const std::vector<c10::IValue>& inputs, const std::vector<std::string>& inputNames,
               const Pass& pass);

} // namespace fusescope
