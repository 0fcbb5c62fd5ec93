#include "graph/fusion/plan/apply.h"

#include "graph/core/error.h"
#include "graph/core/text.h"
#include "graph/fusion/plan/driver.h"
#include "graph/fusion/plan/groups.h"

#include <algorithm>
#include <format>
#include <limits>

namespace fusescope {
namespace {

Error notApplied(const Graph& recording, std::string_view rule, const std::vector<RecordedId>& ops,
                 std::string_view reason) {
    return {std::format("The plan's {} that ends with {} cannot be applied: {}.", rule,
                        mention(recording, ops.back()), reason),
            "Take it out of the plan."};
}

/// Takes the matches that cover exactly the recorded ops of a chosen candidate.
class Follower : public Selector {
public:
    Follower(const Fusions& fusions, const Plan& plan) : recordingSize_(fusions.recordingSize) {
        for (const std::size_t index : fusions.chosenIn(plan)) {
            if (index < fusions.firstGroup()) {
                waiting_[fusions.candidates[index].rule].insert(fusions.candidates[index].ops);
            }
        }
    }

    std::vector<Match> turn(const Stage& stage, Context& context, const Rule& rule,
                            std::span<const Rule> /*later*/) override {
        std::set<std::vector<RecordedId>>& waiting = waiting_[rule.name];
        if (waiting.empty()) {
            return {};
        }
        const std::vector<NodeId> shown = stage.shownAs(recordingSize_);
        context.teams.assign(stage.graph->size(), 0);
        std::uint32_t team = 0;
        for (const std::vector<RecordedId>& ops : waiting) {
            ++team;
            for (const NodeId op : ops) {
                context.teams[shown[op.index()].index()] = team;
            }
        }
        std::vector<Match> matches = rule.find(context, stage.graph->ops());
        std::erase_if(matches,
                      [&](const Match& match) { return !waiting.contains(stage.recordedOps(match.ops)); });
        std::vector<Match> taken = takeBest(matches);
        for (const Match& match : taken) {
            waiting.erase(stage.recordedOps(match.ops));
        }
        return taken;
    }

    void requireAllTaken(const Graph& recording) const {
        for (const auto& [rule, waiting] : waiting_) {
            if (!waiting.empty()) {
                throw notApplied(recording, rule, *waiting.begin(),
                                 "its rule does not match those ops once the rest is applied");
            }
        }
    }

private:
    std::size_t recordingSize_;
    std::map<std::string_view, std::set<std::vector<RecordedId>>> waiting_;
};

} // namespace

Stage applyPlan(const std::shared_ptr<const Graph>& recording, const Fusions& fusions, const Plan& plan,
                const std::vector<Rule>& rules) {
    if (plan.empty()) {
        return Stage::of(recording);
    }
    Stage stage = Stage::of(recording);
    for (const std::size_t index : groupsInnermostFirst(fusions)) {
        if (const Candidate& group = fusions.candidates[index]; plan.contains(group.key)) {
            const std::vector<Match> matches{matchOn(stage, fusions, index)};
            if (const std::optional<Refusal>& refusal = matches.front().refusal) {
                throw notApplied(*recording, groupLabel, group.ops, refusal->reason);
            }
            stage = applyMatches(stage, groupLabel, matches);
        }
    }
    Follower follower(fusions, plan);
    // Each turn uses up a choice, so this settles without a limit.
    stage =
        rewriteUntilSettled(std::move(stage), rules, follower, std::numeric_limits<std::size_t>::max()).stage;
    follower.requireAllTaken(*recording);
    return stage;
}

} // namespace fusescope
