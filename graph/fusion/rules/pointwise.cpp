// pointwise: any region of elementwise ops that remains, with a reduction at its end if there is one.
#include "graph/fusion/match/matcher.h"

#include <algorithm>
#include <queue>
#include <utility>

namespace fusescope::rules::pointwise {
namespace {

class Regions {
public:
    explicit Regions(const Context& context)
        : context_(context), graph_(context.graph), endOf_(graph_.size()) {}

    /// Grows backward from `last`. An op joins once all its readers up to `last` have, so diamonds close and
    /// the region is convex. What is also read later is one more result of the region.
    std::optional<Match> endingAt(NodeId last) {
        const bool reduces = graph_.meaning(last).has(Trait::CollapsesAxes);
        if (endOf_[last.index()] || !isUsable(last) || isView(graph_, last) ||
            (!reduces && !graph_.meaning(last).has(Trait::Pointwise))) {
            return std::nullopt;
        }
        std::vector<NodeId> ops;
        std::priority_queue<NodeId> pending;
        NodeId nearMiss;
        NodeId previous;
        for (pending.push(last); !pending.empty(); pending.pop()) {
            const NodeId op = pending.top();
            if (std::exchange(previous, op) == op) {
                continue;
            }
            if (op != last && !isReadOnlyBy(op, last)) {
                nearMiss = nearMiss || isView(graph_, op) ? nearMiss : op;
                continue;
            }
            ops.push_back(op);
            endOf_[op.index()] = last;
            graph_.op(op).forEachOperand([&](NodeId operand) {
                if (const NodeId before = graph_.tensor(operand).producer; before && mayJoin(before, last)) {
                    pending.push(before);
                }
            });
        }
        if (std::ranges::count_if(ops, [&](NodeId op) { return !isView(graph_, op); }) == 1) {
            if (!nearMiss) {
                return std::nullopt;
            }
            ops.push_back(nearMiss); // So that the refusal names its other reader.
        }
        return Matcher(context_, std::move(ops)).estimate(OpKind::PointwiseRegion, [](const Graph&, NodeId) {
            return true;
        });
    }

private:
    [[nodiscard]] bool isUsable(NodeId id) const {
        const Op& op = graph_.op(id);
        return op.resultCount > 0 && !op.folded && !op.helper && !context_.constants.isConstant(id);
    }

    [[nodiscard]] bool mayJoin(NodeId op, NodeId last) const {
        const bool casts =
            graph_.is(op, OpKind::To) && graph_.firstOperand(op) &&
            graph_.type(graph_.firstOperand(op)).device == graph_.type(graph_.op(op).firstResult).device;
        return isUsable(op) && !endOf_[op.index()] && context_.teamOf(op) == context_.teamOf(last) &&
               (graph_.meaning(op).has(Trait::Pointwise) || casts || isNoOp(graph_, op));
    }

    [[nodiscard]] bool isReadOnlyBy(NodeId op, NodeId last) const {
        return std::ranges::all_of(graph_.results(op), [&](NodeId result) {
            // A later reader of a view, or of what an op wrote over, needs that op's own memory.
            const bool mayStay =
                !isView(graph_, op) && !writes(graph_, op) && context_.aliases.writers(result).empty();
            return (mayStay || !graph_.isOutput(result)) &&
                   std::ranges::all_of(graph_.edgesFrom(result), [&](const Edge& edge) {
                       return endOf_[edge.to.index()] == last || (mayStay && edge.to > last);
                   });
        });
    }

    const Context& context_;
    const Graph& graph_;
    std::vector<NodeId> endOf_; ///< By op, the last op of its region.
};

std::vector<Match> find(const Context& context, std::span<const NodeId> ops) {
    Regions regions(context);
    std::vector<Match> matches;
    for (const NodeId op : ops | std::views::reverse) {
        if (auto match = regions.endingAt(op)) {
            matches.push_back(std::move(*match));
        }
    }
    std::ranges::reverse(matches);
    return matches;
}

} // namespace

Rule rule() {
    return {.name = "pointwise",
            .summary = "Elementwise ops that remain, as one kernel",
            .find = find,
            .after = {"sibling-linear"},
            .phase = Rule::Phase::Leftovers,
            .isFallback = true};
}

} // namespace fusescope::rules::pointwise
