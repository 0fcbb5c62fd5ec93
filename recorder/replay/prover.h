// Verifies and times the fusions of a pass whose values were kept.
#pragma once

#include "graph/fusion/plan/groups.h"
#include "graph/fusion/plan/proof.h"
#include "graph/lower/program.h"
#include "graph/protocol/mailbox.h"
#include "recorder/replay/workshop.h"

namespace fusescope {

struct Proved {
    Fusions fusions;
    Proof proof;
    Program program; ///< What was verified, and timed: the proof's plan without its estimates, lowered.
    /// If that is for a module, the same as ops that torch.export takes. Its registers begin the other's.
    std::optional<Program> plain;
};

/// What the caller adds to a request.
struct ProofSetting {
    StageListener progress = [](const std::string&) {};
    /// Runs a timing. Checks run with reduced precision turned off, and timings as the user has it.
    std::function<void(const std::function<void()>&)> timed = [](const auto& timing) { timing(); };
    std::set<RecordedId> guards; ///< As in Lowering.
    /// Set if the pass ran a graph that torch made, and will be patched into it: the ops that no fusion can
    /// take there, each with the reason.
    std::optional<std::map<RecordedId, std::string>> pinned;
    std::set<RecordedId> sized; ///< The ops that are given a size there, which may differ in another call.
    bool hasSymbols = false;    ///< Some size of that graph may.
    CodeGenerator generate;     ///< Needed if the request asks for kernels.
};

/// `rules` are those that the request names, or a test's own.
/// Throws Error if the unfused graph cannot be replayed, or does not give what the model gave.
Proved prove(const std::shared_ptr<const Graph>& recording, const KeptPass& kept, const ProofRequest& request,
             const std::vector<Rule>& rules, const ProofSetting& setting = {});

/// Reads the recording of a pass that was run to be proved. Throws Error if the pass failed, or is not
/// the one in `expected`, unless that is empty.
std::shared_ptr<const Graph> readAgain(std::string_view bytes, std::string_view expected);

} // namespace fusescope
