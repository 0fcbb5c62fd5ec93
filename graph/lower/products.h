// Gives each convolution and linear layer to the back end that runs it faster, and lets that pack its weight.
#pragma once

#include "graph/backends/backend.h"
#include "graph/lower/lowering.h"

namespace fusescope {

std::string chooseBackEnds(Program& program, const Lowering& lowering);
std::string packWeights(Program& program, const Lowering& lowering);

/// A kernel, with the registers of its operands.
struct Product {
    Kernel kernel;
    Register input;
    Register residual;
    Register weight;
    Register bias;

    /// Of a call that a back end runs.
    static Product of(const Call& call);
    /// The back end's call, in the place of `old`.
    [[nodiscard]] Call replacing(const Call& old, Register result, const TensorType& type) const;
};

} // namespace fusescope
