// The fusion candidates of a recording, and plans: choices among them.
#pragma once

#include "graph/fusion/plan/key_set.h"
#include "graph/fusion/plan/rule_list.h"
#include "graph/fusion/plan/spelling.h"

namespace fusescope {

/// Ops that the user picked, to be made into one. No rule finds them.
struct Group {
    std::string name;
    std::vector<RecordedId> ops; ///< In order.

    bool operator==(const Group&) const = default;
    /// As a worker is told of it.
    static void forEachField(const auto& visit) {
        visit("name", &Group::name);
        visit("ops", &Group::ops);
    }
};

/// A fusion that a plan can choose: a rule's match, or a group. Its claim is beyond what the candidates that
/// it needs remove and save.
struct Candidate : Claim {
    std::string rule;               ///< For a group, groupLabel.
    std::string name;               ///< What the user calls it.
    std::vector<RecordedId> ops;    ///< With those of the fused ops that it fuses further.
    std::optional<Refusal> refusal; ///< Its obstacle is in the recording too.
    CandidateKey key{};
    // These are positions in its own list.
    std::vector<std::size_t> needs; ///< The candidates whose results it fuses further.
    std::vector<std::size_t> neededBy;
    std::vector<std::size_t> alternatives;      ///< Those that want one of the same ops.
    std::shared_ptr<const SourceEdit> spelling; ///< Its rewrite in Python, or null.
};

struct Abridged;

struct Fusions {
    /// The rules' matches, by rule and then in the order of the pass, and after them one for each group.
    std::vector<Candidate> candidates;
    std::vector<Group> groups;
    std::shared_ptr<KeyList> keys = std::make_shared<KeyList>(); ///< Only `add` and `removeLast` change it.
    Plan defaultPlan;
    std::vector<std::string> rules; ///< Those that were tried.
    /// The matches that were taken before any other, each under its rule's name. See findFusions.
    std::vector<Group> adopted;
    std::vector<std::string> unsettled; ///< Those that were stopped while they still had matches.
    std::size_t recordingSize = 0;      ///< In nodes.
    std::size_t opsBefore = 0;
    std::shared_ptr<const Abridged> abridged; ///< Null unless the search was made on that.

    /// Puts a candidate at the end of the list, and gives it its key.
    void add(Candidate candidate, const OpNames& names);
    void removeLast();
    [[nodiscard]] std::size_t firstGroup() const { return candidates.size() - groups.size(); }
    /// The positions of a plan's candidates, in order. Throws Error if one is not in this list.
    [[nodiscard]] std::vector<std::size_t> chosenIn(const Plan& plan) const;
    /// The same, by candidate.
    [[nodiscard]] std::vector<bool> flagsOf(const Plan& plan) const { return plan.flagsIn(*keys); }
    /// Whether a candidate is no estimate, and needs none.
    [[nodiscard]] bool canRun(std::size_t candidate) const;
    /// The positions of a plan's candidates that can.
    [[nodiscard]] std::vector<std::size_t> runnableIn(const Plan& plan) const;
    [[nodiscard]] Plan planOf(const std::vector<std::size_t>& chosen) const;
    [[nodiscard]] bool isChosen(const Plan& plan, std::size_t candidate) const {
        return plan.contains(*keys, candidate);
    }
    [[nodiscard]] std::size_t opsAfter(const Plan& plan) const;
};

/// Adds a legal candidate with those that it needs, and removes their alternatives. Or removes one with
/// those that need it.
void choose(Plan& plan, const Fusions& fusions, std::size_t candidate, bool chosen);

/// The plan without its estimates.
Plan runnablePart(const Fusions& fusions, const Plan& plan);

/// Takes every candidate that a kernel can be generated for to run.
void assumeKernels(Fusions& fusions);

/// For a plan that runs as plain aten ops.
void dropKernelCaveats(Fusions& fusions);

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
