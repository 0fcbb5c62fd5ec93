#include "graph/analysis/traffic.h"

#include "graph/analysis/aliases.h"
#include "graph/analysis/cost.h"

#include <algorithm>

namespace fusescope {
namespace {

/// The operand whose memory a result is in, or no id.
NodeId operandUnder(const Graph& graph, NodeId op, NodeId result) {
    const StorageId storage = graph.tensor(result).storage;
    NodeId found;
    graph.op(op).forEachOperand([&](NodeId operand) {
        found = storage && graph.tensor(operand).storage == storage ? operand : found;
    });
    return found;
}

bool isReturned(const Graph& graph, NodeId op, NodeId operand) {
    return std::ranges::any_of(graph.results(op), [&](NodeId result) {
        return graph.tensor(result).storage == graph.tensor(operand).storage;
    });
}

/// The entries that a list of indices picks. Nothing if one is a mask, whose values are not known.
std::optional<double> entriesAtIndices(const Graph& graph, const Value::List& indices, const Shape& whole) {
    Shape broadcast; // From its last axis.
    Shape rest = whole;
    for (std::size_t axis = 0; axis < std::min(indices.size(), whole.size()); ++axis) {
        if (const NodeId index = indices[axis].tensor()) {
            const TensorType& type = graph.type(index);
            if (isMaskIndex(type)) {
                return std::nullopt;
            }
            broadcast.resize(std::max(broadcast.size(), type.shape.size()), 1);
            for (std::size_t back = 0; const std::int64_t size : type.shape | std::views::reverse) {
                broadcast[back] = size == 1 ? broadcast[back] : size;
                ++back;
            }
            rest[axis] = 1;
        }
    }
    return elementCount(broadcast) * elementCount(rest);
}

/// The share of its first operand that an indexed write in place touches, as `cache.index_copy_` does.
double shareWrittenBy(const Graph& graph, NodeId op, const Shape& whole) {
    const double all = std::max(elementCount(whole), 1.0);
    double entries = all;
    if (const auto* indices = graph.argument(op, "indices").as<Value::List>()) {
        entries = entriesAtIndices(graph, *indices, whole).value_or(all);
    } else if (const NodeId rows = graph.argument(op, "indices").tensor(); rows && !whole.empty()) {
        entries = elementCount(graph.type(rows).shape) * elementCount({whole.begin() + 1, whole.end()});
    } else if (const NodeId index = graph.argument(op, "index").tensor()) {
        entries = elementCount(graph.type(index).shape);
        const auto rank = static_cast<double>(whole.size());
        if (const double axis = graph.argument(op, "dim").number().value_or(rank);
            graph.meaning(op).quirk == Quirk::WritesSlices && -rank <= axis && axis < rank) {
            entries *=
                all /
                std::max(elementCount({whole[fromFront(static_cast<std::int64_t>(axis), whole.size())]}),
                         1.0);
        }
    }
    return std::min(entries / all, 1.0);
}

/// The share of an operand that an op picks by indices, for the ops whose result does not show how much that
/// is.
std::optional<double> sharePickedOf(const Graph& graph, NodeId op, NodeId operand) {
    const Shape& shape = graph.type(operand).shape;
    const auto shareOf = [&](std::string_view indices, double all) -> std::optional<double> {
        const NodeId index = graph.argument(op, indices).tensor();
        return index
                   ? std::optional(std::min(elementCount(graph.type(index).shape) / std::max(all, 1.0), 1.0))
                   : std::nullopt;
    };
    if (operand != graph.firstOperand(op)) {
        const bool isScattered =
            graph.meaning(op).category == Category::Lookup && operand == graph.argument(op, "src").tensor();
        return isScattered ? shareOf("index", elementCount(shape)) : std::nullopt;
    }
    if (graph.is(op, OpKind::EmbeddingBag) && !shape.empty()) {
        return shareOf("indices", elementCount({shape.front()}));
    }
    return graph.is(op, OpKind::NllLoss) ? shareOf("target", elementCount(shape)) : std::nullopt;
}

/// Whether an indexed write combines its values with those that were there.
bool accumulates(const Graph& graph, NodeId op) {
    return graph.is(op, OpKind::IndexAdd) || graph.is(op, OpKind::ScatterAdd) ||
           graph.is(op, OpKind::EmbeddingRenorm) || graph.argument(op, "accumulate").isTrue() ||
           std::ranges::count(graph.schema(op).arguments, "reduce") > 0;
}

} // namespace

bool isIdle(const Graph& graph, NodeId op) {
    const OpMeaning& meaning = graph.meaning(op);
    if (isView(graph, op) || meaning.has(Trait::Allocates) || graph.op(op).leak == Leak::Memory) {
        return true;
    }
    if (meaning.has(Trait::Dropout) && meaning.inPlace) {
        return !graph.op(op).random;
    }
    if (graph.op(op).resultCount == 0 || writes(graph, op)) {
        return false;
    }
    if (meaning.kind == OpKind::To && graph.type(graph.op(op).firstResult).isMeta()) {
        return !runsOnMeta(graph);
    }
    // `isView` knows only of the first operand, and of none in a list.
    const bool mayView = meaning.category == Category::Reshaping || meaning.kind == OpKind::Einsum;
    return mayView && std::ranges::all_of(graph.results(op), [&](NodeId result) {
               return static_cast<bool>(operandUnder(graph, op, result));
           });
}

std::set<NodeId> overwrittenBy(const Graph& graph, NodeId op) {
    const OpMeaning& meaning = graph.meaning(op);
    const std::vector<std::string>& names = graph.schema(op).arguments;
    const std::vector<Value>& arguments = graph.op(op).arguments;
    // A collective calls its `out` argument `output_tensor`, or the like. An op that is not in place returns
    // only its `out` arguments, whatever it calls them.
    const auto isTarget = [&](std::size_t i, NodeId tensor) {
        return arguments[i].written &&
               (meaning.quirk == Quirk::Fills || names[i].starts_with("out") ||
                (!meaning.inPlace && meaning.kind != OpKind::Unlisted && isReturned(graph, op, tensor)));
    };
    std::set<NodeId> targets;
    const std::size_t count = writes(graph, op) ? std::min(names.size(), arguments.size()) : 0;
    for (std::size_t i = 0; i < count; ++i) {
        arguments[i].forEachTensor([&](NodeId tensor) {
            if (isTarget(i, tensor)) {
                targets.insert(tensor);
            }
        });
    }
    for (std::size_t i = 0; i < count; ++i) {
        arguments[i].forEachTensor([&](NodeId tensor) {
            if (!isTarget(i, tensor)) {
                targets.erase(tensor);
            }
        });
    }
    return targets;
}

double trafficOf(const Graph& graph, NodeId op) {
    const OpMeaning& meaning = graph.meaning(op);
    const NodeId first = graph.firstOperand(op);
    const bool isLookup = meaning.category == Category::Lookup && meaning.quirk != Quirk::DynamicShape &&
                          meaning.kind != OpKind::Histc && meaning.kind != OpKind::Bucketize &&
                          meaning.kind != OpKind::EmbeddingBackward;
    const std::set<NodeId> overwritten = overwrittenBy(graph, op);
    const double share =
        isLookup && meaning.inPlace && first ? shareWrittenBy(graph, op, graph.type(first).shape) : 1;

    double written = 0;
    for (const NodeId result : graph.results(op)) {
        written += share * distinctBytes(graph.type(result));
    }
    double bytes = written;
    for (const Value& argument : graph.op(op).arguments | std::views::filter(&Value::written)) {
        argument.forEachTensor([&](NodeId target) { // `_foreach_add_` returns none of them.
            bytes += isReturned(graph, op, target) ? 0 : distinctBytes(graph.type(target));
        });
    }
    for (const NodeId operand : distinctOperands(graph, op)) {
        const double whole = distinctBytes(graph.type(operand));
        if (!readsValuesOf(graph, op, operand) || overwritten.contains(operand)) {
            continue;
        }
        if (const std::optional<double> picked = sharePickedOf(graph, op, operand)) {
            bytes += whole * *picked;
        } else if (operand != first || !isLookup) {
            bytes += whole;
        } else if (!meaning.inPlace || share == 1 || accumulates(graph, op)) {
            bytes += std::min(whole, written); // It reads only the entries that it picks.
        }
    }
    return bytes;
}

} // namespace fusescope
