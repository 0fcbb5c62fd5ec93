#include "graph/analysis/divergence.h"

#include "graph/analysis/aliases.h"
#include "graph/analysis/cost.h"
#include "graph/analysis/roles.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

namespace fusescope {
namespace {

/// How much one op may magnify the error that it is given.
constexpr double mostGrowth = 8;

/// The parameters and buffers that an op reads, directly or through views.
std::vector<NodeId> weightsReadBy(const Graph& graph, NodeId op) {
    std::vector<NodeId> weights;
    for (NodeId tensor : distinctOperands(graph, op)) {
        while (!graph.tensor(tensor).standsIn && graph.tensor(tensor).producer &&
               isView(graph, graph.tensor(tensor).producer)) {
            tensor = graph.firstOperand(graph.tensor(tensor).producer);
        }
        if (graph.kind(tensor) == NodeKind::Param || graph.tensor(tensor).standsIn ||
            graph.tensor(tensor).origin == Origin::Held) {
            weights.push_back(tensor);
        }
    }
    return weights;
}

/// The ops that compute something on the way to `op`, since the last tensors that were compared. They are in
/// order.
std::vector<NodeId> uncheckedBefore(const Graph& graph, NodeId op, const auto& isCompared) {
    std::set<NodeId, std::greater<>> ops{op};
    std::vector<NodeId> unchecked;
    for (const NodeId each : ops) { // Edges run forward, so what is inserted is still to come.
        graph.op(each).forEachOperand([&](NodeId operand) {
            if (graph.tensor(operand).producer && !isCompared(operand)) {
                ops.insert(graph.tensor(operand).producer);
            }
        });
        if (each != op && !isView(graph, each)) {
            unchecked.push_back(each);
        }
    }
    std::ranges::reverse(unchecked);
    return unchecked;
}

class ValueDiffer {
public:
    ValueDiffer(ValueDiff& result, const ValuePairs& pairs, const Diff& diff)
        : result_(result), pairs_(pairs), before_(pairs.before), after_(pairs.after), diff_(diff),
          pairOf_(pairs.pairOf), explained_(pairOf_.size()), differs_(pairOf_.size()) {}

    void run() {
        judgeEach();
        const Graph& graph = after_.graph;
        std::vector<bool> ends(graph.size());
        for (const Terminal& output : graph.info().outputs) {
            const std::size_t index = output.tensor.index();
            result_.outputsDiffer = result_.outputsDiffer || differs_[index];
            ends[index] = differs_[index] || result_.outputs.empty();
        }
        if (const NodeId first = std::min(firstThatLasts(ends), firstThatStaysLarge())) {
            blame(first);
            return;
        }
        for (const NodeId op : graph.ops()) {
            if (const NodeId scores = graph.firstOperand(op);
                scores && (graph.is(op, OpKind::Argmax) || graph.is(op, OpKind::Multinomial))) {
                ends[scores.index()] = differs_[scores.index()];
            }
        }
        const NodeId hidden = firstThatLasts(ends);
        const NodeId op = hidden ? makerOf(graph, hidden) : hidden;
        const bool keepsOrder = graph.is(op, OpKind::Softmax) || graph.is(op, OpKind::LogSoftmax);
        result_.beforeChoice = keepsOrder ? NodeId() : op;
        result_.drownedWeight = drownedWeight();
    }

private:
    /// By node, whether it seems right only because a mask's large numbers drown the difference in its
    /// operand.
    [[nodiscard]] std::vector<bool> drownedAmong(const std::vector<bool>& differs) const {
        constexpr double drowning = 100;
        constexpr double leastForMask = 100; // The root of its mean square.
        const Graph& graph = after_.graph;
        const auto normOf = [&](NodeId tensor) {
            const Numbers& sums = graph.tensor(tensor).sketch()->sums;
            return std::sqrt(std::inner_product(sums.begin(), sums.end(), sums.begin(), 0.0));
        };
        std::vector<bool> drowned(graph.size());
        std::vector<double> hidden(graph.size()); // The norm of the tensor that differs.
        for (const NodeId id : after_.points) {
            const NodeId op = graph.tensor(id).producer;
            const bool masks = graph.is(op, OpKind::MaskedFill) || graph.is(op, OpKind::Where) ||
                               graph.is(op, OpKind::Add) || graph.is(op, OpKind::Sub);
            double& norm = hidden[id.index()];
            graph.op(op).forEachOperand([&](NodeId operand) {
                norm = std::max(norm, masks && differs[operand.index()] ? normOf(operand)
                                      : drowned[operand.index()]        ? hidden[operand.index()]
                                                                        : 0);
            });
            drowned[id.index()] =
                norm > 0 && !differs[id.index()] &&
                normOf(id) >
                    std::max(drowning * norm, leastForMask * std::sqrt(elementCount(graph.type(id).shape)));
        }
        return drowned;
    }

    void judgeEach() {
        const Graph& graph = after_.graph;
        for (const NodeId id : graph.ids()) {
            double& explained = explained_[id.index()];
            for (const Edge& edge : graph.edgesInto(id)) {
                explained = std::max(explained, explained_[edge.from.index()]);
            }
            if (const ValueDiff::Pair& pair = pairOf_[id.index()]; pair.after) {
                differs_[id.index()] =
                    pair.error > (mostGrowth * explained) + pairs_.roundingAt(pair.before, id);
                explained = differs_[id.index()] ? explained : pair.error;
            }
        }
    }

    /// The first tensor that is too far off, and from which a path to one of the `ends` leads through none
    /// that is right again. So a scale that is applied an op later, or a mask in another form, is no
    /// divergence.
    [[nodiscard]] NodeId firstThatLasts(const std::vector<bool>& ends) const {
        const Graph& graph = after_.graph;
        const std::vector<bool> drowned = drownedAmong(differs_);
        std::vector<bool> lasts(graph.size());
        NodeId first;
        for (const NodeId id : graph.ids() | std::views::reverse) {
            lasts[id.index()] =
                (differs_[id.index()] || drowned[id.index()] || !pairOf_[id.index()].after) &&
                (ends[id.index()] || std::ranges::any_of(graph.edgesFrom(id), [&](const Edge& edge) {
                     return lasts[edge.to.index()];
                 }));
            first = lasts[id.index()] && differs_[id.index()] && makerOf(graph, id) ? id : first;
        }
        return first;
    }

    /// By node, whether it follows from integers that differ. Rounding may send a token to another expert.
    [[nodiscard]] std::vector<bool> afterOtherChoices(const std::vector<Role>& roles) const {
        const Graph& graph = after_.graph;
        std::vector<bool> follows(graph.size());
        for (const NodeId id : graph.ids()) {
            const NodeId op = pairOf_[id.index()].error > 0 ? graph.tensor(id).producer : NodeId();
            follows[id.index()] =
                (op && !isFloating(graph.type(id)) && roles[graph.positionOf(op)] == Role::Main) ||
                std::ranges::any_of(graph.edgesInto(id),
                                    [&](const Edge& edge) { return follows[edge.from.index()]; });
        }
        return follows;
    }

    /// In a coarse type, what a fault does to a sum such as a norm's variance passes for rounding, and then
    /// seems to explain the fault's own errors. So this finds the first whose error stays, all the way to an
    /// output, above what was explained before it. A mask in another form has no error before it, and is left
    /// out.
    [[nodiscard]] NodeId firstThatStaysLarge() const {
        constexpr double large = 0.03;
        const Graph& graph = after_.graph;
        const std::vector<Role> roles = rolesOf(graph);
        const std::vector<bool> isRerouted = afterOtherChoices(roles);
        std::vector<double> least(graph.size(),
                                  -HUGE_VAL); // Beyond rounding, on the path where that is most.
        NodeId first;
        for (const NodeId id : graph.ids() | std::views::reverse) {
            const ValueDiff::Pair& pair = pairOf_[id.index()];
            double& own = least[id.index()];
            own = graph.isOutput(id) && pair.after ? HUGE_VAL : own;
            for (const Edge& edge : graph.edgesFrom(id)) {
                own = edge.kind == EdgeKind::Data ? std::max(own, least[edge.to.index()]) : own;
            }
            if (pair.after) {
                own = std::min(own, pair.error - std::max(large, pairs_.roundingAt(pair.before, id)));
            }
            if (const NodeId op = differs_[id.index()] ? graph.tensor(id).producer : NodeId();
                op && roles[graph.positionOf(op)] == Role::Main &&
                own > mostGrowth * explained_[id.index()] &&
                (!isRerouted[id.index()] || differingWeightOf(pair))) {
                first = id;
            }
        }
        return first;
    }

    /// One that the op which made the second of these reads.
    [[nodiscard]] NodeId differingWeightOf(const ValueDiff::Pair& pair) const {
        ValueDiff::Divergence at{before_.graph.tensor(pair.before).producer,
                                 after_.graph.tensor(pair.after).producer};
        if (at.before && at.after) {
            compareWeights(at);
        }
        return at.weight;
    }

    [[nodiscard]] NodeId drownedWeight() const {
        constexpr double coarse = 1e-3;
        const auto found = std::ranges::find_if(result_.pairs, [&](const ValueDiff::Pair& pair) {
            return differs_[pair.after.index()] && pairs_.roundingAt(pair.before, pair.after) > coarse &&
                   differingWeightOf(pair);
        });
        return found != result_.pairs.end() ? differingWeightOf(*found) : NodeId();
    }

    void blame(NodeId tensor) {
        const ValueDiff::Pair& pair = pairOf_[tensor.index()];
        ValueDiff::Divergence at{makerOf(before_.graph, pair.before), makerOf(after_.graph, tensor),
                                 pair.error, explained_[tensor.index()]};
        at.before = at.before ? at.before : readerOf(before_.graph, pair.before);
        if (!at.before) {
            return;
        }
        compareWeights(at);
        if (!at.weight) {
            // Weights of another shape may make up for an operand of another shape.
            const bool isCleared =
                at.weightsDiffer.has_value() || weightsReadBy(after_.graph, at.after).empty();
            at = (isCleared ? whereShapesPart(at) : std::nullopt).value_or(withCauseUnpaired(at));
        }
        at.readsWeights = !weightsReadBy(after_.graph, at.after).empty();
        if (!at.weight && !at.changesShape) {
            std::set<NodeId> paired;
            std::ranges::transform(result_.pairs, std::inserter(paired, paired.end()),
                                   &ValueDiff::Pair::before);
            at.unchecked = {
                uncheckedBefore(before_.graph, at.before, [&](NodeId id) { return paired.contains(id); }),
                uncheckedBefore(after_.graph, at.after,
                                [&](NodeId id) { return static_cast<bool>(pairOf_[id.index()].after); })};
        }
        result_.first = std::move(at);
    }

    /// Another padding, say, leaves nothing to compare until the shapes meet again. This goes back through
    /// ops that both passes have, to the one that was given the same shapes.
    [[nodiscard]] std::optional<ValueDiff::Divergence>
    whereShapesPart(const ValueDiff::Divergence& from) const {
        const Graph& left = before_.graph;
        const Graph& right = after_.graph;
        for (NodeId was = from.before, now = from.after; was && now && left.name(was) == right.name(now);) {
            const std::vector<NodeId> mine = distinctOperands(left, was);
            const std::vector<NodeId> yours = distinctOperands(right, now);
            const auto [a, b] = std::ranges::mismatch(mine, yours, [&](NodeId x, NodeId y) {
                return pairs_.haveOneShape(x, y) || !right.tensor(y).producer;
            });
            if (a == mine.end() || b == yours.end()) {
                ValueDiff::Divergence at{was, now, HUGE_VAL, explained_[now.index()]};
                at.changesShape = true;
                return now != from.after && !isView(right, now) ? std::optional(at) : std::nullopt;
            }
            was = left.tensor(*a).producer;
            now = right.tensor(*b).producer;
        }
        return std::nullopt;
    }

    [[nodiscard]] std::optional<ValueDiff::Pair> differingOperandOf(const ValueDiff::Divergence& at) const {
        for (const auto& [was, now] : pairs_.operandsOf(at.before, at.after)) {
            if (const double error = pairs_.errorOf(was, now).value_or(0);
                error > (mostGrowth * at.incoming) + pairs_.roundingAt(was, now) &&
                makerOf(before_.graph, was)) {
                return ValueDiff::Pair{was, now, error};
            }
        }
        return std::nullopt;
    }

    /// A `sin` in the place of a `cos` seems right if the first model has that `sin` too. So this goes back
    /// from two operands that differ, to an op that only the second has there.
    [[nodiscard]] std::optional<ValueDiff::Divergence> changedMakerOf(ValueDiff::Pair operand,
                                                                      double incoming) const {
        std::optional<ValueDiff::Divergence> at;
        for (std::optional next = operand; next && makerOf(after_.graph, next->after);
             next = differingOperandOf(*at)) {
            at = {makerOf(before_.graph, next->before), makerOf(after_.graph, next->after), next->error,
                  incoming};
        }
        return at && diff_.after.changes[at->after.index()] != Change::None ? at : std::nullopt;
    }

    /// An op that is the same in both is not at fault if only one model ran something just before it.
    [[nodiscard]] ValueDiff::Divergence withCauseUnpaired(ValueDiff::Divergence at) const {
        if (diff_.before.counterparts[at.before.index()] != at.after ||
            diff_.after.changes[at.after.index()] != Change::None) {
            return at;
        }
        if (const std::optional<ValueDiff::Pair> operand = differingOperandOf(at)) {
            const NodeId maker = makerOf(before_.graph, operand->before);
            return changedMakerOf(*operand, at.incoming)
                .value_or(ValueDiff::Divergence{maker, at.after, at.error, operand->error});
        }
        const auto ownWriter = [](const Graph& graph, const Diff::Side& side, NodeId op) {
            const auto edges = graph.edgesInto(op);
            const auto found = std::ranges::find_if(edges, [&](const Edge& edge) {
                return edge.kind == EdgeKind::Write && graph.isOp(edge.from) &&
                       side.changes[edge.from.index()] != Change::None;
            });
            return found != edges.end() ? (*found).from : op;
        };
        const NodeId was = ownWriter(before_.graph, diff_.before, at.before);
        const NodeId now = ownWriter(after_.graph, diff_.after, at.after);
        return was == at.before && now == at.after ? at
                                                   : ValueDiff::Divergence{was, now, at.error, at.incoming};
    }

    void compareWeights(ValueDiff::Divergence& at) const {
        const std::vector<NodeId> was = weightsReadBy(before_.graph, at.before);
        const std::vector<NodeId> now = weightsReadBy(after_.graph, at.after);
        // Another op may keep the same weights another way round.
        const bool isSameOp = before_.graph.meaning(at.before).name == after_.graph.meaning(at.after).name;
        std::size_t same = 0;
        for (std::size_t i = 0; i < now.size() && was.size() == now.size() && isSameOp && !at.weight; ++i) {
            if (const std::optional<double> error = pairs_.errorOf(was[i], now[i])) {
                at.weight = *error > pairs_.roundingAt(was[i], now[i]) / mostGrowth ? now[i] : NodeId();
                same += at.weight ? 0 : 1;
            }
        }
        if (at.weight || (same > 0 && same == now.size())) {
            at.weightsDiffer = static_cast<bool>(at.weight);
        }
    }

    ValueDiff& result_;
    const ValuePairs& pairs_;
    const SketchedPass& before_;
    const SketchedPass& after_;
    const Diff& diff_;
    const std::vector<ValueDiff::Pair>& pairOf_;
    // By node of `after`.
    std::vector<double> explained_; ///< The largest error so far that rounding accounts for.
    std::vector<bool> differs_;
};

} // namespace

bool hasSketches(const Graph& graph) {
    return std::ranges::any_of(
        graph.ids(), [&](NodeId id) { return graph.isTensor(id) && graph.tensor(id).sketch() != nullptr; });
}

ValueDiff::ValueDiff(const Graph& before, const Graph& after, const Diff& diff) {
    const ValuePairs all(before, after, diff);
    std::ranges::copy_if(all.pairOf, std::back_inserter(pairs),
                         [](const Pair& pair) { return static_cast<bool>(pair.after); });
    outputs = all.outputs;
    unpairedOutputs = std::max(before.info().outputs.size(), after.info().outputs.size()) - outputs.size();
    inputsDiffer = std::ranges::any_of(after.info().inputs, [&](const Terminal& input) {
        return after.tensor(input.tensor).sketch() != nullptr &&
               std::ranges::none_of(before.info().inputs, [&](const Terminal& other) {
                   return all.errorOf(other.tensor, input.tensor).value_or(HUGE_VAL) <=
                          all.roundingAt(other.tensor, input.tensor);
               });
    });
    ValueDiffer(*this, all, diff).run();
}

} // namespace fusescope
