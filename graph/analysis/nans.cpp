#include "graph/analysis/nans.h"

#include "graph/analysis/aliases.h"
#include "graph/analysis/cost.h"
#include "graph/analysis/roles.h"
#include "graph/analysis/traffic.h"
#include "graph/core/node_text.h"
#include "graph/core/text.h"

#include <algorithm>
#include <cmath>
#include <fmt/format.h>
#include <functional>
#include <set>

namespace fusescope {
namespace {

bool holdsNan(const Graph& graph, NodeId tensor) {
    const Statistics* seen = graph.tensor(tensor).statistics();
    return seen != nullptr && seen->nans > 0;
}

bool isUnmeasured(const Graph& graph, NodeId tensor) {
    const TensorType& type = graph.type(tensor);
    return graph.tensor(tensor).statistics() == nullptr && isFloating(type) && entriesOf(type) > 0;
}

bool mayHoldNan(const Graph& graph, NodeId tensor) {
    return holdsNan(graph, tensor) || isUnmeasured(graph, tensor);
}

bool holdsInfinity(const Graph& graph, NodeId tensor) {
    const Statistics* seen = graph.tensor(tensor).statistics();
    return seen != nullptr && seen->infinities > 0;
}

std::vector<NodeId> opsThatRead(const Graph& graph, NodeId tensor) {
    std::vector<NodeId> ops;
    for (const Edge& edge : graph.edgesFrom(tensor)) {
        if (edge.kind == EdgeKind::Data) {
            ops.push_back(edge.to);
        }
    }
    return ops;
}

/// The backward formulas of `norm` and `pow` divide by zero, and then mask the result. Returns the tensors
/// that such a NaN is in, or none if it may leave the formula.
std::set<NodeId> maskedInFormula(const Graph& graph, NodeId first) {
    const Op& maker = graph.op(graph.tensor(first).producer);
    if (maker.phase != Phase::Backward || !maker.forward) {
        return {};
    }
    std::set<NodeId> trail{first};
    for (const NodeId tensor : trail) { // It grows ahead of this.
        const std::vector<NodeId> readers = opsThatRead(graph, tensor);
        if (readers.empty() || graph.isOutput(tensor)) {
            return {};
        }
        for (const NodeId reader : readers) {
            const Op& op = graph.op(reader);
            if (op.phase != Phase::Backward || op.forward != maker.forward || op.resultCount == 0) {
                return {};
            }
            for (const NodeId result : graph.results(reader)) {
                if (mayHoldNan(graph, result)) {
                    trail.insert(result);
                } else if (!graph.is(reader, OpKind::MaskedFill) && !graph.is(reader, OpKind::Where)) {
                    return {}; // Such as a hook that asks `isnan`.
                }
            }
        }
    }
    return trail;
}

/// As the buckets of DDP are, which hold the last step's gradients, or nothing yet.
bool isOnlyOverwritten(const Graph& graph, NodeId held) {
    std::set<NodeId> views{held};
    for (const NodeId tensor : views) { // It grows ahead of this.
        for (const NodeId reader : opsThatRead(graph, tensor)) {
            if (isView(graph, reader)) {
                std::ranges::copy(graph.results(reader), std::inserter(views, views.end()));
            } else if (!overwrittenBy(graph, reader).contains(tensor)) {
                return false;
            }
        }
    }
    return std::ranges::none_of(graph.info().outputs, [&](const Terminal& output) {
        return graph.tensor(output.tensor).storage == graph.tensor(held).storage &&
               holdsNan(graph, output.tensor);
    });
}

/// An op whose result, or a tensor from outside, that was not measured and reaches this op through views and
/// shared memory alone.
NodeId unmeasuredSourceOf(const Graph& graph, NodeId op) {
    const std::set<NodeId> overwritten = overwrittenBy(graph, op);
    std::set<NodeId, std::greater<>> behind{op};
    for (const NodeId id : behind) { // It grows ahead of this.
        if (id != op && graph.isOp(id) && !isView(graph, id)) {
            if (std::ranges::any_of(graph.results(id),
                                    [&](NodeId result) { return isUnmeasured(graph, result); }) ||
                graph.meaning(id).category == Category::Communication) {
                return id;
            }
            continue;
        }
        if (graph.isTensor(id) && graph.edgesInto(id).empty() && isUnmeasured(graph, id)) {
            return id;
        }
        for (const Edge& edge : graph.edgesInto(id)) {
            if (edge.kind <= EdgeKind::Write && (graph.isOp(edge.from) || mayHoldNan(graph, edge.from)) &&
                (id != op || !overwritten.contains(edge.from))) {
                behind.insert(edge.from);
            }
        }
    }
    return {};
}

/// An earlier op, such as `numpy()`, that handed the memory of one of this op's operands out of torch.
NodeId exposureOf(const Graph& graph, NodeId op) {
    std::set<StorageId> read;
    graph.op(op).forEachOperand([&](NodeId operand) { read.insert(graph.tensor(operand).storage); });
    read.erase(StorageId());
    for (const NodeId earlier : graph.ops({0, graph.positionOf(op)})) {
        const NodeId exposed =
            graph.op(earlier).leak == Leak::Memory ? graph.firstOperand(earlier) : NodeId();
        if (exposed && read.contains(graph.tensor(exposed).storage)) {
            return earlier;
        }
    }
    return {};
}

std::string rangeText(const Statistics& seen, const TensorType& type) {
    const std::string infinite = plural(seen.infinities, "infinite value");
    if (std::isnan(seen.min)) {
        return seen.nans > 0 ? "no finite value" : infinite;
    }
    return fmt::format("{} from {:.4g} to {:.4g}{}", measuredOf(type), seen.min, seen.max,
                       seen.infinities > 0 ? " and " + infinite : "");
}

/// Where else the op's NaN may be from, or an empty string.
std::string doubtAbout(const Graph& graph, NodeId op) {
    if (const NodeId source = unmeasuredSourceOf(graph, op)) {
        return graph.isOp(source) ? fmt::format(" Or it came from {}, whose result could not be measured.",
                                                mention(graph, source))
                                  : fmt::format(" Or it was in the {} '{}', which could not be measured.",
                                                originName(graph.tensor(source).origin), graph.name(source));
    }
    const NodeId exposure = exposureOf(graph, op);
    return exposure ? fmt::format(" Or code outside torch wrote it, after {}.", mention(graph, exposure))
                    : "";
}

bool handsOn(const Graph& graph, const Edge& edge) {
    if (edge.kind != EdgeKind::Data || !graph.isOp(edge.to)) {
        return edge.kind != EdgeKind::Order;
    }
    return isView(graph, edge.to) ? edge.from == graph.firstOperand(edge.to)
                                  : readsValuesOf(graph, edge.to, edge.from) &&
                                        !overwrittenBy(graph, edge.to).contains(edge.from);
}

using Holds = bool (*)(const Graph&, NodeId);

/// The starts, and all that reaches them through tensors of which `holds` is true.
std::vector<bool> sourcesOf(const Graph& graph, const std::vector<NodeId>& starts, Holds holds) {
    std::vector<bool> reached(graph.size());
    std::ranges::for_each(starts, [&](NodeId id) { reached[id.index()] = true; });
    for (const NodeId id : graph.ids() | std::views::reverse) {
        for (const Edge& edge : reached[id.index()] ? graph.edgesInto(id) : Edges()) {
            if (handsOn(graph, edge) && (!graph.isTensor(edge.from) || holds(graph, edge.from))) {
                reached[edge.from.index()] = true;
            }
        }
    }
    return reached;
}

/// The outputs and gradients that hold a NaN.
std::vector<NodeId> spoiled(const Graph& graph) {
    const Lifetimes* lifetimes = graph.info().lifetimes.get();
    std::vector<NodeId> ends;
    std::ranges::copy_if(graph.ids(), std::back_inserter(ends), [&](NodeId id) {
        if (!graph.isTensor(id) || !holdsNan(graph, id)) {
            return false;
        }
        const std::size_t storage = graph.tensor(id).storage.index();
        return graph.isOutput(id) || (lifetimes != nullptr && storage < lifetimes->storages.size() &&
                                      lifetimes->storages[storage].use == Use::Gradient);
    });
    return ends;
}

/// The op itself, unless it read the NaN through a view of what could not be measured, as `z.real` is.
NodeId makerBehind(const Graph& graph, NodeId op) {
    const auto isComplex = [&](NodeId tensor) { return graph.type(tensor).dtype.starts_with("complex"); };
    for (const NodeId operand : distinctOperands(graph, op)) {
        const NodeId view = graph.tensor(operand).producer;
        if (view && isView(graph, view) && holdsNan(graph, operand) && readsValuesOf(graph, op, operand) &&
            !overwrittenBy(graph, op).contains(operand)) {
            const NodeId source = unmeasuredSourceOf(graph, view);
            if (source && (graph.isOp(source) ? std::ranges::any_of(graph.results(source), isComplex)
                                              : isComplex(source))) {
                return source;
            }
        }
    }
    return op;
}

/// Among all nodes, if `among` is empty.
NodeId firstNanAmong(const Graph& graph, const std::vector<bool>& among) {
    std::set<NodeId> masked;
    for (const NodeId id : graph.ids() | std::views::take(graph.hasStatistics() ? graph.size() : 0)) {
        const NodeId maker = graph.isTensor(id) ? graph.tensor(id).producer : NodeId();
        if (!among.empty() && !among[(maker ? maker : id).index()]) { // A write's edge starts at its op.
            continue;
        }
        if (graph.isOp(id) && graph.op(id).wroteNan) {
            return id;
        }
        if (!graph.isTensor(id) || !holdsNan(graph, id) || masked.contains(id)) {
            continue;
        }
        const Tensor& tensor = graph.tensor(id);
        if (!tensor.producer) {
            if (tensor.origin != Origin::Alias && !isOnlyOverwritten(graph, id)) {
                return id;
            }
        } else if (!isView(graph, tensor.producer)) { // A view makes nothing.
            std::set<NodeId> trail = maskedInFormula(graph, id);
            if (trail.empty()) {
                return makerBehind(graph, tensor.producer);
            }
            masked.merge(trail);
        }
    }
    return {};
}

std::string makerText(const Graph& graph, NodeId op) {
    const NodeId forward = graph.op(op).phase == Phase::Backward ? graph.op(op).forward : NodeId();
    return forward
               ? fmt::format("{} in the backward of {}", shortName(graph.name(op)), whereText(graph, forward))
               : whereText(graph, op);
}

std::string tensorText(const Graph& graph, NodeId tensor) {
    if (graph.name(tensor).empty()) { // As an optimizer's state is.
        const NodeId reader = readerOf(graph, tensor);
        return "a tensor without a name" + (reader ? " that is read by " + whereText(graph, reader) : "");
    }
    return fmt::format("the {} '{}'", originName(graph.tensor(tensor).origin), graph.name(tensor));
}

/// Whether an op that was given infinities may have made more. `exp` makes one kind, and ends the other.
bool mayOverflow(const Graph& graph, NodeId op) {
    const auto shareOf = [&](NodeId tensor) {
        return holdsInfinity(graph, tensor)
                   ? static_cast<double>(graph.tensor(tensor).statistics()->infinities) /
                         entriesOf(graph.type(tensor))
                   : 0;
    };
    double given = 0;
    graph.op(op).forEachOperand([&](NodeId operand) { given += shareOf(operand); });
    const Category category = graph.meaning(op).category;
    return graph.is(op, OpKind::Exp) || ((category == Category::Elementwise || isHeavy(category)) &&
                                         shareOf(graph.op(op).firstResult) > given + 1e-12);
}

/// Where the infinities among these operands may have begun, or an empty string. Statistics do not say which
/// entries a slice or a later write keeps.
std::string infinityText(const Graph& graph, std::vector<NodeId> operands) {
    constexpr std::size_t mostNamed = 3;
    const auto isInfinite = [&](NodeId id) { return graph.isTensor(id) && holdsInfinity(graph, id); };
    std::erase_if(operands, std::not_fn(isInfinite));
    const std::vector<bool> reached = sourcesOf(graph, operands, holdsInfinity);
    std::vector<bool> carries(graph.size()); // It has infinities that began at a place that is named.
    std::vector<std::string> places;
    for (const NodeId id :
         graph.ids() | std::views::filter([&](NodeId each) { return reached[each.index()]; })) {
        carries[id.index()] = std::ranges::any_of(graph.edgesInto(id), [&](const Edge& edge) {
            return carries[edge.from.index()] && handsOn(graph, edge);
        });
        const bool begins = graph.isOp(id)
                                ? !isView(graph, id) && std::ranges::any_of(graph.results(id), isInfinite)
                                : graph.isTensor(id) && graph.edgesInto(id).empty();
        if (begins && (!carries[id.index()] || (graph.isOp(id) && mayOverflow(graph, id)))) {
            carries[id.index()] = true;
            const std::string place = graph.isOp(id) ? makerText(graph, id) : tensorText(graph, id);
            places.insert(places.end(), std::ranges::count(places, place) == 0 ? 1 : 0, place);
        }
        if (places.size() > mostNamed) {
            places.back() = "others";
            break;
        }
    }
    return places.empty() ? "" : " Those infinities may come from " + join(places, ", or ") + ".";
}

/// The rest of a sentence about the NaN that began at `id`, and what else is known of it.
std::string storyOf(const Graph& graph, NodeId id) {
    if (graph.isTensor(id)) {
        return "was there before any op, in " + tensorText(graph, id) + ".";
    }
    std::string text = "was made by " + makerText(graph, id);
    std::vector<std::string> ranges;
    std::vector<NodeId> read = distinctOperands(graph, id);
    std::erase_if(read, [&, overwritten = overwrittenBy(graph, id)](NodeId operand) {
        return overwritten.contains(operand) || !readsValuesOf(graph, id, operand);
    });
    // An optimizer's op works on whole lists, whose first tensors may have nothing to do with it.
    const bool takesLists = std::ranges::any_of(graph.op(id).arguments, [](const Value& argument) {
        std::size_t tensors = 0;
        argument.forEachTensor([&](NodeId) { ++tensors; });
        return tensors > 1;
    });
    read.resize(takesLists && read.size() > 3 ? 0 : std::min<std::size_t>(read.size(), 3));
    const Aliases aliases(graph);
    for (const NodeId operand : read) { // One that was written to through another view has old statistics.
        if (const Statistics* seen = graph.tensor(operand).statistics();
            seen != nullptr && !aliases.writerBetween(operand, operand, id)) {
            ranges.push_back(rangeText(*seen, graph.type(operand)));
        }
    }
    text += ranges.empty() ? "." : ", given " + join(ranges, ", and ") + ".";
    return text + doubtAbout(graph, id) + infinityText(graph, read);
}

} // namespace

NodeId firstNan(const Graph& graph) {
    return firstNanAmong(graph, {});
}

std::string nanText(const Graph& graph) {
    const NodeId first = firstNan(graph);
    if (!first) {
        return {};
    }
    std::string text = "The first NaN " + storyOf(graph, first);
    if (const NodeId lasting = firstNanAmong(graph, sourcesOf(graph, spoiled(graph), mayHoldNan));
        lasting && lasting != first) {
        text += " That NaN was not seen to reach an output or a gradient. The first that did " +
                storyOf(graph, lasting);
    }
    return text;
}

} // namespace fusescope
