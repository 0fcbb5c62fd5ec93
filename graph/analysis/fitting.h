// Ways to make a training step fit into memory. All of it is estimated from one recorded step.
#pragma once

#include "graph/analysis/training.h"

namespace fusescope {

/// What wrapping every layer of one class in `torch.utils.checkpoint` would do.
struct Checkpointing {
    std::string type;
    std::size_t calls = 0;
    double peak = 0;  ///< In all, afterwards.
    double flops = 0; ///< That it adds.
    bool hasUnknownFlops = false;
};

/// For the classes that would lower the peak, the lowest peak first. None without a backward pass.
std::vector<Checkpointing> checkpointingAdvice(const Graph& graph, const TrainingMemory& memory);

/// Takes the batch to be the first axis of the first input, and what follows from the inputs to grow in step
/// with it.
class BatchSizes {
public:
    BatchSizes(const Graph& graph, const TrainingMemory& memory);

    /// Nothing if no memory grows with the batch, or there is no backward pass.
    [[nodiscard]] std::optional<double> largestIn(double bytes) const;

    double recorded = 0;

private:
    std::vector<double> fixed_;
    std::vector<double> perSample_;
};

} // namespace fusescope
