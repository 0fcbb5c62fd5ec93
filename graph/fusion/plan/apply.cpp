#include "graph/fusion/plan/apply.h"

#include "graph/fusion/plan/driver.h"
#include "graph/fusion/plan/groups.h"

#include <algorithm>

namespace fusescope {
namespace {

/// Takes the matches that cover exactly the recorded ops of a chosen candidate.
class Follower : public Selector {
public:
    Follower(const Fusions& fusions, const Plan& plan) : recordingSize_(fusions.recordingSize) {
        for (const std::size_t index : plan) {
            waiting_[fusions.candidates.at(index).rule].insert(fusions.candidates[index].ops);
        }
    }

    std::vector<Match> turn(const Stage& stage, Context& context, const Rule& rule,
                            std::span<const Rule> /*later*/) override {
        std::set<std::vector<NodeId>>& waiting = waiting_[rule.name];
        if (waiting.empty()) {
            return {};
        }
        const std::vector<NodeId> shown = stage.shownAs(recordingSize_);
        context.teams.assign(stage.graph->size(), 0);
        std::uint32_t team = 0;
        for (const std::vector<NodeId>& ops : waiting) {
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

private:
    std::size_t recordingSize_;
    std::map<std::string_view, std::set<std::vector<NodeId>>> waiting_;
};

} // namespace

Stage applyPlan(const std::shared_ptr<const Graph>& recording, const Fusions& fusions, const Plan& plan,
                const std::vector<Rule>& rules) {
    if (plan.empty()) {
        return Stage::of(recording);
    }
    Follower follower(fusions, plan);
    return rewriteUntilSettled(applyGroups(Stage::of(recording), fusions, plan), rules, follower);
}

} // namespace fusescope
