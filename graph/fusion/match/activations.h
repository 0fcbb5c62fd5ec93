// Activations in one form, whether they were called by name, spelled as a clamp, or written out.
#pragma once

#include "graph/backends/backend.h"
#include "graph/fusion/match/matcher.h"

namespace fusescope {

/// Nothing if the op is none. `clamp(0, 6)` is a hardtanh, and `clamp(min=0)` a ReLU.
std::optional<Kernel::Activation> asActivation(const Graph& graph, NodeId op);

/// Checks that the numbers given to an activation, if it has any, are the same in every pass.
std::optional<Refusal> requireFixedSettings(const Graph& graph, const Matcher& matcher, NodeId op);

/// For `kind` Hardsigmoid, `clamp(x + 3, 0, 6) / 6` at any scale; for Hardswish, `x` times that.
std::optional<Match> matchHardActivation(const Context& context, NodeId last, OpKind kind);

} // namespace fusescope
