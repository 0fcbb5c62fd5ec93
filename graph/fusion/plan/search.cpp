#include "graph/fusion/plan/search.h"

#include "graph/analysis/cost.h"
#include "graph/fusion/match/matcher.h"
#include "graph/fusion/plan/abridged.h"
#include "graph/fusion/plan/driver.h"

#include <algorithm>
#include <numeric>
#include <unordered_set>

namespace fusescope {
namespace {

/// These ops, and those a few steps after them, where another pattern that holds one of them could end.
std::vector<NodeId> around(const Graph& graph, const std::vector<Match>& matches) {
    std::vector<std::uint8_t> reach(graph.size());
    for (const Match& match : matches) {
        for (const NodeId op : match.ops) {
            reach[op.index()] = 9; // Edges, two for each op.
        }
    }
    std::vector<NodeId> ops;
    for (const NodeId id : graph.ids()) {
        if (const std::uint8_t left = reach[id.index()]; left > 0) {
            for (const Edge& edge : graph.edgesFrom(id)) {
                reach[edge.to.index()] = std::max<std::uint8_t>(reach[edge.to.index()], left - 1);
            }
            if (graph.isOp(id)) {
                ops.push_back(id);
            }
        }
    }
    return ops;
}

class Search : public Selector {
public:
    Search(const MatchListener& listener, const Graph& recording)
        : listener_(listener), asRecorded_(recording) {}

    std::optional<Wanted> wanted; ///< While it is set, nothing else is taken.

    std::vector<Match> turn(const Stage& stage, Context& context, const Rule& rule,
                            std::span<const Rule> later) override {
        if (wanted) {
            std::vector<Match> taken = takeWanted(stage, context, rule, *wanted, asRecorded_.graph.size());
            for (const Match& match : taken) {
                applied_.push_back(add(stage, rule, match));
            }
            tell(stage, rule, taken);
            return taken;
        }
        std::vector<Match> matches = rule.find(context, stage.graph->ops());
        std::erase_if(matches, [&](const Match& match) { return stage.recordedOps(match.ops).empty(); });
        noteBlocked(stage, rule, matches);
        blockDependent(stage, rule, matches);
        std::vector<Match> taken = takeBest(matches);
        if (taken.empty()) {
            return taken;
        }
        takenBy_ = ByOp<MatchId>(*stage.graph);
        for (const Match& match : taken) {
            applied_.push_back(add(stage, rule, match));
            for (const NodeId op : match.ops) {
                takenBy_[op] = MatchId(applied_.size() - 1);
            }
        }
        tell(stage, rule, taken);
        noteAlternatives(stage, rule, std::move(matches));
        const std::vector<NodeId> near = later.empty() ? std::vector<NodeId>() : around(*stage.graph, taken);
        context.contested = [this](NodeId op) { return static_cast<bool>(takenBy_[op]); };
        for (const Rule& other : later) {
            if (!other.isFallback) {
                noteAlternatives(stage, other, other.find(context, near));
            }
        }
        context.contested = {};
        takenBy_ = {};
        noteTakers(stage, taken);
        return taken;
    }

    Fusions finish(const std::vector<Rule>& rules, const OpNames& names) && {
        dropSuperseded();
        for (auto& [end, candidate] : blocked_) {
            if (!legalEnds_.contains(end)) {
                found_.push_back(std::move(candidate));
            }
        }
        std::vector<std::pair<std::pair<std::ptrdiff_t, NodeId>, std::size_t>> order;
        for (std::size_t i = 0; i < found_.size(); ++i) {
            if (!found_[i].ops.empty()) {
                const std::ptrdiff_t rule =
                    std::ranges::find(rules, found_[i].rule, &Rule::name) - rules.begin();
                order.push_back({{rule, found_[i].ops.front()}, i});
            }
        }
        std::ranges::sort(order);
        Fusions fusions;
        std::vector<std::optional<std::size_t>> place(found_.size());
        for (const auto& [key, i] : order) {
            place[i] = fusions.candidates.size();
            fusions.add(std::move(found_[i]), names);
        }
        link(fusions.candidates, place);
        for (const std::size_t i : applied_) {
            fusions.defaultPlan.set(fusions.keys, *place[i], true);
        }
        improve(fusions.defaultPlan, fusions);
        return fusions;
    }

private:
    using End = std::pair<std::string_view, NodeId>;
    /// One op of some stage: the match that made it, and the first recorded op that it stands for.
    using Instance = std::pair<MatchId, NodeId>;

    void tell(const Stage& stage, const Rule& rule, std::span<const Match> matches) const {
        if (listener_ && !matches.empty()) {
            listener_(stage, rule.name, matches);
        }
    }

    static Instance instanceOf(const Stage& stage, NodeId op) {
        const auto& fusion = stage.graph->op(op).fusion;
        return {stage.makerOf(op), fusion ? fusion->parts.front().op : stage.recorded[op]};
    }

    /// An op that is taken is gone, so only the alternatives noted by now can want it too.
    void noteTakers(const Stage& stage, const std::vector<Match>& taken) {
        for (std::size_t index = applied_.size() - taken.size(); const Match& match : taken) {
            for (const NodeId op : match.ops) {
                if (const auto users = users_.find(instanceOf(stage, op)); users != users_.end()) {
                    users->second.push_back(applied_[index]);
                }
            }
            ++index;
        }
    }

    std::size_t add(const Stage& stage, const Rule& rule, const Match& match) {
        Candidate candidate{match.claim, std::string(rule.name), {}, stage.recordedOps(match.ops)};
        candidate.spelling = spell(stage, match);
        for (const NodeId op : match.ops) {
            const MatchId maker = stage.makerOf(op);
            if (maker && std::ranges::count(candidate.needs, applied_[maker.index()]) == 0) {
                candidate.needs.push_back(applied_[maker.index()]);
            }
        }
        legalEnds_[{rule.name, candidate.ops.back()}].push_back(found_.size());
        found_.push_back(std::move(candidate));
        return found_.size() - 1;
    }

    /// A pattern with its optional tail is refused once, and not again without it.
    void noteBlocked(const Stage& stage, const Rule& rule, const std::vector<Match>& matches) {
        std::unordered_set<NodeId> inner;
        for (const Match& match : matches | std::views::reverse) {
            if (match.refusal && !inner.contains(match.ops.back())) {
                Candidate candidate{{.runnable = false},
                                    std::string(rule.name),
                                    {},
                                    stage.recordedOps(match.ops),
                                    match.refusal};
                NodeId& obstacle = candidate.refusal->obstacle;
                obstacle = stage.firstRecordedOp(obstacle);
                const End end(rule.name, candidate.ops.back());
                blocked_.try_emplace(end, std::move(candidate));
            }
            if (rule.phase == Rule::Phase::Kernels) {
                inner.insert(match.ops.begin(), match.ops.end() - 1);
            }
        }
    }

    /// A composite may be legal only because an earlier match moved a reader or a writer out of its way. But
    /// a plan can leave that match out, so the composite stays blocked.
    void blockDependent(const Stage& stage, const Rule& rule, std::vector<Match>& matches) {
        std::erase_if(matches, [&](const Match& match) {
            if (stage.matchCount == 0 || match.refusal || !match.rewrite.main().body) {
                return false;
            }
            const std::vector<RecordedId> ops = stage.recordedOps(match.ops);
            const std::optional<Refusal> refusal =
                Matcher(asRecorded_, std::vector<NodeId>(ops.begin(), ops.end()))
                    .obstacleToComposite([](const Graph&, NodeId) { return true; });
            if (refusal) {
                blocked_.try_emplace(
                    {rule.name, ops.back()},
                    Candidate{{.runnable = false}, std::string(rule.name), {}, ops, refusal});
            }
            return refusal.has_value();
        });
    }

    /// The legal matches that this turn's take an op from, unless one of those holds them whole.
    void noteAlternatives(const Stage& stage, const Rule& rule, std::vector<Match> matches) {
        std::erase_if(matches, [&](const Match& match) {
            const auto sameAsFirst = [&](NodeId op) { return takenBy_[op] == takenBy_[match.ops.front()]; };
            return match.refusal || std::ranges::all_of(match.ops, sameAsFirst);
        });
        blockDependent(stage, rule, matches);
        for (const Match& match : matches) {
            alternatives_.push_back(add(stage, rule, match));
            for (const NodeId op : match.ops) {
                users_[instanceOf(stage, op)].push_back(alternatives_.back());
            }
        }
        tell(stage, rule, matches);
    }

    /// An alternative is none if its rule went on to take the same ops, fused with more.
    void dropSuperseded() {
        for (const std::size_t index : alternatives_) {
            Candidate& alternative = found_[index];
            for (const std::size_t other : legalEnds_.at({alternative.rule, alternative.ops.back()})) {
                const bool isLater = other > index || !std::ranges::binary_search(alternatives_, other);
                if (isLater && std::ranges::includes(found_[other].ops, alternative.ops)) {
                    alternative.ops.clear();
                    break;
                }
            }
        }
    }

    void link(std::vector<Candidate>& candidates, const std::vector<std::optional<std::size_t>>& place) {
        for (std::size_t index = 0; index < candidates.size(); ++index) {
            for (std::size_t& need : candidates[index].needs) {
                need = *place[need];
                candidates[need].neededBy.push_back(index);
            }
        }
        for (std::vector<std::size_t>& users : users_ | std::views::values) {
            std::erase_if(users, [&](std::size_t user) { return !place[user]; });
            std::ranges::sort(users);
            for (std::size_t i = 0; i < users.size(); ++i) {
                for (std::size_t j = i + 1; j < users.size(); ++j) {
                    const std::size_t a = *place[users[i]];
                    const std::size_t b = *place[users[j]];
                    if (a != b && std::ranges::count(candidates[a].alternatives, b) == 0) {
                        candidates[a].alternatives.push_back(b);
                        candidates[b].alternatives.push_back(a);
                    }
                }
            }
        }
    }

    const MatchListener& listener_;
    Context asRecorded_;
    std::vector<Candidate> found_;
    std::vector<std::size_t> applied_; ///< By MatchId, its place in found_.
    std::vector<std::size_t> alternatives_;
    std::map<Instance, std::vector<std::size_t>> users_; ///< Of the ops that alternatives want.
    ByOp<MatchId> takenBy_;                              ///< During a turn.
    std::map<End, Candidate> blocked_;
    std::map<End, std::vector<std::size_t>> legalEnds_;
};

Fusions searchWhole(const std::shared_ptr<const Graph>& recording, const std::vector<Rule>& rules,
                    const std::stop_token& stop, const MatchListener& listener,
                    const std::vector<Group>& adopted) {
    Search search(listener, *recording);
    Stage stage = Stage::of(recording);
    stage.bodies = listener ? Bodies::Whole : Bodies::Empty;
    const std::size_t opsBefore = runningOpCount(*stage.graph);
    if (!adopted.empty()) {
        Wanted& wanted = search.wanted.emplace();
        for (const auto& [rule, ops] : adopted) {
            wanted[rule].insert(ops);
        }
        stage = rewriteUntilSettled(std::move(stage), rules, search, adopted.size() + 1, stop).stage;
        search.wanted.reset();
    }
    std::vector<std::string> unsettled =
        rewriteUntilSettled(std::move(stage), rules, search, mostTurnsByRule, stop).unsettled;
    Fusions fusions = std::move(search).finish(rules, OpNames(*recording));
    fusions.adopted = adopted;
    fusions.unsettled = std::move(unsettled);
    for (const Rule& rule : rules) {
        fusions.rules.emplace_back(rule.name);
    }
    fusions.recordingSize = recording->size();
    fusions.opsBefore = opsBefore;
    return fusions;
}

} // namespace

Fusions findFusions(const std::shared_ptr<const Graph>& recording, const std::vector<Rule>& rules,
                    const std::stop_token& stop, const MatchListener& listener,
                    const std::vector<Group>& adopted) {
    constexpr std::size_t fewestOmitted = 20'000; // Fewer nodes are searched in a tenth of a second.
    if (auto abridgement =
            listener || !adopted.empty() ? std::nullopt : Abridgement::of(*recording, fewestOmitted)) {
        Fusions found = searchWhole(abridgement->graph, rules, stop, listener, adopted);
        if (auto fusions = expand(*recording, std::move(*abridgement), std::move(found))) {
            return std::move(*fusions);
        }
    }
    return searchWhole(recording, rules, stop, listener, adopted);
}

} // namespace fusescope
