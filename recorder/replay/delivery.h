// A verified program with its tensors: all that Python needs in order to translate it into a module.
#pragma once

#include "recorder/replay/executable.h"

#include <map>

namespace fusescope {

struct Delivery {
    Program program;
    /// What its calls read, other than inputs and each other's results. Those that they write to are copies.
    std::map<Register, at::Tensor> constants;
    /// What its setup reads.
    std::map<Register, at::Tensor> foldedFrom;
    /// By the recording's node, the model's tensors whose values are in the calls as numbers, or chose their
    /// path.
    std::map<RecordedId, at::Tensor> baked;
    std::vector<at::Tensor>
        outputs; ///< What it gives on the recorded inputs. Undefined where one is not wanted.
    double tolerance = 0;
    bool draws = false;                             ///< It has a random call.
    std::map<std::string, at::Tensor> randomStates; ///< By device, before its first random call there.
};

/// With `isPatch`, the graph that the program goes into still reads for itself the numbers that the pass
/// read.
Delivery deliver(const Program& program, const Graph& recording, const KeptPass& kept, bool isPatch);

} // namespace fusescope
