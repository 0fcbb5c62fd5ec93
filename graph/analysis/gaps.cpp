#include "graph/analysis/gaps.h"

#include "graph/analysis/aliases.h"
#include "graph/analysis/cost.h"
#include "graph/analysis/training.h"
#include "graph/core/node_text.h"
#include "graph/core/text.h"

#include <algorithm>
#include <fmt/format.h>

namespace fusescope {
namespace {

/// Whether an op reads memory that `empty` allocated and no recorded op has written.
bool readsUnfilledMemory(const Graph& graph, NodeId op, const std::vector<bool>& unfilled) {
    bool found = false;
    const OpMeaning& meaning = graph.meaning(op);
    const bool ignoresFirst =
        meaning.category == Category::MatrixProduct && graph.argument(op, "beta").number() == 0.0;
    const bool readsTarget = meaning.inPlace && meaning.has(Trait::Pointwise) &&
                             meaning.quirk != Quirk::Fills && meaning.kind != OpKind::MaskedFill;
    for (const Value& argument : graph.op(op).arguments | std::views::drop(ignoresFirst ? 1 : 0)) {
        argument.forEachTensor([&](NodeId tensor) {
            found = found || (unfilled[tensor.index()] && (readsTarget || !argument.written) &&
                              readsValuesOf(graph, op, tensor));
        });
    }
    return found && meaning.quirk != Quirk::Restride &&
           std::ranges::count(graph.edgesInto(op), EdgeKind::Write, &Edge::kind) == 0;
}

bool lacksSize(const TensorType& type) {
    return !type.stored && type.layout != "strided" && type.layout != "mkldnn" && !type.isMeta();
}

/// The allocation behind the first such read, or behind an output that nothing filled.
NodeId firstUnfilledAllocation(const Graph& graph) {
    std::vector<bool> unfilled(graph.size());
    const auto allocationOf = [&](NodeId tensor) {
        while (isView(graph, graph.tensor(tensor).producer)) {
            tensor = graph.firstOperand(graph.tensor(tensor).producer);
        }
        return graph.tensor(tensor).producer;
    };
    for (const NodeId op : graph.ops()) {
        if (graph.op(op).phase != Phase::Forward) {
            continue;
        }
        const bool views = isView(graph, op);
        if (!views && readsUnfilledMemory(graph, op, unfilled)) {
            NodeId allocation;
            graph.op(op).forEachOperand([&](NodeId tensor) {
                allocation = unfilled[tensor.index()] ? allocationOf(tensor) : allocation;
            });
            return allocation;
        }
        const bool passesOn =
            views ? unfilled[graph.firstOperand(op).index()] : graph.meaning(op).has(Trait::Allocates);
        for (const NodeId result : graph.results(op)) {
            unfilled[result.index()] = passesOn && elementCount(graph.type(result).shape) > 0;
            if (unfilled[result.index()] && graph.isOutput(result)) {
                return allocationOf(result);
            }
        }
    }
    return {};
}

/// By node, whether it is an output, or an op of the forward pass that follows from one, as a loss does.
std::vector<bool> outputsAndAfter(const Graph& graph) {
    std::vector<bool> follows(graph.size());
    for (const NodeId id : graph.ids()) {
        follows[id.index()] =
            graph.isOutput(id) || ((!graph.isOp(id) || graph.op(id).phase == Phase::Forward) &&
                                   std::ranges::any_of(graph.edgesInto(id), [&](const Edge& edge) {
                                       return edge.kind == EdgeKind::Data && follows[edge.from.index()];
                                   }));
    }
    return follows;
}

/// The inputs that some op reads, but that have no path to an output, nor to an op that compares them with
/// one. A watched loop meets more inputs as it goes on. Those count only if they reach the model.
std::vector<std::string> strandedInputs(const Graph& graph) {
    if (graph.ops().empty()) {
        return {};
    }
    std::vector<bool> leadsOut = outputsAndAfter(graph);
    std::vector<bool> leadsIn(graph.size());
    for (const NodeId id : graph.ids() | std::views::reverse) {
        leadsOut[id.index()] =
            leadsOut[id.index()] || std::ranges::any_of(graph.edgesFrom(id), [&](const Edge& edge) {
                return edge.kind != EdgeKind::Order && leadsOut[edge.to.index()];
            });
        leadsIn[id.index()] =
            (graph.isOp(id) && graph.parent(id) && graph.op(id).phase == Phase::Forward) ||
            (!leadsOut[id.index()] && std::ranges::any_of(graph.edgesFrom(id), [&](const Edge& edge) {
                return edge.kind != EdgeKind::Order && leadsIn[edge.to.index()];
            }));
    }
    std::vector<std::string> names;
    for (const Terminal& input : graph.info().inputs) {
        if (!leadsOut[input.tensor.index()] && !graph.edgesFrom(input.tensor).empty() &&
            ((input.tensor < graph.ops().front() && !graph.isTrainingStep()) ||
             leadsIn[input.tensor.index()])) {
            names.push_back(input.name);
        }
    }
    return names;
}

bool hasOpaqueMemory(const Graph& graph) {
    return std::ranges::any_of(graph.ids(), [&](NodeId id) {
        if (graph.isOp(id)) {
            const std::vector<std::string>& names = graph.schema(id).arguments;
            return !names.empty() && names.back().ends_with(packedSuffix);
        }
        return graph.isTensor(id) && graph.type(id).layout == "mkldnn";
    });
}

} // namespace

std::vector<std::string> caveatsOf(const Graph& graph) {
    std::vector<std::string> caveats = graph.info().notes;
    if (const NodeId allocation = firstUnfilledAllocation(graph)) {
        caveats.push_back(fmt::format(
            "The result of {} is used, but no recorded op filled it. If a C++ extension or a Triton kernel "
            "did, the graph lacks that kernel and its edges; register it with torch.library to see it.",
            mention(graph, allocation)));
    }
    if (std::ranges::any_of(graph.ops(), [&](NodeId op) { return graph.op(op).hasTangents; })) {
        caveats.emplace_back("Some ops ran under torch.autograd.forward_ad. Their FLOPs are unknown, and "
                             "bytes and memory leave their tangents out.");
    }
    if (std::ranges::any_of(graph.ids(),
                            [&](NodeId id) { return graph.isTensor(id) && lacksSize(graph.type(id)); })) {
        caveats.emplace_back(
            "The recording does not say how much its sparse or nested tensors hold, so their bytes and "
            "memory are wrong. Record the model again.");
    }
    if (TrainingMemory::appliesTo(graph) && hasOpaqueMemory(graph)) {
        caveats.emplace_back(
            "The memory by use leaves out packed weights and mkldnn tensors, since torch does not say "
            "where they are.");
    }
    if (graph.info().failure) {
        return caveats;
    }
    if (graph.info().outputs.empty()) {
        if (!graph.isTrainingStep()) { // Its loop may have called methods alone.
            caveats.emplace_back("The pass returned no tensor.");
        }
    } else if (std::vector<std::string> names = strandedInputs(graph); !names.empty()) {
        names.resize(std::min<std::size_t>(names.size(), 8));
        caveats.push_back(fmt::format(
            "No path leads to an output from: {}. Either the result does not depend on it, or its data left "
            "torch in a way that is not seen, such as pickling.",
            join(names, ", ")));
    }
    return caveats;
}

} // namespace fusescope
