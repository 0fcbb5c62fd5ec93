#include "graph/analysis/steps.h"

#include <algorithm>
#include <set>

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

/// Whether the op turns scores for the rows of an embedding into indices. Beam search scores each row once
/// for each beam, and a head may have a few rows more or fewer than the embedding.
bool picksRows(const Graph& graph, NodeId op, std::int64_t rows) {
    const NodeId scores = graph.firstOperand(op);
    const auto isVocabulary = [&](std::int64_t size) {
        return size > 0 && (size % rows == 0 || std::abs(size - rows) <= rows / 10);
    };
    return scores && isFloating(graph.type(scores)) &&
           std::ranges::any_of(graph.type(scores).shape, isVocabulary) &&
           std::ranges::any_of(graph.results(op),
                               [&](NodeId result) { return graph.type(result).dtype.starts_with("int"); });
}

bool decodes(const Graph& graph, std::span<const NodeId> between, std::span<const NodeId> call) {
    std::set<std::int64_t> vocabularies;
    for (const NodeId op : call) {
        const NodeId table = graph.is(op, OpKind::Embedding) ? graph.firstOperand(op) : NodeId();
        // A table of one or two rows is for the kinds of token, and would divide most sizes.
        if (table && !graph.type(table).shape.empty() && graph.type(table).shape[0] > 2) {
            vocabularies.insert(graph.type(table).shape[0]);
        }
    }
    return std::ranges::any_of(vocabularies, [&](std::int64_t rows) {
        return std::ranges::any_of(between, [&](NodeId op) { return picksRows(graph, op, rows); });
    });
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
    steps.decodes = decodes(graph, opsIn(before.end, last.begin), opsIn(last.begin, last.end));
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
