// A fake quantizer's grid: FQ(x) = s * (clamp(round(x / s) + z, lowest, highest) - z).
#pragma once

#include "graph/fusion/match/matcher.h"

namespace fusescope {

struct Quantizer {
    Numbers scales; ///< One, or one for each channel, as the zero points are.
    Numbers zeroPoints;
    std::optional<std::size_t> axis; ///< Of the channels.
    std::int64_t lowest = 0;
    std::int64_t highest = 0;

    /// The lowest and highest output, over all channels.
    [[nodiscard]] std::array<double, 2> range() const;
    /// Gives a per-tensor grid a copy for each of `channels` channels.
    void spread(std::size_t channelAxis, std::size_t channels);
};

bool isQuantizer(const Graph& graph, NodeId op);

/// The grid of such an op, or why it has none that is known and fixed.
std::variant<Quantizer, Refusal> quantizerOf(const Graph& graph, const Matcher& matcher, NodeId op);

/// Adds the op that quantizes `input` to this grid.
NodeId quantize(Rewrite& rewrite, const Quantizer& quantizer, NodeId input, const TensorType& result);

} // namespace fusescope
