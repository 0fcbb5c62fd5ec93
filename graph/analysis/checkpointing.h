// What checkpointing would save of a training step's memory, estimated from one recorded step.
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

} // namespace fusescope
