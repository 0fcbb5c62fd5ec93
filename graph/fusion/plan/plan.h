// The fusion candidates of a recording, and plans: choices among them.
#pragma once

#include "graph/fusion/plan/rule_list.h"
#include "graph/fusion/plan/stage.h"

#include <set>

namespace fusescope {

/// Its claim is beyond what the candidates that it needs remove and save.
struct Candidate : Claim {
    std::string rule;
    std::string name;               ///< Of a group.
    std::vector<NodeId> ops;        ///< In the recording, with those of the fused ops that it fuses further.
    std::optional<Refusal> refusal; ///< Its obstacle is in the recording too.
    std::vector<std::size_t> needs; ///< The candidates whose results it fuses further.
    std::vector<std::size_t> neededBy;
    std::vector<std::size_t> alternatives; ///< Those that want one of the same ops.
};

/// Positions in a list of candidates.
using Plan = std::set<std::size_t>;

struct Fusions {
    std::vector<Candidate> candidates; ///< By rule, then in the order of the pass. Groups come last.
    Plan defaultPlan;
    std::vector<std::string> rules; ///< Those that were tried.
    std::size_t recordingSize = 0;  ///< In nodes.
    std::size_t opsBefore = 0;

    [[nodiscard]] std::size_t opsAfter(const Plan& plan) const;
};

/// Adds a legal candidate with those that it needs, and removes their alternatives. Or removes one with
/// those that need it.
void choose(Plan& plan, const Fusions& fusions, std::size_t candidate, bool chosen);

/// The plan without its estimates.
Plan runnablePart(const Fusions& fusions, Plan plan);

/// Swaps alternatives into the plan wherever that gains more than it loses.
void improve(Plan& plan, const Fusions& fusions);

struct RuleTotals {
    std::string rule;
    std::size_t first = 0; ///< Its candidates follow each other from this one.
    std::size_t legal = 0;
    std::size_t blocked = 0;
    std::size_t open = 0; ///< Legal, and neither in the plan nor an alternative to one of this rule that is.
    // Of those in the plan:
    std::size_t chosen = 0;
    std::size_t estimates = 0;
    std::size_t opsRemoved = 0;
    double bytesSaved = 0;
};

/// For each rule that has candidates.
std::vector<RuleTotals> totalsByRule(const Fusions& fusions, const Plan& plan);

} // namespace fusescope
