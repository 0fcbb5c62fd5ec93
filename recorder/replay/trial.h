// One comparison of ops before and after fusing: its errors, and its times.
#pragma once

#include "graph/fusion/plan/proof.h"
#include "graph/lower/lowering.h"
#include "recorder/replay/comparison.h"

namespace fusescope {

struct Trial {
    const KeptPass& kept;
    Program before;
    Program after; ///< Not lowered yet.
    Tensors beforeSources;
    Tensors afterSources;
    Lowering lowering;             ///< What makes `after` the program that is delivered.
    std::vector<NodeId> constants; ///< The sources that may be given other values.
    std::vector<std::pair<NodeId, NodeId>>
        inputs; ///< Those that differ in the next call, as each side names them.
    double slack = 0;
    double tolerance = 0; ///< In the model's dtype.
    Generator generate;

    [[nodiscard]] bool isWholePass() const { return !lowering.outputs.empty(); }
    /// `after` as it is delivered or, for the checks and the control that need that, with other kernels.
    [[nodiscard]] Program lowered(std::optional<Lowering::Kernels> kernels = {}) const;

    /// In the model's dtype and in float64, with perturbed constants, and on other inputs.
    [[nodiscard]] Check check() const;
    /// Takes about `seconds`, or as long as a few rounds do.
    [[nodiscard]] Timing time(double seconds) const;
};

/// How far another result may be from this pass's, given how far that is from float64. It runs the pass
/// twice.
double allowedError(const Graph& recording, const Program& pass, const KeptPass& kept);

/// The error that passes, which follows from the least precise dtype among the results of these ops.
double toleranceFor(const Graph& graph, std::span<const NodeId> ops, bool wholeModel);

} // namespace fusescope
