#include "graph/fusion/plan.h"

#include "graph/analysis/cost.h"

#include <algorithm>
#include <functional>
#include <map>
#include <numeric>
#include <unordered_set>

namespace fusescope {
namespace {

/// A match is known across stages by its rule and the recording's ops that it covers.
using Key = std::pair<std::string, std::vector<NodeId>>;

/// `wants` hears of every match, with whether it is legal and free of those taken in this turn, and
/// says whether to take it.
Stage rewriteUntilStable(Stage stage, const std::vector<Rule>& rules,
                         const std::function<bool(const Stage&, const Key&, const Match&, bool)>& wants) {
    auto context = std::make_unique<Context>(*stage.graph);
    for (std::size_t turn = 0, idle = 0; idle < rules.size(); ++turn) {
        const Rule& rule = rules[turn % rules.size()];
        std::vector<Match> taken;
        std::unordered_set<NodeId> claimed;
        std::unordered_set<NodeId> covered; // By any match, legal or not.
        // Backward, so that a pattern with its optional tail comes before the same one without.
        for (const NodeId op : stage.graph->ops() | std::views::reverse) {
            const bool candidate = !stage.graph->op(op).folded && stage.graph->op(op).resultCount > 0;
            std::optional<Match> match = candidate ? rule.match(*context, op) : std::nullopt;
            if (!match || (match->refusal && covered.contains(op))) {
                continue;
            }
            covered.insert(match->ops.begin(), match->ops.end());
            const bool free = !match->refusal && std::ranges::none_of(match->ops, [&](NodeId each) {
                return claimed.contains(each);
            });
            if (wants(stage, {std::string(rule.name), stage.recordedOps(match->ops)}, *match, free) && free) {
                claimed.insert(match->ops.begin(), match->ops.end());
                taken.push_back(std::move(*match));
            }
        }
        idle = taken.empty() ? idle + 1 : 0;
        if (!taken.empty()) {
            stage = applyMatches(stage, rule.name, taken);
            context = std::make_unique<Context>(*stage.graph);
        }
    }
    return stage;
}

class Collector {
public:
    bool operator()(const Stage& stage, const Key& key, const Match& match, bool free) {
        // A later stage may unblock a match, or find it blocked again with more ops behind it.
        const std::pair end(key.first, key.second.back());
        if (match.refusal) {
            if (!legalEnds_.contains(end)) {
                blocked_.try_emplace(end, describe(stage, key, match));
            }
        } else if (free) {
            blocked_.erase(end);
            legalEnds_.insert(end);
            legal_.push_back(describe(stage, key, match));
            madeBy_[key.second] = legal_.size() - 1;
        }
        return true;
    }

    Fusions finish(const std::vector<Rule>& rules) && {
        std::vector<Candidate> found = std::move(legal_);
        for (auto& [end, candidate] : blocked_) {
            found.push_back(std::move(candidate));
        }
        std::vector<std::size_t> order(found.size());
        std::iota(order.begin(), order.end(), 0);
        std::ranges::stable_sort(order, {}, [&](std::size_t i) {
            return std::pair(std::ranges::find(rules, found[i].rule, &Rule::name), found[i].ops.front());
        });
        std::vector<std::size_t> place(found.size());
        for (std::size_t i = 0; i < order.size(); ++i) {
            place[order[i]] = i;
        }
        Fusions fusions;
        for (const std::size_t i : order) {
            std::ranges::transform(found[i].needs, found[i].needs.begin(),
                                   [&](std::size_t need) { return place[need]; });
            if (!found[i].refusal) {
                fusions.defaultPlan.insert(place[i]);
            }
            fusions.candidates.push_back(std::move(found[i]));
        }
        return fusions;
    }

private:
    [[nodiscard]] Candidate describe(const Stage& stage, const Key& key, const Match& match) const {
        const Graph& graph = *stage.graph;
        Candidate candidate{key.first, key.second, match.refusal};
        if (candidate.refusal) {
            NodeId& obstacle = candidate.refusal->obstacle;
            const std::vector<NodeId> recorded =
                obstacle ? stage.recordedOps({&obstacle, 1}) : std::vector<NodeId>();
            obstacle = recorded.empty() ? NodeId() : recorded.front();
            return candidate;
        }
        candidate.runnable = match.runnable;
        candidate.caveat = match.caveat;
        const auto running = static_cast<std::size_t>(
            std::ranges::count(match.rewrite.steps(), false, &Rewrite::Step::folded));
        candidate.opsRemoved = match.ops.size() - running;
        for (const NodeId op : match.ops) {
            if (graph.op(op).fusion) {
                candidate.needs.push_back(madeBy_.at(stage.recordedOps({&op, 1})));
            }
            if (op != match.ops.back() && !isView(graph, op)) {
                candidate.bytesSaved += 2 * byteCount(graph.type(graph.op(op).firstResult));
            }
        }
        return candidate;
    }

    std::vector<Candidate> legal_;
    std::map<std::pair<std::string, NodeId>, Candidate> blocked_;
    std::set<std::pair<std::string, NodeId>> legalEnds_;
    std::map<std::vector<NodeId>, std::size_t> madeBy_;
};

} // namespace

Fusions findFusions(const std::shared_ptr<const Graph>& recording, const std::vector<Rule>& rules) {
    Collector collector;
    const Stage fused = rewriteUntilStable(Stage::of(recording), rules, std::ref(collector));
    Fusions fusions = std::move(collector).finish(rules);
    fusions.recordingSize = recording->size();
    fusions.opsBefore = runningOpCount(*recording);
    fusions.opsAfter = runningOpCount(*fused.graph);
    return fusions;
}

Stage applyPlan(const std::shared_ptr<const Graph>& recording, const Fusions& fusions, const Plan& plan) {
    std::set<Key> chosen;
    std::set<std::string> names;
    for (const std::size_t index : plan) {
        const Candidate& candidate = fusions.candidates.at(index);
        chosen.emplace(candidate.rule, candidate.ops);
        names.insert(candidate.rule);
    }
    if (plan.empty()) {
        return Stage::of(recording);
    }
    return rewriteUntilStable(
        Stage::of(recording), rulesNamed({names.begin(), names.end()}),
        [&](const Stage&, const Key& key, const Match&, bool) { return chosen.contains(key); });
}

void choose(Plan& plan, const Fusions& fusions, std::size_t candidate, bool chosen) {
    if (chosen) {
        if (!fusions.candidates.at(candidate).refusal && plan.insert(candidate).second) {
            for (const std::size_t need : fusions.candidates[candidate].needs) {
                choose(plan, fusions, need, true);
            }
        }
    } else if (plan.erase(candidate) > 0) {
        const auto user = std::ranges::find_if(plan, [&](std::size_t other) {
            return std::ranges::count(fusions.candidates[other].needs, candidate) > 0;
        });
        if (user != plan.end()) { // A fused op goes into one other at most.
            choose(plan, fusions, *user, false);
        }
    }
}

std::vector<RuleTotals> totalsByRule(const Fusions& fusions) {
    std::vector<RuleTotals> rules;
    for (std::size_t index = 0; index < fusions.candidates.size(); ++index) {
        const Candidate& candidate = fusions.candidates[index];
        if (rules.empty() || rules.back().rule != candidate.rule) {
            rules.push_back({candidate.rule, index});
        }
        ++(candidate.refusal ? rules.back().blocked : rules.back().legal);
        rules.back().opsRemoved += candidate.opsRemoved;
        rules.back().bytesSaved += candidate.bytesSaved;
    }
    return rules;
}

std::size_t runningOpCount(const Graph& graph) {
    return static_cast<std::size_t>(
        std::ranges::count_if(graph.ops(), [&](NodeId op) { return !graph.op(op).folded; }));
}

} // namespace fusescope
