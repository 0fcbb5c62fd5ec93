#include "graph/analysis/findings.h"

#include "graph/analysis/aliases.h"
#include "graph/analysis/gaps.h"
#include "graph/core/node_text.h"
#include "graph/core/text.h"

#include "graph/core/fsr_format.h"
#include <algorithm>
#include <fmt/format.h>
#include <set>

namespace fusescope {

namespace {

/// One whose result reaches the op through views or shared memory alone.
NodeId unmeasuredCollectiveBefore(const Graph& graph, NodeId op) {
    std::set<NodeId> met;
    for (std::vector<NodeId> pending{op}; !pending.empty();) {
        const NodeId id = pending.back();
        pending.pop_back();
        for (const Edge& edge : graph.edgesInto(id)) {
            const NodeId from = edge.from;
            const Statistics* seen = graph.isTensor(from) ? graph.tensor(from).statistics() : nullptr;
            if (edge.kind > EdgeKind::Write || (seen != nullptr && seen->nans == 0)) {
                continue;
            }
            if (graph.isOp(from) && graph.meaning(from).category == Category::Communication) {
                return from;
            }
            if ((graph.isTensor(from) || isView(graph, from)) && met.insert(from).second) {
                pending.push_back(from);
            }
        }
    }
    return {};
}

} // namespace

NodeId firstNan(const Graph& graph) {
    for (const NodeId id : graph.ids() | std::views::take(graph.hasStatistics() ? graph.size() : 0)) {
        const Statistics* seen = graph.isTensor(id) ? graph.tensor(id).statistics() : nullptr;
        if (seen == nullptr || seen->nans == 0) {
            continue;
        }
        // A view makes nothing, and may show memory that is not filled yet.
        const NodeId producer = graph.tensor(id).producer;
        if (producer ? !isView(graph, producer) : graph.tensor(id).origin != Origin::Alias) {
            return producer ? producer : id;
        }
    }
    return {};
}

std::string nanText(const Graph& graph) {
    const NodeId id = firstNan(graph);
    if (!id) {
        return {};
    }
    if (graph.isTensor(id)) {
        return fmt::format("The first NaN was there before any op, in the {} '{}'.",
                           originName(graph.tensor(id).origin), graph.name(id));
    }
    const NodeId forward = graph.op(id).phase == Phase::Backward ? graph.op(id).forward : NodeId();
    std::string text = "The first NaN was made by " +
                       (forward ? "the backward of " + mention(graph, forward) : mention(graph, id));
    if (const NodeId layer = graph.parent(id);
        layer && !graph.name(layer).empty() && graph.site(id) != nullptr) {
        text += " in " + (forward ? "layer " : std::string()) + graph.name(layer);
    }
    text += forward ? fmt::format(": its {}", shortName(graph.name(id))) : "";
    std::vector<std::string> ranges;
    for (const NodeId operand : distinctOperands(graph, id) | std::views::take(3)) {
        if (const Statistics* seen = graph.tensor(operand).statistics()) {
            ranges.push_back(fmt::format(
                "values from {:.4g} to {:.4g}{}", seen->min, seen->max,
                seen->infinities > 0 ? " and " + plural(seen->infinities, "infinite value") : ""));
        }
    }
    text += ranges.empty() ? "." : ", given " + join(ranges, ", and ") + ".";
    const NodeId collective = unmeasuredCollectiveBefore(graph, id);
    return collective ? fmt::format("{} Or it came from {}, whose result could not be measured.", text,
                                    mention(graph, collective))
                      : text;
}

bool hasLaunchTimes(const Graph& graph) {
    return graph.fact(fsr::clockFact).empty() && std::ranges::any_of(graph.ids(), [&](NodeId id) {
               return graph.isTensor(id) && graph.type(id).isOnAccelerator();
           });
}

std::vector<std::string> warningsOf(const Graph& graph, const Axes& axes) {
    constexpr std::size_t mostClashes = 8;
    std::vector<std::string> warnings = caveatsOf(graph);
    warnings.push_back(nanText(graph));
    for (const CompilerEvent& error :
         graph.info().compilation ? graph.info().compilation->errors : std::vector<CompilerEvent>()) {
        warnings.push_back(fmt::format("torch.compile failed{}. {}",
                                       error.op ? " at " + mention(graph, *error.op) : "", error.text));
    }
    warnings.push_back(axes.problem());
    std::set<std::string> said;
    for (const Axes::Clash& clash : axes.clashes()) {
        if (said.size() < mostClashes && said.insert(clash.text).second) {
            warnings.push_back(clash.text);
        }
    }
    std::erase(warnings, "");
    return warnings;
}

Findings::Findings(const Graph& graph)
    : costs(graph), memory(graph), axes(graph), compiled(Compiled::of(graph)), results(graph) {}

MainResults::MainResults(const Graph& graph) : graph_(&graph), layers_(graph) {
    for (const NodeId op : graph.ops()) {
        const auto isInSamePhase = [&](const Edge& edge) {
            return !graph.isOp(edge.to) || graph.op(edge.to).phase == graph.op(op).phase;
        };
        if (graph.op(op).forward && graph.parent(op) == graph.parent(graph.op(op).forward)) {
            continue; // It shares its layer with its forward op.
        }
        for (const NodeId result : graph.results(op) | std::views::reverse) {
            auto readers = graph.edgesFrom(result) | std::views::reverse | std::views::filter(isInSamePhase);
            const NodeId within = graph.isOutput(result)
                                      ? NodeId()
                                      : commonLayer(graph, op, readers.empty() ? op : readers.front().to);
            for (NodeId layer = graph.parent(op); layer != within; layer = graph.parent(layer)) {
                layers_[layer] = result;
            }
        }
    }
}

} // namespace fusescope
