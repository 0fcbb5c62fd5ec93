// Turns a fused graph's Program into the one that runs, through one list of passes.
#pragma once

#include "graph/lower/program.h"

#include <string>
#include <vector>

namespace fusescope {

struct Lowering {
    enum class Kernels : std::uint8_t {
        Fused,    ///< In their back ends, as far as torch.export can save that.
        Unfused,  ///< In their back ends, with sums and activations as ops of their own: the control for
                  ///< timing.
        Portable, ///< As aten ops, which also run in float64.
    };
    /// What the caller does with an output.
    enum class Output : std::uint8_t { Any, Contiguous, Unused };

    enum class Target : std::uint8_t {
        Plain,  ///< The ops of the graph, as they are.
        File,   ///< Any ops that torch.export can save.
        Module, ///< Whatever runs in this process.
    };
    /// Which calls go to a back end or a generated kernel. The last two give the programs that are timed.
    enum class Offers : std::uint8_t { UnlessSlower, None, All };

    Kernels kernels = Kernels::Fused;
    bool channelsLast = false;
    std::vector<Output> outputs; ///< For a whole pass, one for each. Empty for a part of one.
    std::set<RecordedId> guards; ///< Assertions, and the ops whose branch or shape each call checks.
    /// Set if the program will be patched into the graph that torch made, which has steps of its own that may
    /// read any result. It holds the ops that stay exactly as they are.
    std::optional<std::set<RecordedId>> pinned;
    bool hasSymbols = false; ///< Its sizes may differ from call to call.
    bool seesWrites = true;  ///< torch counts the writes to the weights, as it does not in inference mode.
    Target target = Target::Plain;
    bool generates = false; ///< A module runs each region as a generated kernel.
    Offers offers = Offers::UnlessSlower;
    std::set<std::string> slower; ///< The `work` that is faster as it is.

    [[nodiscard]] bool takes(const std::string& work) const {
        return offers == Offers::All || (offers == Offers::UnlessSlower && !slower.contains(work));
    }
    [[nodiscard]] bool isPinned(const Call& call) const { return pinned && pinned->contains(call.recorded); }
    /// Whether calls may be merged, or write over their operands.
    [[nodiscard]] bool merges() const {
        return target == Target::Module && kernels == Kernels::Fused && offers == Offers::UnlessSlower;
    }
};

/// Returns what it did, in a sentence, or an empty string if it changed nothing.
using LoweringPass = std::string (*)(Program& program, const Lowering& lowering);

/// With FUSESCOPE_DUMP_PASSES set, it prints a whole pass's program to standard error after each pass.
Program lower(Program program, const Lowering& lowering);

} // namespace fusescope
