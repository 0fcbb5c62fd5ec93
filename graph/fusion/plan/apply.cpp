#include "graph/fusion/plan/apply.h"

#include "graph/analysis/memory.h"
#include "graph/core/error.h"
#include "graph/core/node_text.h"
#include "graph/fusion/plan/abridged.h"
#include "graph/fusion/plan/driver.h"
#include "graph/fusion/plan/groups.h"
#include "graph/fusion/plan/rewriter.h"

#include <algorithm>
#include <fmt/format.h>
#include <limits>
#include <ranges>

namespace fusescope {
namespace {

Error notApplied(const Graph& recording, const Candidate& choice, std::string_view reason) {
    return {fmt::format("The plan's {} that ends with {} cannot be applied: {}.", choice.rule,
                        mention(recording, choice.ops.back()), reason),
            "Take it out of the plan."};
}

/// Takes the matches that cover exactly the recorded ops of a chosen candidate.
class Follower : public Selector {
public:
    Follower(const Fusions& fusions, const Plan& plan) : fusions_(fusions), chosen_(fusions.chosenIn(plan)) {
        std::erase_if(chosen_, [&](std::size_t index) { return index >= fusions.firstGroup(); });
        for (const std::size_t index : chosen_) {
            waiting_[fusions.candidates[index].rule].insert(fusions.candidates[index].ops);
        }
    }

    std::vector<Match> turn(const Stage& stage, Context& context, const Rule& rule,
                            std::span<const Rule> /*later*/) override {
        return takeWanted(stage, context, rule, waiting_, fusions_.recordingSize);
    }

    [[nodiscard]] std::vector<std::size_t> missed() const {
        std::vector<std::size_t> positions;
        std::ranges::copy_if(chosen_, std::back_inserter(positions), [&](std::size_t index) {
            return waiting_.at(fusions_.candidates[index].rule).contains(fusions_.candidates[index].ops);
        });
        return positions;
    }

private:
    const Fusions& fusions_;
    std::vector<std::size_t> chosen_;
    Wanted waiting_;
};

/// Applies the groups, and then lets the rules take their turns.
Stage follow(const std::shared_ptr<const Graph>& recording, const Fusions& fusions, const Plan& plan,
             const std::vector<Rule>& rules, Follower& follower, std::shared_ptr<const FusedTimes> times,
             Bodies bodies, const std::stop_token& stop = {}) {
    Stage stage = Stage::of(recording);
    stage.bodies = bodies;
    stage.times = std::move(times);
    for (const std::size_t index : groupsInnermostFirst(fusions)) {
        if (const Candidate& group = fusions.candidates[index]; plan.contains(group.key)) {
            const std::vector<Match> matches{matchOn(stage, fusions, index)};
            if (const std::optional<Refusal>& refusal = matches.front().refusal) {
                throw notApplied(*recording, group, refusal->reason);
            }
            stage = applyMatches(std::move(stage), groupLabel, matches);
        }
    }

    // Each turn uses up a choice, so this settles without a limit.
    return rewriteUntilSettled(std::move(stage), rules, follower, std::numeric_limits<std::size_t>::max(),
                               stop)
        .stage;
}

/// For each position among the recording's ops, the first at which the stage has come as far.
std::vector<std::uint32_t> positionsIn(const Stage& stage, const Graph& recording,
                                       std::vector<std::uint32_t> positions) {
    std::vector<std::size_t> reached;
    for (std::size_t furthest = 0; const NodeId op : stage.graph->ops()) {
        const NodeId first = stage.firstRecordedOp(op);
        reached.push_back(furthest = std::max(furthest, first ? recording.positionOf(first) : 0));
    }
    for (std::uint32_t& position : positions) {
        position = static_cast<std::uint32_t>(std::ranges::lower_bound(reached, position) - reached.begin());
    }
    return positions;
}

} // namespace

std::vector<std::size_t> missedBy(const std::shared_ptr<const Graph>& recording, const Fusions& fusions,
                                  const Plan& plan) {
    Follower follower(fusions, plan);
    follow(recording, fusions, plan, allRules(), follower, nullptr, Bodies::Empty);
    return follower.missed();
}

Stage applyPlan(const std::shared_ptr<const Graph>& recording, const Fusions& fusions, const Plan& plan,
                const std::vector<Rule>& rules, std::shared_ptr<const FusedTimes> times, Bodies bodies,
                const std::stop_token& stop) {
    if (plan.empty()) {
        return Stage::of(recording);
    }
    Follower follower(fusions, plan);
    Stage stage = follow(recording, fusions, plan, rules, follower, std::move(times), bodies, stop);
    if (const std::vector<std::size_t> missed = follower.missed(); !missed.empty()) {
        throw notApplied(*recording, fusions.candidates[missed.front()],
                         "its rule does not match those ops once the rest is applied");
    }
    return stage;
}

double fusedPeak(const std::shared_ptr<const Graph>& recording, const Fusions& fusions, const Plan& plan) {
    std::vector<std::size_t> runnable = fusions.runnableIn(plan);
    std::erase_if(runnable,
                  [&](std::size_t index) { return index >= fusions.firstGroup(); }); // A group runs op by op.
    const std::vector<std::uint32_t> ends = endsOfTerminals(*recording);
    const bool freesAny =
        std::ranges::any_of(ends, [&](std::uint32_t end) { return end < recording->ops().size(); });
    // The copies of a stretch leave nothing alive behind them, so more of them make no higher peak.
    if (const auto& abridged = fusions.abridged; abridged && !runnable.empty() && !freesAny) {
        if (const std::optional<Plan> own = abridged->planFor(runnable)) {
            return MemoryUse(*applyPlan(abridged->abridgement.graph, abridged->fusions, *own).graph).peak;
        }
    }
    const Stage stage = applyPlan(recording, fusions, fusions.planOf(runnable));
    std::vector<std::uint32_t> own = freesAny ? positionsIn(stage, *recording, ends) : ends;
    // The forward pass of a step has its losses as further outputs.
    own.resize(stage.graph->info().inputs.size() + stage.graph->info().outputs.size(), Lifetime::never);
    return MemoryUse(*stage.graph, own).peak;
}

} // namespace fusescope
