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

    Kernels kernels = Kernels::Fused;
    bool channelsLast = false;
    std::vector<Output> outputs; ///< For a whole pass, one for each. Empty for a part of one.
    std::set<RecordedId> guards; ///< The branches that each call checks. They have no result, and must stay.
    /// Set if the program will be patched into the graph that torch made, which has steps of its own that may
    /// read any result. It holds the ops that stay exactly as they are.
    std::optional<std::set<RecordedId>> pinned;
};

/// Returns what it did, in a sentence, or an empty string if it changed nothing.
using LoweringPass = std::string (*)(Program& program, const Lowering& lowering);

/// With FUSESCOPE_DUMP_PASSES set, it prints a whole pass's program to standard error after each pass.
Program lower(Program program, const Lowering& lowering);

} // namespace fusescope
