#include "graph/analysis/findings.h"

#include "graph/analysis/gaps.h"
#include "graph/core/node_text.h"
#include "graph/core/text.h"

#include "graph/core/fsr_format.h"
#include <algorithm>
#include <fmt/format.h>
#include <set>

namespace fusescope {

bool hasLaunchTimes(const Graph& graph) {
    return graph.fact(fsr::clockFact).empty() && std::ranges::any_of(graph.ids(), [&](NodeId id) {
               return graph.isTensor(id) && graph.type(id).isOnAccelerator();
           });
}

std::vector<Warning> warningsOf(const Graph& graph, const Axes& axes) {
    constexpr std::size_t mostClashes = 8;
    std::vector<Warning> warnings;
    for (std::string& caveat : caveatsOf(graph)) {
        warnings.push_back({std::move(caveat), {}});
    }
    if (const NodeId nan = firstNan(graph)) {
        warnings.push_back({nanText(graph), nan});
    }
    for (const CompilerEvent& error :
         graph.info().compilation ? graph.info().compilation->errors : std::vector<CompilerEvent>()) {
        warnings.push_back({fmt::format("torch.compile failed{}. {}",
                                        error.op ? " at " + mention(graph, *error.op) : "", error.text),
                            error.op.value_or(RecordedId())});
    }
    if (!axes.problem().empty()) {
        warnings.push_back({axes.problem(), {}});
    }
    std::set<std::string> said;
    for (const Axes::Clash& clash : axes.clashes()) {
        if (said.size() < mostClashes && said.insert(clash.text).second) {
            warnings.push_back({clash.text, clash.op});
        }
    }
    return warnings;
}

Findings::Findings(const Graph& graph)
    : costs(graph), memory(graph), axes(graph), compiled(Compiled::of(graph)), results(graph) {}

MainResults::MainResults(const Graph& graph) : graph_(&graph), layers_(graph) {
    const auto isMask = [&](NodeId tensor) { return graph.type(tensor).dtype == "bool"; };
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
                NodeId& main = layers_[layer];
                main = main && isMask(result) && !isMask(main) ? main : result;
            }
        }
    }
}

} // namespace fusescope
