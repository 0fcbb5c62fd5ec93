// The user's choices among a recording's fusions, with their history and their proof.
#pragma once

#include "graph/core/error.h"
#include "graph/fusion/plan/proof.h"
#include "ui/document/choices.h"

namespace fusescope {

/// One state of the choices, with the sums that the window shows. It never changes.
struct Draft {
    static std::shared_ptr<const Draft> of(Choices choices);

    [[nodiscard]] const Fusions& fusions() const { return *choices.fusions; }

    Choices choices;
    std::vector<RuleTotals> totals;
    std::size_t opsAfter = 0;
    std::size_t opsAfterRunnable = 0;
    bool isDefault = false;
};

/// A change to the choices. It runs in the background, and may throw Error to change nothing.
using Edit = std::function<void(Choices& choices, const std::shared_ptr<const Graph>& recording)>;

/// An edit that was refused because of one op of the recording.
class Obstructed : public Error {
public:
    Obstructed(std::string cause, std::string nextStep, NodeId inTheWay)
        : Error(std::move(cause), std::move(nextStep)), obstacle(inTheWay) {}

    NodeId obstacle;
};

namespace edits {

Edit tick(std::size_t candidate, bool ticked);
/// The rule's part of the default plan, or none of its candidates.
Edit tickRule(std::string rule, bool ticked);
/// The candidates of the same rule, on the same ops and lines, in layers whose paths differ only by numbers.
Edit tickRepeats(std::size_t candidate, bool ticked);
Edit tickAll(bool ticked);
/// `nodes` are ops and layers.
Edit group(std::vector<NodeId> nodes);
Edit renameGroup(std::size_t candidate, std::string name);
Edit ungroup(std::size_t candidate);
/// Finds the candidates again, and keeps as much of the plan as still fits.
Edit useRules(std::vector<std::string> rules);
Edit applyPlanFile(std::string path);

} // namespace edits

/// What a worker measured, which holds for each candidate for as long as it is listed.
struct Measured {
    std::shared_ptr<const Draft> draft; ///< With the plan that the proof left.
    Proof proof;

    struct RuleResult {
        std::size_t passed = 0;
        std::size_t failed = 0;
        double before = 0; ///< Seconds, if it was timed.
        double after = 0;
    };
    std::map<std::string, RuleResult> byRule;

    static Measured of(std::shared_ptr<const Fusions> fusions, Proof proof);
};

} // namespace fusescope
