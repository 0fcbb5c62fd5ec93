// Runs two programs that should compute the same, and says how far apart they are.
#pragma once

#include "recorder/replay/program.h"

namespace fusescope {

/// max|Δ| / max|reference|. Infinite if the shapes differ, or a NaN or an infinity is on one side only.
double relativeError(const at::Tensor& tensor, const at::Tensor& reference);
bool sameBits(const at::Tensor& a, const at::Tensor& b);

/// A program, with what its registers are called on the other side.
struct Side {
    const Program& program;
    const std::vector<RecordedId>* names = nullptr; ///< By register. Null if they are called the same.
};

/// What a run gave, and what it saw wherever rounding could send another run another way.
///
/// Two kinds of op turn a rounding error into a large one: those that make integers or truth values of
/// real numbers, such as `topk`, and quantizers. So what goes into the first is compared, and then both
/// runs take the same decision. And where a few results of a quantizer are one step apart, both go on
/// with the same.
struct Trace {
    std::vector<at::Tensor> outputs;
    Tensors decisions;
    Tensors compared;
};

/// `other` is the side that will be compared with this one. With `guide`, it takes that run's decisions.
Trace traceReference(const Program& reference, const Side& other, const Trace* guide = nullptr);

/// The largest error. `flipShare` is the share of a quantizer's results that may be one step apart.
double errorAgainst(const Trace& reference, const Side& side, double flipShare);

/// Call after an instruction to make it take the decision of `guide`.
void followDecisions(const Trace& guide, const Side& side, const Instruction& instruction,
                     Registers& registers);

} // namespace fusescope
