#include "graph/analysis/cost.h"

#include "graph/analysis/aliases.h"
#include "graph/analysis/flops.h"
#include "graph/analysis/parameters.h"
#include "graph/analysis/traffic.h"
#include "graph/core/fsr_format.h"

#include <algorithm>
#include <charconv>
#include <unordered_set>
#include <utility>

namespace fusescope {
namespace {

/// Dtypes end in their width in bits, or have it before a suffix: "bfloat16", "float8_e4m3fn". Only the
/// quantized ones share a byte: an entry of "uint4" or "float4_e2m1fn_x2" is a whole one.
double bytesPerElement(std::string_view dtype) {
    const auto* digits = std::ranges::find_if(dtype, [](char c) { return c >= '0' && c <= '9'; });
    int bits = 8;
    std::from_chars(digits, std::to_address(dtype.end()), bits);
    return (dtype.starts_with("quint") ? bits : std::max(bits, 8)) / 8.0;
}

bool computes(Category category) {
    return category == Category::Elementwise || category == Category::Activation ||
           category == Category::Normalisation || category == Category::Pooling ||
           category == Category::Reduction || category == Category::Quantize;
}

/// Those of its largest result or argument. A list, as `_foreach_add` takes, counts with all its tensors.
double entriesThrough(const Graph& graph, NodeId op) {
    double most = 0;
    for (const NodeId result : graph.results(op)) {
        most = std::max(most, entriesOf(graph.type(result)));
    }
    for (const Value& argument : graph.op(op).arguments) {
        double entries = 0;
        argument.forEachTensor([&](NodeId operand) { entries += entriesOf(graph.type(operand)); });
        most = std::max(most, entries);
    }
    return most;
}

} // namespace

double elementCount(const Shape& shape) {
    double count = 1;
    for (const std::int64_t size : shape) {
        count *= static_cast<double>(std::max<std::int64_t>(size, 0));
    }
    return count;
}

double entriesOf(const TensorType& type) {
    return type.stored ? static_cast<double>(type.stored->entries) : elementCount(type.shape);
}

double byteCount(const TensorType& type) {
    return type.stored ? static_cast<double>(type.stored->bytes)
                       : elementCount(type.shape) * bytesPerElement(type.dtype);
}

double distinctBytes(const TensorType& type) {
    double bytes = byteCount(type);
    for (std::size_t axis = 0; axis < std::min(type.shape.size(), type.strides.size()); ++axis) {
        bytes /= type.strides[axis] == 0 && type.shape[axis] > 0 ? static_cast<double>(type.shape[axis]) : 1;
    }
    return bytes;
}

bool runsOnMeta(const Graph& graph) {
    const std::vector<Terminal>& ends =
        graph.info().outputs.empty() ? graph.info().inputs : graph.info().outputs;
    return ends.empty() || std::ranges::any_of(ends, [&](const Terminal& end) {
               const auto& lifetimes = graph.info().lifetimes;
               const std::size_t storage = graph.tensor(end.tensor).storage.index();
               // A FakeTensor names a real device, and has a meta storage.
               return graph.type(end.tensor).isMeta() || (lifetimes && storage < lifetimes->storages.size() &&
                                                          lifetimes->storages[storage].isMeta);
           });
}

bool runsInEveryPass(const Graph& graph, NodeId op) {
    return !graph.op(op).folded && !(graph.op(op).helper && isView(graph, op));
}

std::size_t runningOpCount(const Graph& graph) {
    return static_cast<std::size_t>(
        std::ranges::count_if(graph.ops(), [&](NodeId op) { return runsInEveryPass(graph, op); }));
}

void Cost::add(const Cost& other) {
    flops += other.flops;
    pointwise += other.pointwise;
    bytes += other.bytes;
    time += other.time;
    unfusedTime += other.unfusedTime;
    backwardFlops += other.backwardFlops;
    backwardTime += other.backwardTime;
    ops += other.ops;
    unknown += other.unknown;
}

void Cost::addParameter(const Graph& graph, NodeId parameter) {
    const double entries = elementCount(graph.type(parameter).shape);
    parameters += entries;
    frozen += graph.tensor(parameter).requiresGrad ? 0 : entries;
}

Cost costOf(const Graph& graph, NodeId op) {
    if (graph.op(op).folded) {
        return {};
    }
    Cost cost{.time = static_cast<double>(graph.op(op).time.duration),
              .ops = runsInEveryPass(graph, op) ? 1U : 0U};
    cost.unfusedTime = graph.op(op).fusion && !graph.op(op).fusion->isTimed ? cost.time : 0;
    const bool isBackward = graph.op(op).phase == Phase::Backward || graph.op(op).phase == Phase::Recompute;
    cost.backwardTime = isBackward ? cost.time : 0;
    if (isIdle(graph, op)) {
        return cost;
    }
    const std::optional<double> flops = flopsOf(graph, op);
    cost.flops = flops.value_or(0);
    cost.backwardFlops = isBackward ? cost.flops : 0;
    cost.unknown = flops ? 0 : 1;
    cost.bytes = trafficOf(graph, op);
    cost.pointwise = computes(graph.meaning(op).category) ? entriesThrough(graph, op) : 0;
    return cost;
}

Costs::Costs(const Graph& graph) : graph_(&graph), layers_(graph) {
    for (const NodeId id : graph.ids() | std::views::reverse) {
        const NodeId parent = graph.parent(id);
        if (graph.isOp(id)) {
            const Cost own = costOf(graph, id);
            total.add(own);
            if (parent) {
                layers_[parent].add(own);
            }
            if (own.unknown > 0) {
                ++unknownOps[graph.name(id)];
            }
        } else if (graph.isLayer(id) && parent) {
            layers_[parent].add(layers_[id]);
        }
    }
    const Parameters parameters(graph);
    std::ranges::for_each(parameters.all(), [&](NodeId parameter) { total.addParameter(graph, parameter); });
    ByLayer<NodeId> counted(graph);
    parameters.forEachRead([&](NodeId parameter, NodeId op) {
        reads_.emplace_back(op, parameter);
        for (NodeId id = graph.parent(op); id && std::exchange(counted[id], parameter) != parameter;
             id = graph.parent(id)) {
            layers_[id].addParameter(graph, parameter);
        }
    });
    std::ranges::sort(reads_);
    reads_.erase(std::ranges::unique(reads_).begin(), reads_.end());
    unreadParameters = unreadParametersOf(graph);
}

double unreadParametersOf(const Graph& graph) {
    double count = 0;
    const std::string unread = graph.fact(fsr::unreadFact);
    std::from_chars(unread.data(), std::to_address(unread.end()), count);
    return count;
}

std::map<Phase, Cost> costsByPhase(const Graph& graph, const Costs& costs) {
    std::map<Phase, Cost> all;
    std::ranges::for_each(graph.ops(), [&](NodeId op) { all[graph.op(op).phase].add(costs[op]); });
    return all;
}

Cost Costs::of(std::span<const NodeId> nodes) const {
    Cost sum;
    std::unordered_set<NodeId> counted;
    for (const NodeId id : nodes) {
        sum.add((*this)[id]);
        const std::span<const NodeId> ops = graph_->ops(graph_->rangeOf(id));
        for (auto read = ops.empty() ? reads_.end()
                                     : std::ranges::lower_bound(reads_, ops.front(), {},
                                                                &std::pair<NodeId, NodeId>::first);
             read != reads_.end() && read->first <= ops.back(); ++read) {
            if ((read->first == id || commonLayer(*graph_, read->first, id) == id) &&
                counted.insert(read->second).second) {
                sum.addParameter(*graph_, read->second);
            }
        }
    }
    return sum;
}

Cost Costs::operator[](NodeId id) const {
    if (!graph_->isOp(id)) {
        return graph_->isLayer(id) ? layers_[id] : Cost();
    }
    Cost cost = costOf(*graph_, id);
    for (const auto& [op, parameter] :
         std::ranges::equal_range(reads_, id, {}, &std::pair<NodeId, NodeId>::first)) {
        cost.addParameter(*graph_, parameter);
    }
    return cost;
}

} // namespace fusescope
