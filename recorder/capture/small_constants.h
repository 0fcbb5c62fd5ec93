// Puts into a recording the values that fusion rules and `diff` must read, and no others.
#pragma once

#include "recorder/capture/operators.h"
#include "recorder/capture/tensor_tracker.h"

#include <unordered_set>

namespace fusescope {

/// They are: a single number that follows from no input and no parameter, as tracing makes of a Python
/// number; a quantizer's settings; and a vector that a quantizer's result is scaled or shifted by. Of a
/// constant mask, it keeps only whether that is causal.
class SmallConstants {
public:
    explicit SmallConstants(FsrWriter& writer) : writer_(writer) {}

    /// Call once the op has run.
    void keepFor(const Operator& op, const Operands& operands);

private:
    FsrWriter& writer_;
    std::unordered_set<NodeId> kept_;
};

} // namespace fusescope
