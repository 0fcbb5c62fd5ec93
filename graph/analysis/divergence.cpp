#include "graph/analysis/divergence.h"

#include "graph/analysis/aliases.h"
#include "graph/analysis/alignment.h"
#include "graph/analysis/constants.h"
#include "graph/analysis/cost.h"
#include "graph/analysis/findings.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

namespace fusescope {
namespace {

/// How much one op may magnify the error that it is given.
constexpr double mostGrowth = 8;
/// Two tensors that are this close are the same, whatever made them.
constexpr double evidentlySame = 0.1;

/// Nothing unless both have sketches, and as many entries. Fewer `sums` give a rougher answer sooner.
std::optional<double> errorBetween(const Graph& left, NodeId a, const Graph& right, NodeId b,
                                   std::size_t sums = ValueSketch::size) {
    const ValueSketch* one = left.tensor(a).sketch();
    const ValueSketch* other = right.tensor(b).sketch();
    if (one == nullptr || other == nullptr || one->sums.size() != other->sums.size() ||
        elementCount(left.type(a).shape) != elementCount(right.type(b).shape)) {
        return std::nullopt;
    }
    double apart = 0;
    std::array<double, 2> norms{};
    for (std::size_t i = 0; i < std::min(sums, one->sums.size()); ++i) {
        apart += (one->sums[i] - other->sums[i]) * (one->sums[i] - other->sums[i]);
        norms = {norms[0] + (one->sums[i] * one->sums[i]), norms[1] + (other->sums[i] * other->sums[i])};
    }
    const double error = apart > 0 ? std::sqrt(apart / std::max(norms[0], norms[1])) : 0;
    const bool hasHashes = std::min(one->nonFinite, other->nonFinite) > UINT32_MAX;
    return ((one->nonFinite ^ other->nonFinite) & (hasHashes ? UINT64_MAX : UINT32_MAX)) != 0 ||
                   std::isnan(error)
               ? HUGE_VAL
               : error;
}

/// The error that one op's rounding may add to a result of this type. Sums of many terms take most of it.
double roundingOf(const TensorType& type) {
    return type.dtype == "bfloat16"                                          ? 3e-2
           : type.dtype == "float16"                                         ? 4e-3
           : type.dtype.starts_with("float8") || type.dtype.starts_with('q') ? 8e-2
           : type.dtype == "float64"                                         ? 1e-12
           : isFloating(type)                                                ? 4e-6
                                                                             : 0;
}

/// By node, whether it is on a weight's way to its stand-in. Weights are compared where they are used.
std::vector<bool> gatheringIn(const Graph& graph) {
    std::set<StorageId> storages;
    for (const NodeId id : graph.ids()) {
        if (graph.isTensor(id) && graph.tensor(id).standsIn && graph.tensor(id).storage) {
            storages.insert(graph.tensor(id).storage);
        }
    }
    std::vector<bool> gathers(graph.size());
    if (storages.empty()) {
        return gathers;
    }
    const auto isStandIn = [&](NodeId tensor) { return storages.contains(graph.tensor(tensor).storage); };
    const Constants constants(graph, Aliases(graph));
    for (const NodeId id : graph.ids() | std::views::reverse) {
        bool leadsThere = gathers[id.index()] || (graph.isTensor(id) && isStandIn(id));
        if (graph.isOp(id) && writes(graph, id)) {
            graph.op(id).forEachOperand(
                [&](NodeId operand) { leadsThere = leadsThere || isStandIn(operand); });
        }
        gathers[id.index()] = leadsThere && !constants.dependsOnInput(id);
        for (const Edge& edge : gathers[id.index()] ? graph.edgesInto(id) : Edges()) {
            gathers[edge.from.index()] = gathers[edge.from.index()] || edge.kind != EdgeKind::Order;
        }
    }
    return gathers;
}

/// One of the two passes.
struct Run {
    explicit Run(const Graph& read)
        : graph(read), isGathering(gatheringIn(read)), rounding(read.size()), handedOnBy(read.size()) {
        followRounding(std::vector<bool>(graph.size()));
        for (const NodeId id : graph.ids()) {
            if (graph.isTensor(id) && graph.tensor(id).producer && graph.tensor(id).sketch() != nullptr &&
                !isGathering[id.index()]) {
                points.push_back(id);
            }
        }
        const MainResults results(graph);
        for (const NodeId id : graph.ids()) {
            if (graph.isLayer(id) && results[id]) {
                handedOnBy[results[id].index()].push_back(id);
            }
        }
    }

    /// What comes before an `exact` tensor has left no error in it, however coarse its type was.
    void followRounding(const std::vector<bool>& exact) {
        for (const NodeId id : graph.ids()) {
            const bool quantizes = graph.isOp(id) && (graph.meaning(id).category == Category::Quantize ||
                                                      graph.is(id, OpKind::QuantizedLinearDynamic));
            double& own = rounding[id.index()];
            own = graph.isTensor(id) ? roundingOf(graph.type(id))
                  : quantizes        ? roundingOf({.dtype = "qint8"})
                                     : 0;
            for (const Edge& edge : exact[id.index()] ? Edges() : graph.edgesInto(id)) {
                own = std::max(own, rounding[edge.from.index()]);
            }
        }
    }

    /// The parameters and buffers that an op reads, directly or through views.
    [[nodiscard]] std::vector<NodeId> weightsOf(NodeId op) const {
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

    const Graph& graph;
    std::vector<bool> isGathering;
    std::vector<NodeId> points;                  ///< The results that have sketches.
    std::vector<double> rounding;                ///< By node, that of the coarsest type that it follows from.
    std::vector<std::vector<NodeId>> handedOnBy; ///< By tensor, the layers whose result it is.
};

class ValueDiffer {
public:
    ValueDiffer(ValueDiff& result, const Graph& before, const Graph& after, const Diff& diff)
        : result_(result), before_(before), after_(after), diff_(diff), pairOf_(after.size()) {}

    void run() {
        const Fit fit = [&](std::size_t a, std::size_t b) {
            return fitOf(before_.points[a], after_.points[b]);
        };
        for (const auto& [a, b] : align(before_.points.size(), after_.points.size(), fit, perfectPair)) {
            pairUp(before_.points[a], after_.points[b]);
        }
        pairWhatWasReordered();
        pairTerminals();
        pairOperands();
        std::ranges::copy_if(pairOf_, std::back_inserter(result_.pairs),
                             [](const ValueDiff::Pair& pair) { return static_cast<bool>(pair.after); });
        tightenRounding();
        findFirst();
    }

private:
    static constexpr int perfectPair = 14;

    [[nodiscard]] std::optional<double> errorOf(NodeId a, NodeId b,
                                                std::size_t sums = ValueSketch::size) const {
        return errorBetween(before_.graph, a, after_.graph, b, sums);
    }

    [[nodiscard]] bool endSameLayer(NodeId a, NodeId b) const {
        return std::ranges::any_of(before_.handedOnBy[a.index()], [&](NodeId one) {
            return std::ranges::any_of(after_.handedOnBy[b.index()], [&](NodeId other) {
                return diff_.before.counterparts[one.index()] == other ||
                       (before_.graph.name(one) == after_.graph.name(other) &&
                        before_.graph.layer(one).call == after_.graph.layer(other).call);
            });
        });
    }

    /// Values that agree count for most. Without them, it takes the same op or the same layer, and the same
    /// shape.
    [[nodiscard]] int fitOf(NodeId a, NodeId b) const {
        const std::optional<double> error = errorOf(a, b, 16);
        if (!error) {
            return 0;
        }
        const NodeId was = before_.graph.tensor(a).producer;
        const NodeId now = after_.graph.tensor(b).producer;
        const bool isSameOp = before_.graph.meaning(was).name == after_.graph.meaning(now).name;
        const bool isCounterpart = diff_.before.counterparts[was.index()] == now;
        const int byForm =
            haveOneShape(a, b) ? (isSameOp ? 2 : 0) + (isCounterpart || endSameLayer(a, b) ? 3 : 0) : 0;
        return byForm + (*error <= roundingAt(a, b) ? 9 : *error < evidentlySame ? 5 : 0);
    }

    [[nodiscard]] double roundingAt(NodeId a, NodeId b) const {
        return std::max(before_.rounding[a.index()], after_.rounding[b.index()]);
    }

    bool pairUp(NodeId a, NodeId b) {
        const std::optional<double> error = errorOf(a, b);
        pairOf_[b.index()] = error ? ValueDiff::Pair{a, b, *error} : pairOf_[b.index()];
        return error.has_value();
    }

    /// Ops that run in another order, such as those for keys and queries, have their twins nearby.
    void pairWhatWasReordered() {
        constexpr std::size_t reach = 64;
        const std::vector<NodeId>& points = before_.points;
        std::size_t near = 0;
        for (const NodeId b : after_.points) {
            const ValueDiff::Pair pair = pairOf_[b.index()];
            near =
                pair.before
                    ? static_cast<std::size_t>(std::ranges::lower_bound(points, pair.before) - points.begin())
                    : near;
            if (pair.before && (pair.error <= roundingAt(pair.before, b) || endSameLayer(pair.before, b))) {
                continue;
            }
            for (const NodeId a :
                 points | std::views::drop(near - std::min(near, reach)) | std::views::take(2 * reach)) {
                // What an op was given is no twin of its result, however little it changed.
                const bool isSameOp = before_.graph.meaning(before_.graph.tensor(a).producer).name ==
                                      after_.graph.meaning(after_.graph.tensor(b).producer).name;
                if (isSameOp && errorOf(a, b).value_or(HUGE_VAL) <= roundingAt(a, b)) {
                    pairUp(a, b);
                    break;
                }
            }
        }
    }

    [[nodiscard]] bool haveOneShape(NodeId a, NodeId b) const {
        return before_.graph.type(a).shape == after_.graph.type(b).shape;
    }

    /// What two calls of the same operator are given in the same places.
    [[nodiscard]] std::vector<std::pair<NodeId, NodeId>> operandsOf(NodeId was, NodeId now) const {
        std::vector<std::pair<NodeId, NodeId>> both;
        if (was && now && before_.graph.name(was) == after_.graph.name(now)) {
            const std::vector<NodeId> left = distinctOperands(before_.graph, was);
            const std::vector<NodeId> right = distinctOperands(after_.graph, now);
            for (std::size_t i = 0; i < right.size() && left.size() == right.size(); ++i) {
                if (haveOneShape(left[i], right[i]) && after_.graph.tensor(right[i]).producer &&
                    !after_.isGathering[right[i].index()]) {
                    both.emplace_back(left[i], right[i]);
                }
            }
        }
        return both;
    }

    /// Where one model has a GELU for the other's ReLU, their results are twins because of what reads them.
    void pairOperands() {
        for (const NodeId b : after_.points | std::views::reverse) {
            const NodeId a = pairOf_[b.index()].before;
            for (const auto& [was, now] :
                 operandsOf(a ? before_.graph.tensor(a).producer : a, after_.graph.tensor(b).producer)) {
                if (!pairOf_[now.index()].after) {
                    pairUp(was, now);
                }
            }
        }
    }

    void pairTerminals() {
        const PassInfo& was = before_.graph.info();
        const PassInfo& now = after_.graph.info();
        for (const auto& [a, b] : outputPairs(before_.graph, after_.graph)) {
            if (a && b && haveOneShape(a, b) && pairUp(a, b)) {
                result_.outputs.push_back(pairOf_[b.index()]);
            }
        }
        result_.unpairedOutputs = std::max(was.outputs.size(), now.outputs.size()) - result_.outputs.size();
        for (const Terminal& input : now.inputs) {
            result_.inputsDiffer =
                result_.inputsDiffer || (after_.graph.tensor(input.tensor).sketch() != nullptr &&
                                         std::ranges::none_of(was.inputs, [&](const Terminal& other) {
                                             return errorOf(other.tensor, input.tensor).value_or(HUGE_VAL) <=
                                                    roundingAt(other.tensor, input.tensor);
                                         }));
        }
    }

    /// A pair is exact only if all before it are, since a mask's large numbers can hide an error altogether.
    void tightenRounding() {
        const Graph& graph = after_.graph;
        std::vector<bool> hasError(graph.size());
        std::vector<bool> exactBefore(before_.graph.size());
        std::vector<bool> exactAfter(graph.size());
        for (const NodeId id : graph.ids()) {
            const ValueDiff::Pair& pair = pairOf_[id.index()];
            hasError[id.index()] =
                pair.error > 0 || std::ranges::any_of(graph.edgesInto(id), [&](const Edge& edge) {
                    return hasError[edge.from.index()];
                });
            if (pair.after && !hasError[id.index()]) {
                exactBefore[pair.before.index()] = exactAfter[id.index()] = true;
            }
        }
        before_.followRounding(exactBefore);
        after_.followRounding(exactAfter);
    }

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

    /// The first tensor that is too far off, and from which no path to an output leads through one that is
    /// right again. So a scale that is applied an op later, or a mask in another form, is no divergence.
    void findFirst() {
        const Graph& graph = after_.graph;
        std::vector<double> explained(graph.size());
        std::vector<bool> differs(graph.size());
        for (const NodeId id : graph.ids()) {
            for (const Edge& edge : graph.edgesInto(id)) {
                explained[id.index()] = std::max(explained[id.index()], explained[edge.from.index()]);
            }
            if (const ValueDiff::Pair& pair = pairOf_[id.index()]; pair.after) {
                differs[id.index()] =
                    pair.error > (mostGrowth * explained[id.index()]) + roundingAt(pair.before, id);
                explained[id.index()] = differs[id.index()] ? explained[id.index()] : pair.error;
            }
        }
        const std::vector<bool> drowned = drownedAmong(differs);
        std::vector<bool> lasts(graph.size());
        NodeId first;
        for (const NodeId id : graph.ids() | std::views::reverse) {
            result_.outputsDiffer = result_.outputsDiffer || (graph.isOutput(id) && differs[id.index()]);
            lasts[id.index()] = (differs[id.index()] || drowned[id.index()] || !pairOf_[id.index()].after) &&
                                ((graph.isOutput(id) && (differs[id.index()] || result_.outputs.empty())) ||
                                 std::ranges::any_of(graph.edgesFrom(id), [&](const Edge& edge) {
                                     return lasts[edge.to.index()];
                                 }));
            first = lasts[id.index()] && differs[id.index()] && makerOf(graph, id) ? id : first;
        }
        if (first) {
            const ValueDiff::Pair& pair = pairOf_[first.index()];
            ValueDiff::Divergence at{makerOf(before_.graph, pair.before), makerOf(graph, first), pair.error,
                                     explained[first.index()]};
            at.before = at.before ? at.before : readerOf(before_.graph, pair.before);
            if (at.before) {
                compareWeights(at);
                result_.first = at.weight ? at : withCauseUnpaired(at);
            }
        }
    }

    [[nodiscard]] std::optional<ValueDiff::Pair> differingOperandOf(const ValueDiff::Divergence& at) const {
        for (const auto& [was, now] : operandsOf(at.before, at.after)) {
            if (const double error = errorOf(was, now).value_or(0);
                error > (mostGrowth * at.incoming) + roundingAt(was, now) && makerOf(before_.graph, was)) {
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
        const std::vector<NodeId> was = before_.weightsOf(at.before);
        const std::vector<NodeId> now = after_.weightsOf(at.after);
        // Another op may keep the same weights another way round.
        const bool isSameOp = before_.graph.meaning(at.before).name == after_.graph.meaning(at.after).name;
        std::size_t same = 0;
        for (std::size_t i = 0; i < now.size() && was.size() == now.size() && isSameOp && !at.weight; ++i) {
            if (const std::optional<double> error = errorOf(was[i], now[i])) {
                at.weight = *error > roundingAt(was[i], now[i]) / mostGrowth ? now[i] : NodeId();
                same += at.weight ? 0 : 1;
            }
        }
        if (at.weight || (same > 0 && same == now.size())) {
            at.weightsDiffer = static_cast<bool>(at.weight);
        }
    }

    ValueDiff& result_;
    Run before_;
    Run after_;
    const Diff& diff_;
    std::vector<ValueDiff::Pair> pairOf_; ///< By tensor of `after`.
};

} // namespace

bool hasSketches(const Graph& graph) {
    return std::ranges::any_of(
        graph.ids(), [&](NodeId id) { return graph.isTensor(id) && graph.tensor(id).sketch() != nullptr; });
}

ValueDiff::ValueDiff(const Graph& before, const Graph& after, const Diff& diff) {
    ValueDiffer(*this, before, after, diff).run();
}

} // namespace fusescope
