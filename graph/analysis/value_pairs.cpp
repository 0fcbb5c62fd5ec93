#include "graph/analysis/value_pairs.h"

#include "graph/analysis/aliases.h"
#include "graph/analysis/alignment.h"
#include "graph/analysis/constants.h"
#include "graph/analysis/cost.h"
#include "graph/analysis/findings.h"

#include <algorithm>
#include <cmath>
#include <set>

namespace fusescope {
namespace {

/// Two tensors that are this close are the same, whatever made them.
constexpr double evidentlySame = 0.1;
constexpr int perfectPair = 14;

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

} // namespace

SketchedPass::SketchedPass(const Graph& read)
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

void SketchedPass::followRounding(const std::vector<bool>& exact) {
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

ValuePairs::ValuePairs(const Graph& first, const Graph& second, const Diff& diff)
    : before(first), after(second), pairOf(second.size()), diff_(diff) {
    const Fit fit = [&](std::size_t a, std::size_t b) { return fitOf(before.points[a], after.points[b]); };
    for (const auto& [a, b] : align(before.points.size(), after.points.size(), fit, perfectPair)) {
        pairUp(before.points[a], after.points[b]);
    }
    pairWhatWasReordered();
    for (const auto& [a, b] : outputPairs(first, second)) {
        if (a && b && haveOneShape(a, b) && pairUp(a, b)) {
            outputs.push_back(pairOf[b.index()]);
        }
    }
    pairOperands();
    tightenRounding();
}

std::optional<double> ValuePairs::errorOf(NodeId a, NodeId b, std::size_t sums) const {
    const Graph& left = before.graph;
    const Graph& right = after.graph;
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

bool ValuePairs::endSameLayer(NodeId a, NodeId b) const {
    return std::ranges::any_of(before.handedOnBy[a.index()], [&](NodeId one) {
        return std::ranges::any_of(after.handedOnBy[b.index()], [&](NodeId other) {
            return diff_.before.counterparts[one.index()] == other ||
                   (before.graph.name(one) == after.graph.name(other) &&
                    before.graph.layer(one).call == after.graph.layer(other).call);
        });
    });
}

/// Values that agree count for most. Without them, it takes the same op, unless that is a mere view, or the
/// same layer, and the same shape.
int ValuePairs::fitOf(NodeId a, NodeId b) const {
    const std::optional<double> error = errorOf(a, b, 16);
    if (!error) {
        return 0;
    }
    const NodeId was = before.graph.tensor(a).producer;
    const NodeId now = after.graph.tensor(b).producer;
    const bool isSameOp = before.graph.meaning(was).name == after.graph.meaning(now).name;
    const bool isCounterpart = diff_.before.counterparts[was.index()] == now;
    const int byForm = haveOneShape(a, b)
                           ? (isSameOp && (isCounterpart || !isView(after.graph, now)) ? 2 : 0) +
                                 (isCounterpart || endSameLayer(a, b) ? 3 : 0)
                           : 0;
    return byForm + (*error <= roundingAt(a, b) ? 9 : *error < evidentlySame ? 5 : 0);
}

bool ValuePairs::pairUp(NodeId a, NodeId b) {
    const std::optional<double> error = errorOf(a, b);
    pairOf[b.index()] = error ? Pair{a, b, *error} : pairOf[b.index()];
    return error.has_value();
}

/// Ops that run in another order, such as those for keys and queries, have their twins nearby.
void ValuePairs::pairWhatWasReordered() {
    constexpr std::size_t reach = 64;
    const std::vector<NodeId>& points = before.points;
    std::size_t near = 0;
    for (const NodeId b : after.points) {
        const Pair pair = pairOf[b.index()];
        near = pair.before
                   ? static_cast<std::size_t>(std::ranges::lower_bound(points, pair.before) - points.begin())
                   : near;
        if (pair.before && (pair.error <= roundingAt(pair.before, b) || endSameLayer(pair.before, b))) {
            continue;
        }
        for (const NodeId a :
             points | std::views::drop(near - std::min(near, reach)) | std::views::take(2 * reach)) {
            // What an op was given is no twin of its result, however little it changed.
            const bool isSameOp = before.graph.meaning(before.graph.tensor(a).producer).name ==
                                  after.graph.meaning(after.graph.tensor(b).producer).name;
            if (isSameOp && errorOf(a, b).value_or(HUGE_VAL) <= roundingAt(a, b)) {
                pairUp(a, b);
                break;
            }
        }
    }
}

std::vector<std::pair<NodeId, NodeId>> ValuePairs::operandsOf(NodeId was, NodeId now) const {
    std::vector<std::pair<NodeId, NodeId>> both;
    if (was && now && before.graph.name(was) == after.graph.name(now)) {
        const std::vector<NodeId> left = distinctOperands(before.graph, was);
        const std::vector<NodeId> right = distinctOperands(after.graph, now);
        for (std::size_t i = 0; i < right.size() && left.size() == right.size(); ++i) {
            if (haveOneShape(left[i], right[i]) && after.graph.tensor(right[i]).producer &&
                !after.isGathering[right[i].index()]) {
                both.emplace_back(left[i], right[i]);
            }
        }
    }
    return both;
}

/// Where one model has a GELU for the other's ReLU, their results are twins because of what reads them.
void ValuePairs::pairOperands() {
    for (const NodeId b : after.points | std::views::reverse) {
        const NodeId a = pairOf[b.index()].before;
        for (const auto& [was, now] :
             operandsOf(a ? before.graph.tensor(a).producer : a, after.graph.tensor(b).producer)) {
            if (!pairOf[now.index()].after) {
                pairUp(was, now);
            }
        }
    }
}

/// A pair is exact only if all before it are, since a mask's large numbers can hide an error altogether.
void ValuePairs::tightenRounding() {
    const Graph& graph = after.graph;
    std::vector<bool> hasError(graph.size());
    std::vector<bool> exactBefore(before.graph.size());
    std::vector<bool> exactAfter(graph.size());
    for (const NodeId id : graph.ids()) {
        const Pair& pair = pairOf[id.index()];
        hasError[id.index()] =
            pair.error > 0 || std::ranges::any_of(graph.edgesInto(id), [&](const Edge& edge) {
                return hasError[edge.from.index()];
            });
        if (pair.after && !hasError[id.index()]) {
            exactBefore[pair.before.index()] = exactAfter[id.index()] = true;
        }
    }
    before.followRounding(exactBefore);
    after.followRounding(exactAfter);
}

} // namespace fusescope
