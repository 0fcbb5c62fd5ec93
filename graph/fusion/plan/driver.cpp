#include "graph/fusion/plan/driver.h"

#include "graph/core/error.h"
#include "graph/fusion/plan/rewriter.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace fusescope {

Rewritten rewriteUntilSettled(Stage stage, const std::vector<Rule>& rules, Selector& selector,
                              std::size_t mostTurns, const std::stop_token& stop) {
    std::vector<std::string> unsettled;
    auto context = std::make_unique<Context>(*stage.graph, stage.bodies);
    std::vector<std::size_t> changes(rules.size());
    for (std::size_t begin = 0, end = 0; begin < rules.size(); begin = end) {
        while (end < rules.size() && rules[end].phase == rules[begin].phase) {
            ++end;
        }
        for (std::size_t next = begin, idle = 0; idle < end - begin;) {
            if (stop.stop_requested()) {
                throw Stopped();
            }
            const std::vector<Match> taken =
                changes[next] < mostTurns
                    ? selector.turn(stage, *context, rules[next], std::span(rules).subspan(next + 1))
                    : std::vector<Match>();
            if (taken.empty()) {
                ++idle;
                next = next + 1 == end ? begin : next + 1;
            } else {
                idle = 0;
                ++changes[next];
                context.reset();
                stage = applyMatches(std::move(stage), rules[next].name, taken);
                context = std::make_unique<Context>(*stage.graph, stage.bodies);
            }
        }
        for (std::size_t rule = begin; rule < end; ++rule) {
            if (changes[rule] == mostTurns &&
                std::ranges::any_of(rules[rule].find(*context, stage.graph->ops()),
                                    [](const Match& match) { return !match.refusal; })) {
                unsettled.emplace_back(rules[rule].name);
            }
        }
    }
    return {std::move(stage), std::move(unsettled)};
}

std::vector<Match> takeWanted(const Stage& stage, Context& context, const Rule& rule, Wanted& wanted,
                              std::size_t recordingSize) {
    std::set<std::vector<RecordedId>>& waiting = wanted[std::string(rule.name)];
    if (waiting.empty()) {
        return {};
    }
    const Renumbering<NodeId> shown = stage.shownAs(recordingSize);
    context.teams.assign(stage.graph->size(), 0);
    for (std::uint32_t team = 0; const std::vector<RecordedId>& ops : waiting) {
        ++team;
        for (const NodeId op : ops) {
            context.teams[shown[op].index()] = team;
        }
    }
    std::vector<NodeId> inTeams;
    std::ranges::copy_if(stage.graph->ops(), std::back_inserter(inTeams),
                         [&](NodeId op) { return context.teamOf(op) != 0; });
    std::vector<Match> matches = rule.find(context, inTeams);
    std::erase_if(matches,
                  [&](const Match& match) { return !waiting.contains(stage.recordedOps(match.ops)); });
    std::vector<Match> taken = takeBest(matches);
    for (const Match& match : taken) {
        waiting.erase(stage.recordedOps(match.ops));
    }
    return taken;
}

std::vector<Match> takeBest(std::vector<Match>& matches) {
    std::vector<std::size_t> order(matches.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater(), [&](std::size_t i) {
        return std::pair(matches[i].claim.bytesSaved, matches[i].claim.opsRemoved);
    });
    std::size_t nodes = 0;
    std::ranges::for_each(matches,
                          [&](const Match& match) { nodes = std::max(nodes, match.ops.back().index() + 1); });
    std::vector<bool> claimed(nodes);
    std::vector<Match> taken;
    for (const std::size_t i : order) {
        const std::vector<NodeId>& ops = matches[i].ops;
        if (!matches[i].refusal &&
            std::ranges::none_of(ops, [&](NodeId op) { return claimed[op.index()]; })) {
            std::ranges::for_each(ops, [&](NodeId op) { claimed[op.index()] = true; });
            taken.push_back(std::exchange(matches[i], {}));
        }
    }
    std::erase_if(matches, [](const Match& match) { return match.ops.empty(); });
    return taken;
}

} // namespace fusescope
