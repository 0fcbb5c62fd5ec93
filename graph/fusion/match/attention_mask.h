// Makes one mask, as scaled_dot_product_attention takes it, of all that is done to the scores.
#pragma once

#include "graph/fusion/match/written_attention.h"

namespace fusescope {

/// Checks that the steps can be one scale and one mask.
std::optional<Refusal> checkSteps(const Graph& graph, const WrittenAttention& attention);

/// Whether the steps have one mask, which is constant and which the recorder saw to be causal.
bool isCausal(const Context& context, const WrittenAttention& attention);

/// Whether the layer of the softmax makes its masks by itself, from nothing or from its own buffers.
bool makesItsOwnMask(const Graph& graph, const WrittenAttention& attention);

/// The scores as a step has them: their leading axes may be grouped otherwise than at another.
const Shape& frameOf(const Graph& graph, const WrittenAttention::Step& step);

/// It is added to scores of the shape `frame`, or is bool and says what to keep. No id if nothing is masked.
NodeId fusedMask(Rewrite& rewrite, const WrittenAttention& attention, const Shape& frame);

/// How the fused op treats NaN, and rows that are masked whole, otherwise.
std::string maskCaveat(const Graph& graph, const WrittenAttention& attention, bool causal);

} // namespace fusescope
