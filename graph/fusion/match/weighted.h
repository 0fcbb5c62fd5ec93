// An op whose output channels can be scaled and shifted by changing its weight and bias.
#pragma once

#include "graph/core/convolution.h"
#include "graph/fusion/match/matcher.h"

namespace fusescope {

/// A convolution, a `linear`, or the `addmm` that stands for one.
struct Weighted {
    NodeId op;
    std::string weightName = "weight"; ///< In its schema.
    std::string biasName = "bias";
    std::optional<Convolution> conv;
    std::size_t weightAxis = 0;  ///< Of the output channels, in a matrix.
    std::size_t channelAxis = 0; ///< In the result.
    std::int64_t channels = 0;
};

std::optional<Weighted> asWeighted(const Graph& graph, NodeId op);

/// The one that made `tensor`, which joins the pattern. A linear layer is seen through views that keep
/// its rows, and its channel axis is then that of `tensor`.
std::optional<Weighted> takeWeighted(const Graph& graph, Matcher& matcher, NodeId tensor);

/// Runs the op again so that it gives `y * scale + shift`. Both have one entry for each channel, and
/// either may be no id. The old weight is left alone, for others that share it.
void rerunScaled(const Graph& graph, Rewrite& rewrite, const Weighted& weighted, NodeId scale, NodeId shift,
                 const TensorType& result);

/// Checks that a batch norm has fixed statistics.
std::optional<Refusal> checkStatistics(const Graph& graph, NodeId norm);

/// What such a norm multiplies each channel by, and what it then adds.
std::pair<NodeId, NodeId> scaleAndShift(const Graph& graph, Rewrite& rewrite, NodeId norm);

/// Checks the pattern of `weighted` and then `norm`, and folds the norm away if it can.
Match foldBatchNorm(const Graph& graph, const Matcher& matcher, const Weighted& weighted, NodeId norm);

} // namespace fusescope
