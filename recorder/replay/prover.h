// Verifies and times the fusions of a pass whose values were kept.
#pragma once

#include "graph/fusion/plan/groups.h"
#include "graph/fusion/plan/proof.h"
#include "graph/lower/program.h"
#include "graph/protocol/mailbox.h"

namespace fusescope {

struct KeptPass;

struct Proved {
    Fusions fusions;
    Proof proof;
    Program program; ///< What was verified, and timed: the proof's plan without its estimates, lowered.
};

/// `rules` are those that the request names, or a test's own.
/// Throws Error if the unfused graph cannot be replayed, or does not give what the model gave.
Proved prove(
    const std::shared_ptr<const Graph>& recording, const KeptPass& kept, const ProofRequest& request,
    const std::vector<Rule>& rules, const StageListener& progress = [](const std::string&) {});

/// Reads the recording of a pass that was run to be proved. Throws Error if the pass failed, or is not
/// the one in `expected`, unless that is empty.
std::shared_ptr<const Graph> readAgain(std::string_view bytes, std::string_view expected);

/// Makes this process keep the memory that it frees. Otherwise the side with larger intermediates also
/// pays for fetching pages, which once made a gain of 1.2× read as 3.3×. It cannot be undone.
void steadyAllocator();

} // namespace fusescope
