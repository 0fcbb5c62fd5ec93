// Some calls of a fused module in a row, which run with no Python between them.
#pragma once

#include "recorder/replay/executable.h"

namespace fusescope {

class Chain {
public:
    /// The first registers are its operands.
    Chain(std::vector<Call> calls, std::size_t registerCount, std::vector<Register> outputs);

    /// Throws what an op throws. It may be called from several threads at once.
    [[nodiscard]] std::vector<at::Tensor> run(std::vector<at::Tensor> operands) const;

private:
    Executable program_;
};

} // namespace fusescope
