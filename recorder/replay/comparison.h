// Runs two programs that should compute the same, and says how far apart they are.
#pragma once

#include "recorder/replay/executable.h"

namespace fusescope {

/// What becomes of the entries where the reference has a NaN. An input that we made up may cause some.
enum class Nans : std::uint8_t { Compared, Skipped };

constexpr double maskSize = 1e4; ///< A number this large hides a key, or a class.

/// max|Δ| / max|reference|. Infinite if the shapes differ, or a NaN or an infinity is on one side only.
double relativeError(const at::Tensor& tensor, const at::Tensor& reference, Nans nans = Nans::Compared);
bool sameBits(const at::Tensor& a, const at::Tensor& b);

/// A program, with the graph whose nodes name its registers in the comparison.
struct Side {
    enum class Names : std::uint8_t { OwnGraph, Recording };

    const Executable& executable;
    Names names = Names::OwnGraph;

    /// No id for a register that the other side cannot have.
    [[nodiscard]] NodeId nameOf(Register id) const {
        const RegisterInfo& info = executable.program()[id];
        return names == Names::Recording ? NodeId(info.recorded) : info.node;
    }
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
Trace traceReference(const Executable& reference, const Side& other, const Trace* guide = nullptr);

/// The largest error. `flipShare` is the share of a quantizer's results that may be one step apart.
double errorAgainst(const Trace& reference, const Side& side, double flipShare, Nans nans = Nans::Compared);

/// Call after a call to make it take the decision of `guide`.
void followDecisions(const Trace& guide, const Side& side, const Call& call, Registers& registers);

} // namespace fusescope
