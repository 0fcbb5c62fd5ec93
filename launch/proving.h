// Has a worker run the model again, to verify, time and save its fusions.
#pragma once

#include "graph/fusion/plan/proof.h"
#include "launch/opening.h"

namespace fusescope {

struct ProofOptions {
    bool times = false;
    bool onlyFaster = false;
    std::string save; ///< Where to write the fused model, if anywhere.
    bool portable = false;
    std::vector<std::string> dynamic;
    bool kernels = false;
};

/// How to run again the model that `opened` is a pass of. Throws Error if that is not known.
Request modelBehind(const Opened& opened);

/// Likewise, but even if the pass is partial, and without trust in its files.
Request storedModel(const Opened& opened);

/// This machine, the device that `model` runs on, and the day.
std::string machineText(const Request& model);

/// A warning for each file of weights or inputs that `model` takes from elsewhere than the recording says.
std::vector<std::string> substitutesIn(const Opened& opened, const Request& model);

/// A sentence if `model` is a library's with made-up weights, which nobody wants to serve. Otherwise empty.
std::string randomWeightsWarning(const Request& model);

/// Runs `model`, which must still match the recording. The file is written only if the plan, less any
/// fusion that failed, passes. Throws Error or Stopped.
Proof proveInWorker(const Opened& opened, const Request& model, const Fusions& fusions, const Plan& plan,
                    const ProofOptions& options, const Progress& progress);

} // namespace fusescope
