#include "graph/analysis/batch.h"

#include "graph/analysis/constants.h"
#include "graph/analysis/cost.h"
#include "graph/core/error.h"

#include <algorithm>

namespace fusescope {
namespace {

/// Whether an op takes some rows of its first operand.
bool picksRows(const Graph& graph, NodeId op) {
    constexpr std::array pickers{OpKind::Index,  OpKind::IndexSelect, OpKind::Slice,          OpKind::Narrow,
                                 OpKind::Select, OpKind::Split,       OpKind::SplitWithSizes, OpKind::Unbind};
    return std::ranges::count(pickers, graph.meaning(op).kind) > 0 && graph.op(op).resultCount > 0 &&
           graph.firstOperand(op) && graph.argument(op, "dim").number().value_or(0) == 0 &&
           graph.type(graph.op(op).firstResult).shape != graph.type(graph.firstOperand(op)).shape;
}

/// Whether an op only regroups, casts or moves the entries of its first operand.
bool keepsEntries(const Graph& graph, NodeId op) {
    constexpr std::array keepers{OpKind::View, OpKind::Reshape, OpKind::Flatten, OpKind::Contiguous,
                                 OpKind::Detach};
    return graph.op(op).resultCount == 1 &&
           (isCast(graph, op) || std::ranges::count(keepers, graph.meaning(op).kind) > 0);
}

/// As `mean(0)` and `max()` do.
bool sumsUpRows(const Graph& graph, NodeId op) {
    return graph.meaning(op).has(Trait::CollapsesAxes) && graph.firstOperand(op) &&
           graph.op(op).resultCount > 0 &&
           firstSizeOf(graph, graph.op(op).firstResult) != firstSizeOf(graph, graph.firstOperand(op));
}

/// Whether an op picks by a mask, or by indices that were found from one. It then takes a share of however
/// many rows there are.
bool filters(const Graph& graph, NodeId op) {
    return std::ranges::any_of(distinctOperands(graph, op) | std::views::drop(1), [&](NodeId index) {
        for (NodeId maker;
             !isMaskIndex(graph.type(index)) && (maker = graph.tensor(index).producer) &&
             graph.firstOperand(maker) &&
             (graph.meaning(maker).category == Category::Reshaping || shapeDecider(graph, maker));) {
            index = graph.firstOperand(maker);
        }
        return isMaskIndex(graph.type(index));
    });
}

/// How many entries the loop picks from an input, as rows. Nothing if it is only filtered or summed up, or is
/// read in any other way.
std::optional<double> entriesPicked(const Graph& graph, NodeId input) {
    std::optional<double> picked;
    for (std::vector<NodeId> waiting{input}; !waiting.empty();) {
        const NodeId tensor = waiting.back();
        waiting.pop_back();
        for (const Edge& edge : graph.edgesFrom(tensor)) {
            const NodeId op = edge.to;
            const bool isLoops = graph.isOp(op) && !graph.parent(op) && graph.firstOperand(op) == tensor;
            if (isLoops && keepsEntries(graph, op)) {
                waiting.push_back(graph.op(op).firstResult);
            } else if (isLoops && picksRows(graph, op)) {
                for (const NodeId rows : filters(graph, op) ? NodeRun() : graph.results(op)) {
                    picked = picked.value_or(0) + elementCount(graph.type(rows).shape);
                }
            } else if (!isLoops || !sumsUpRows(graph, op)) {
                return std::nullopt;
            }
        }
    }
    return picked;
}

/// By node, the inputs, and the tensors that the loop made outside every layer and from no parameter.
std::vector<bool> loopDataOf(const Graph& graph) {
    std::vector<bool> isData(graph.size());
    for (const NodeId id : graph.ids() | std::views::filter([&](NodeId id) { return graph.isTensor(id); })) {
        const Tensor& tensor = graph.tensor(id);
        bool is = tensor.origin == Origin::Input || (tensor.origin == Origin::Literal && !graph.parent(id));
        if (const NodeId op = tensor.producer;
            op && !graph.parent(op) && graph.op(op).phase == Phase::Forward) {
            is = true;
            graph.op(op).forEachOperand([&](NodeId operand) { is = is && isData[operand.index()]; });
        }
        isData[id.index()] = is;
    }
    return isData;
}

/// The first of those that has an axis, and that a layer reads. If that is one row, as a boundary point is,
/// it is the first that has several such rows.
NodeId firstGivenToModel(const Graph& graph, const std::vector<bool>& isData,
                         const std::vector<bool>& isTrainedOn) {
    const auto rowOf = [&](NodeId tensor) { return graph.type(tensor).shape | std::views::drop(1); };
    NodeId single;
    for (const NodeId op : graph.ops()) {
        for (const NodeId operand : graph.parent(op) && isTrainedOn[op.index()] ? distinctOperands(graph, op)
                                                                                : std::vector<NodeId>()) {
            const std::int64_t rows = isData[operand.index()] ? firstSizeOf(graph, operand) : 0;
            if (rows > 1 && (!single || std::ranges::equal(rowOf(operand), rowOf(single)))) {
                return operand;
            }
            single = rows == 1 && !single ? operand : single;
        }
    }
    return single;
}

/// The tensor that this one was before the loop transposed it, or joined several views of it.
NodeId beforeRearranging(const Graph& graph, NodeId tensor) {
    for (NodeId op = graph.tensor(tensor).producer; op && !picksRows(graph, op);
         op = graph.tensor(tensor).producer) {
        NodeId source;
        graph.op(op).forEachOperand([&](NodeId operand) { source = source ? source : operand; });
        const Shape& shape = graph.type(tensor).shape;
        if (!source || graph.type(source).shape.size() != shape.size() || firstSizeOf(graph, source) <= 1 ||
            (shape.front() % firstSizeOf(graph, source) != 0 &&
             !std::ranges::is_permutation(shape, graph.type(source).shape))) {
            break;
        }
        tensor = source;
    }
    return tensor;
}

/// Adds to `marked` the operands that those tensors were made from, through the ops that `passes` accepts.
void markSources(const Graph& graph, std::vector<bool>& marked, const auto& passes) {
    for (const NodeId op : graph.ops() | std::views::reverse) {
        if (std::ranges::any_of(graph.results(op), [&](NodeId result) { return marked[result.index()]; }) &&
            passes(op)) {
            graph.op(op).forEachOperand([&](NodeId operand) { marked[operand.index()] = true; });
        }
    }
}

bool writesState(const Graph& graph, NodeId id) {
    return graph.isOp(id) && !hiddenWrites(graph.meaning(id).quirk).empty();
}

/// By node, whether the backward pass reads something that follows from it, as nothing does from a validation
/// batch. Running statistics do not count, nor does a store that the loop samples from. If no data is trained
/// on, all is.
std::vector<bool> trainedOnIn(const Graph& graph, const std::vector<bool>& isData) {
    std::vector<bool> marked(graph.size());
    bool isAnyMarked = false;
    for (const NodeId id : graph.ids() | std::views::reverse) {
        if (graph.isOp(id) && graph.op(id).phase == Phase::Backward) {
            marked[id.index()] = true;
        }
        isAnyMarked = isAnyMarked || (marked[id.index()] && isData[id.index()]);
        const bool samples = graph.isOp(id) && !graph.parent(id) && picksRows(graph, id);
        for (const Edge& edge : marked[id.index()] ? graph.edgesInto(id) : Edges()) {
            if (edge.kind == EdgeKind::Data ||
                (edge.kind == EdgeKind::Write && !samples && !writesState(graph, edge.from))) {
                marked[edge.from.index()] = true;
            }
        }
    }
    return isAnyMarked ? marked : std::vector(graph.size(), true);
}

/// False for a class weight, a mean to subtract or its data, or one sample of many.
bool holdsBatchOf(const Graph& graph, NodeId input, NodeId given) {
    if (firstSizeOf(graph, input) == 1 && firstSizeOf(graph, given) > 1) {
        return false;
    }
    std::vector<bool> leadsThere(graph.size());
    leadsThere[given.index()] = true;
    markSources(graph, leadsThere, [&](NodeId op) { return !sumsUpRows(graph, op); });
    return leadsThere[input.index()] && (graph.type(given).shape.size() <= graph.type(input).shape.size() ||
                                         firstSizeOf(graph, given) == firstSizeOf(graph, input));
}

std::vector<NodeId> madeForBatch(const Graph& graph, const std::vector<bool>& isData, std::int64_t batch) {
    std::vector<bool> marked(graph.size());
    for (const NodeId id : graph.ids()) {
        marked[id.index()] = isData[id.index()] && firstSizeOf(graph, id) == batch;
    }
    // A loop over the first axis, as in accumulating gradients, takes every row in turn.
    markSources(graph, marked, [&](NodeId op) {
        return graph.meaning(op).category == Category::Reshaping &&
               (!picksRows(graph, op) || graph.is(op, OpKind::Unbind));
    });
    std::vector<NodeId> made;
    std::ranges::copy_if(graph.ids(), std::back_inserter(made), [&](NodeId id) {
        return marked[id.index()] && graph.tensor(id).origin != Origin::Input;
    });
    return made;
}

/// The axes that the recording's `--dims` call the batch, and no others.
AxisNames namedBatchAxes(const Graph& graph) {
    AxisNames names;
    try {
        names = nameAxes(graph, graph.fact(dimsFact));
    } catch (const UsageError&) {
        return {}; // The summary says why they do not fit.
    }
    std::erase_if(names, [](const auto& input) { return std::ranges::count(input.second, batchName) == 0; });
    for (std::vector<std::string>& axes : names | std::views::values) {
        std::ranges::replace_if(axes, [](const std::string& name) { return name != batchName; }, "");
    }
    return names;
}

/// The first axis of each input that has this size there.
AxisNames firstAxesOfSize(const Graph& graph, std::int64_t batch) {
    AxisNames names;
    for (const Terminal& input : graph.info().inputs) {
        if (firstSizeOf(graph, input.tensor) == batch) {
            std::vector<std::string>& axes = names[input.tensor];
            axes.resize(graph.type(input.tensor).shape.size());
            axes.front() = batchName;
        }
    }
    return names;
}

} // namespace

std::int64_t firstSizeOf(const Graph& graph, NodeId tensor) {
    return graph.type(tensor).shape.empty() ? 0 : graph.type(tensor).shape.front();
}

bool isReadByLayer(const Graph& graph, NodeId tensor) {
    return std::ranges::any_of(graph.edgesFrom(tensor),
                               [&](const Edge& edge) { return static_cast<bool>(graph.parent(edge.to)); });
}

bool isDataset(const Graph& graph, NodeId input) {
    return entriesPicked(graph, input).has_value();
}

bool isReadInPart(const Graph& graph, NodeId input) {
    const std::optional<double> picked = entriesPicked(graph, input);
    return picked && *picked < elementCount(graph.type(input).shape);
}

Batch::Batch(const Graph& graph) : names(namedBatchAxes(graph)) {
    const std::vector<bool> isData = loopDataOf(graph);
    const std::vector<Terminal>& inputs = graph.info().inputs;
    const std::vector<bool> isTrainedOn = trainedOnIn(graph, isData);
    auto named =
        std::ranges::find_if(inputs, [&](const Terminal& each) { return isTrainedOn[each.tensor.index()]; });
    named = named == inputs.end() ? inputs.begin() : named;
    const NodeId first = inputs.empty() ? NodeId() : named->tensor;
    const NodeId given = firstGivenToModel(graph, isData, isTrainedOn);
    const bool isPickedFrom = first && isDataset(graph, first);
    const auto trainsInLayer = [&](const Edge& edge) {
        return graph.parent(edge.to) && isTrainedOn[edge.to.index()];
    };
    if (!names.empty()) {
        const auto& [input, axes] = *names.begin();
        size = graph.type(input)
                   .shape[static_cast<std::size_t>(std::ranges::find(axes, batchName) - axes.begin())];
        meaning = "the axis of that name";
    } else if (first && !isPickedFrom &&
               (!given || std::ranges::any_of(graph.edgesFrom(first), trainsInLayer) ||
                holdsBatchOf(graph, first, given))) {
        size = firstSizeOf(graph, first);
        meaning = "the first axis of " + named->name;
    } else if (given) {
        size = firstSizeOf(graph, beforeRearranging(graph, given));
        meaning = isPickedFrom ? "the rows that are picked from " + named->name
                               : "the first axis of the data that the loop made";
    }
    if (size > 0) {
        names = names.empty() ? firstAxesOfSize(graph, size) : names;
        madeByLoop = madeForBatch(graph, isData, size);
    }
}

} // namespace fusescope
