#include "graph/analysis/steps.h"

#include <algorithm>

namespace fusescope {
namespace {

/// The places of the calls of the module that runs most of the ops, if it is called more than once.
std::vector<std::size_t> mainCalls(const Graph& graph, std::span<const NodeId> siblings) {
    std::map<ModuleId, std::pair<std::size_t, std::vector<std::size_t>>> byModule;
    for (std::size_t place = 0; place < siblings.size(); ++place) {
        const OpRange range = graph.rangeOf(siblings[place]);
        if (graph.isLayer(siblings[place]) && range.end - range.begin > 1) {
            auto& [ops, places] = byModule[graph.layer(siblings[place]).module];
            ops += range.end - range.begin;
            places.push_back(place);
        }
    }
    std::erase_if(byModule, [](const auto& entry) { return entry.second.second.size() < 2; });
    return byModule.empty() ? std::vector<std::size_t>()
                            : std::ranges::max(byModule | std::views::values).second;
}

bool picksIndices(const Graph& graph, NodeId op) {
    const NodeId operand = graph.firstOperand(op);
    return operand && isFloating(graph.type(operand)) &&
           std::ranges::any_of(graph.results(op),
                               [&](NodeId result) { return graph.type(result).dtype.starts_with("int"); });
}

} // namespace

Steps stepsAmong(const Graph& graph, const Repeats& repeats, std::span<const NodeId> siblings) {
    const std::vector<std::size_t> calls = mainCalls(graph, siblings);
    if (calls.empty() || !repeats.ranInTurn(siblings)) {
        return {};
    }
    const auto opsIn = [&](std::size_t begin, std::size_t end) {
        return std::span(graph.ops()).subspan(begin, end - begin);
    };
    const OpRange before = graph.rangeOf(siblings[calls[calls.size() - 2]]);
    const OpRange last = graph.rangeOf(siblings[calls.back()]);
    Steps steps;
    steps.decodes = std::ranges::any_of(opsIn(before.end, last.begin),
                                        [&](NodeId op) { return picksIndices(graph, op); }) &&
                    std::ranges::any_of(opsIn(last.begin, last.end),
                                        [&](NodeId op) { return graph.is(op, OpKind::Embedding); });
    const NodeId first = siblings[calls.front()];
    if (!steps.decodes && (calls.size() < 3 || graph.parent(first) || !graph.name(first).empty())) {
        return {};
    }
    for (std::size_t i = 0; i < calls.size(); ++i) {
        if (i < 2 || !repeats.areAlike(siblings.subspan(calls[i - 1], 1), siblings.subspan(calls[i], 1))) {
            steps.runs.emplace_back();
        }
        steps.runs.back().push_back({i == 0 ? 0 : calls[i - 1] + 1, calls[i]});
    }
    return steps;
}

} // namespace fusescope
