#include "graph/export/report.h"

#include "graph/analysis/cost.h"
#include "graph/core/text.h"

#include <algorithm>
#include <format>
#include <utility>

namespace fusescope {
namespace {

/// Candidates that are blocked for one reason are listed together.
std::string blockedText(const Graph& graph, const Fusions& fusions) {
    std::vector<std::pair<std::string, std::vector<const Candidate*>>> groups;
    std::map<std::string, std::size_t> groupOf;
    for (const Candidate& candidate : fusions.candidates) {
        if (candidate.refusal) {
            const auto [entry, isNew] =
                groupOf.try_emplace(candidate.rule + ": " + candidate.refusal->reason, groups.size());
            if (isNew) {
                groups.emplace_back(entry->first, std::vector<const Candidate*>());
            }
            groups[entry->second].second.push_back(&candidate);
        }
    }
    std::string text = groups.empty() ? "" : "\nBlocked\n";
    for (const auto& [reason, candidates] : groups) {
        const std::string more =
            candidates.size() > 1 ? std::format(", and {} more", candidates.size() - 1) : "";
        text += std::format("  {}\n    in {}{}\n", reason, placeText(graph, *candidates.front()), more);
    }
    return text;
}

} // namespace

std::string overviewText(const Graph& graph) {
    std::size_t layers = 0;
    double parameters = 0;
    for (const NodeId id : graph.ids()) {
        layers += graph.isLayer(id) ? 1U : 0U;
        if (graph.isTensor(id) && graph.tensor(id).origin == Origin::Parameter) {
            parameters += elementCount(graph.type(id).shape);
        }
    }
    return std::format("{}, {}, {} parameters", plural(runningOpCount(graph), "op"),
                       plural(layers, "layer call"), countText(parameters));
}

std::string placeText(const Graph& graph, const Candidate& candidate) {
    NodeId common = graph.parent(candidate.ops.front());
    for (const NodeId op : candidate.ops) {
        common = commonLayer(graph, common, op);
    }
    const std::string scope = common ? graph.name(common) : "";
    std::vector<std::string> parts;
    for (const NodeId op : candidate.ops) {
        const NodeId layer = graph.parent(op);
        std::string part =
            layer == common ? std::string(shortName(graph.name(op))) : relativePath(graph.name(layer), scope);
        if (parts.empty() || parts.back() != part) {
            parts.push_back(std::move(part));
        }
    }
    return (scope.empty() ? "" : scope + ": ") + join(parts, ", ");
}

std::string fusionsText(const Graph& graph, const Fusions& fusions) {
    if (fusions.candidates.empty()) {
        return std::format("No fusion candidates among {}.\n", plural(fusions.opsBefore, "op"));
    }
    const auto row = [](const auto&... cells) {
        return std::format("{:<16}{:>7}{:>9}{:>13}{:>15}\n", cells...);
    };
    std::string text = row("Rule", "Legal", "Blocked", "Ops removed", "Traffic saved");
    for (const RuleTotals& totals : totalsByRule(fusions)) {
        text +=
            row(totals.rule, totals.legal, totals.blocked, totals.opsRemoved, bytesText(totals.bytesSaved));
    }
    text += blockedText(graph, fusions);
    return printable(text + std::format("\nThe default plan turns {} into {}.\n",
                                        plural(fusions.opsBefore, "op"), plural(fusions.opsAfter, "op")));
}

std::string failureText(const Graph& graph, const std::string& sourceLine) {
    const std::optional<Failure>& failure = graph.info().failure;
    if (!failure) {
        return {};
    }
    std::string text = failure->message;
    NodeId layer = failure->node;
    if (layer && graph.isOp(layer)) {
        const NodeId op = std::exchange(layer, graph.parent(layer));
        std::vector<std::string> operands;
        for (std::size_t i = 0; i < graph.op(op).arguments.size(); ++i) {
            bool hasTensor = false;
            graph.op(op).arguments[i].forEachTensor([&](NodeId) { hasTensor = true; });
            if (hasTensor) {
                operands.push_back(graph.schema(op).arguments[i] + ": " +
                                   valueText(graph, graph.op(op).arguments[i]));
            }
        }
        text += std::format("\n  in {}({})", shortName(graph.name(op)), join(operands, ", "));
        if (const Site* site = graph.site(op)) {
            text += std::format("\n  at {}:{}{}", site->file, site->line,
                                sourceLine.empty() ? "" : ": " + sourceLine);
        }
    }
    if (layer && graph.isLayer(layer) && !graph.name(layer).empty()) {
        text += std::format("\n  in layer {} ({})", graph.name(layer), graph.module(layer).type);
    }
    return printable(text);
}

} // namespace fusescope
