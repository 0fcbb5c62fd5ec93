// The fusion candidates of a recording, and plans: choices among them.
#pragma once

#include "graph/fusion/stage.h"

#include <set>

namespace fusescope {

struct Candidate {
    std::string rule;
    std::vector<NodeId> ops; ///< In the recording, with those of the candidates that it needs.
    Verdict refusal;         ///< Its obstacle is in the recording too.
    bool runnable = false;
    std::string caveat;
    std::size_t opsRemoved = 0;
    double bytesSaved = 0;          ///< Each intermediate that goes was written once and read once.
    std::vector<std::size_t> needs; ///< The candidates whose results it fuses further.
};

/// Positions in a list of candidates.
using Plan = std::set<std::size_t>;

struct Fusions {
    std::vector<Candidate> candidates; ///< By rule, then in the order of the pass.
    Plan defaultPlan;
    std::size_t recordingSize = 0; ///< In nodes.
    std::size_t opsBefore = 0;
    std::size_t opsAfter = 0; ///< Under the default plan.
};

/// Lets each rule rewrite in turn until nothing changes, and lists what they matched on the way.
Fusions findFusions(const std::shared_ptr<const Graph>& recording, const std::vector<Rule>& rules);

Stage applyPlan(const std::shared_ptr<const Graph>& recording, const Fusions& fusions, const Plan& plan);

/// Adds a legal candidate with those that it needs, or removes one with those that need it.
void choose(Plan& plan, const Fusions& fusions, std::size_t candidate, bool chosen);

struct RuleTotals {
    std::string rule;
    std::size_t first = 0; ///< Its candidates follow each other from this one.
    std::size_t legal = 0;
    std::size_t blocked = 0;
    std::size_t opsRemoved = 0;
    double bytesSaved = 0;
};

/// For each rule that has candidates.
std::vector<RuleTotals> totalsByRule(const Fusions& fusions);

/// The ops that run in every pass: all but the folded ones.
std::size_t runningOpCount(const Graph& graph);

} // namespace fusescope
