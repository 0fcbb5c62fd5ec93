// How a training step's memory would change with its batch, estimated from one recorded step.
#pragma once

#include "graph/analysis/training.h"

namespace fusescope {

class BatchSizes {
public:
    /// Bytes by position among the ops. Entry `n` has those that grow with the `n`th power of the batch.
    using ByPower = std::array<std::vector<double>, 4>;

    BatchSizes(const Graph& graph, const TrainingMemory& memory);

    /// Nothing if no memory grows with the batch, or there is no backward pass.
    [[nodiscard]] std::optional<double> largestIn(double bytes) const;

    double recorded = 0;
    std::string meaning; ///< "the first axis of x".

private:
    [[nodiscard]] double peakAt(double batch) const;

    ByPower bytes_;
};

} // namespace fusescope
