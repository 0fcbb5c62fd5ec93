// A verified program with its tensors: all that Python needs in order to translate it into a module.
#pragma once

#include "recorder/replay/executable.h"

#include <map>

namespace fusescope {

struct Delivery {
    Program program;
    /// What its calls read, other than inputs and each other's results. Those that they write to are copies.
    std::map<Register, at::Tensor> constants;
    std::vector<at::Tensor> realOutputs;
    double tolerance = 0;
    at::Tensor randomState; ///< Before its first random call. Undefined if it has none.
};

/// Throws Error if a module could not do what the program does.
Delivery deliver(const Program& program, const Graph& recording, const KeptPass& kept);

} // namespace fusescope
