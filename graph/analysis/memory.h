// How many bytes of activations are live as the pass runs.
#pragma once

#include "graph/analysis/training.h"
#include "graph/core/graph.h"

namespace fusescope {

/// For each input and then each output, the position of the first op that ran once it was freed, or
/// `Lifetime::never`.
std::vector<std::uint32_t> endsOfTerminals(const Graph& graph);

/// Memory is live from the op that makes it to the last that reads any view of it. Inputs are live
/// throughout, and outputs to the end, unless they were seen to be freed. Python may hold a tensor longer
/// than the graph needs it. Under autograd, it goes by real lifetimes instead. What was there before the
/// pass, but for its inputs, never counts.
struct MemoryUse {
    MemoryUse() = default;
    explicit MemoryUse(const Graph& graph) : MemoryUse(graph, endsOfTerminals(graph)) {}
    MemoryUse(const Graph& graph, const std::vector<std::uint32_t>& ends);

    std::vector<double> live; ///< While each op runs, by its position in Graph::ops().
    double peak = 0;
    NodeId peakOp;
    std::vector<NodeId> atPeak; ///< The tensor that began each piece of memory, largest first.
    std::optional<TrainingMemory> training;

private:
    void takeFrom(const Graph& graph, const TrainingMemory& real);
};

/// Cuts a series into at most `most` even runs, and gives the position of the highest in each.
std::vector<std::size_t> highestOfEach(const std::vector<double>& series, std::size_t most);

} // namespace fusescope
