// One comparison of ops before and after fusing: its errors, and its times.
#pragma once

#include "graph/fusion/plan/proof.h"
#include "recorder/replay/comparison.h"

namespace fusescope {

struct Trial {
    const KeptPass& kept;
    Listing before;
    Listing after;
    Tensors beforeSources;
    Tensors afterSources;
    const std::vector<RecordedId>* names =
        nullptr;                   ///< What the registers after are called before, for a whole pass.
    std::vector<NodeId> constants; ///< The sources that may be given other values.
    double slack = 0;
    double tolerance = 0; ///< In the model's dtype.

    /// In the model's dtype and in float64, with the real constants and with perturbed ones.
    [[nodiscard]] Check check() const;
    /// Takes about `seconds`, or as long as a few rounds do.
    [[nodiscard]] Timing time(double seconds) const;
};

/// The error that passes, which follows from the least precise dtype among the results of these ops.
double toleranceFor(const Graph& graph, std::span<const NodeId> ops, bool wholeModel);

} // namespace fusescope
