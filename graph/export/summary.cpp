#include "graph/export/summary.h"

#include "graph/core/text.h"
#include "graph/export/json_parts.h"
#include "graph/export/report.h"

#include <format>

namespace fusescope {
namespace {

std::string rowTitle(const Graph& graph, NodeId id) {
    if (graph.isOp(id)) {
        return mention(graph, id);
    }
    const NodeId parent = graph.parent(id);
    const std::string name = relativePath(graph.name(id), parent ? graph.name(parent) : "");
    const std::uint32_t call = graph.layer(id).call;
    return std::string(std::size_t{2} * graph.depth(id), ' ') +
           (name.empty() ? graph.module(id).type : std::format("{} ({})", name, graph.module(id).type)) +
           (call > 0 ? std::format(" #{}", call) : "");
}

std::string parametersText(const Cost& cost) {
    const char* mark = cost.frozen == 0 ? "" : cost.frozen == cost.parameters ? " frozen" : " part frozen";
    return cost.parameters > 0 ? groupedText(cost.parameters) + mark : "";
}

using SummaryLines = std::vector<std::pair<std::string, std::string>>;

SummaryLines costTotals(const Summary& summary) {
    const Costs& costs = summary.findings.costs;
    const Cost& total = costs.total;
    std::vector<std::string> remarks;
    if (total.frozen > 0) {
        remarks.push_back(groupedText(total.frozen) + " frozen");
    }
    if (costs.unreadParameters > 0) {
        remarks.push_back(groupedText(costs.unreadParameters) + " that no op read");
    }
    SummaryLines lines{{"Parameters", groupedText(total.parameters + costs.unreadParameters) +
                                          (remarks.empty() ? "" : ", with " + join(remarks, " and "))},
                       {"FLOPs", std::format("{}, and {} entries through pointwise ops",
                                             groupedText(total.flops), countText(total.pointwise))}};
    for (const auto& [name, count] : summary.unknownOps) {
        lines.emplace_back("", std::format("unknown for {} ({})", shortName(name), plural(count, "call")));
    }
    lines.emplace_back("Bytes moved",
                       std::format("{}, or {:.3g} FLOPs a byte", bytesText(total.bytes), total.intensity()));
    lines.emplace_back("Time in ops", durationText(static_cast<std::uint64_t>(total.time)) + ", " +
                                          timesText(summary.graph));
    return lines;
}

void addMemory(SummaryLines& lines, const Summary& summary) {
    constexpr std::size_t mostTensors = 5;
    const Graph& graph = summary.graph;
    const MemoryUse& memory = summary.findings.memory;
    if (!memory.peakOp) {
        return;
    }
    lines.emplace_back("Peak memory",
                       std::format("{} of activations, at {}; {} once fused", bytesText(memory.peak),
                                   whereText(graph, memory.peakOp), bytesText(summary.peakAfter)));
    for (const NodeId tensor : memory.atPeak | std::views::take(mostTensors)) {
        const NodeId producer = graph.tensor(tensor).producer;
        lines.emplace_back(
            "", std::format("{:>9}  {} from {}", bytesText(distinctBytes(graph.type(tensor))),
                            summary.findings.axes.shapeText(graph, tensor),
                            producer ? whereText(graph, producer)
                                     : std::format("the {} {}", originName(graph.tensor(tensor).origin),
                                                   graph.name(tensor))));
    }
    if (memory.atPeak.size() > mostTensors) {
        lines.emplace_back("", std::format("and {} more", memory.atPeak.size() - mostTensors));
    }
}

} // namespace

Summary::Summary(const Graph& recording, const Graph& fused, std::uint32_t depth)
    : graph(recording), findings(recording), peakAfter(MemoryUse(fused).peak) {
    for (const NodeId id : graph.ids()) {
        if (graph.isLayer(id) && graph.depth(id) <= depth) {
            rows.push_back(id);
        } else if (graph.isOp(id) && findings.costs[id].unknown > 0) {
            ++unknownOps[graph.name(id)];
        }
    }
    rows = rows.empty() ? graph.ops() : rows;
}

std::vector<std::vector<std::string>> Summary::table() const {
    std::vector<std::vector<std::string>> cells{
        {"Layer", "Output", "Parameters", "FLOPs", "Bytes", "FLOPs/byte", "Time"}};
    for (const NodeId id : rows) {
        const Cost& cost = findings.costs[id];
        const NodeId result = findings.results[id.index()];
        cells.push_back({rowTitle(graph, id), result ? findings.axes.shapeText(graph, result) : "",
                         parametersText(cost), flopsText(cost), cost.bytes > 0 ? bytesText(cost.bytes) : "",
                         cost.flops > 0 ? std::format("{:.1f}", cost.intensity()) : "",
                         cost.ops > 0 ? durationText(static_cast<std::uint64_t>(cost.time)) : ""});
    }
    return cells;
}

SummaryLines Summary::totals() const {
    SummaryLines lines = costTotals(*this);
    addMemory(lines, *this);
    return lines;
}

void Summary::writeText(Output& out) const {
    out += tableText(table(), 2) + "\n";
    for (const auto& [name, value] : totals()) {
        out += printable(std::format("{:<13}{}\n", name, value));
    }
    const std::string nan = nanText(graph);
    out += printable(nan.empty() ? "" : "\n" + nan + "\n");
}

void Summary::writeJson(Output& out) const {
    using namespace json;
    Json total{{"ops", findings.costs.total.ops}};
    addCost(total, findings.costs.total);
    total["unread_parameters"] = countOf(findings.costs.unreadParameters);
    Json head{{"model", graph.fact("model")},
              {"total", total},
              {"unknown_ops", Json::object()},
              {"memory", memoryOf(graph, findings.memory)}};
    for (const auto& [name, count] : unknownOps) {
        head["unknown_ops"][name] = count;
    }
    head["memory"]["peak_bytes_fused"] = countOf(peakAfter);
    addFindings(head, graph, findings.axes);
    beginWith(out, head, "layers");
    writeArray(out, rows, [&](NodeId id) {
        const NodeId result = findings.results[id.index()];
        const bool isLayer = graph.isLayer(id);
        Json row{
            {"id", id.index()},
            {"name", graph.name(id)},
            {"type", isLayer ? Json(graph.module(id).type) : Json()},
            {"depth", graph.depth(id)},
            {"call", isLayer ? graph.layer(id).call : graph.op(id).call},
            {"shape", result ? shapeOf(graph.type(result).shape) : Json()},
            {"dims", findings.axes.of(result).empty() ? Json() : arrayOf(findings.axes.of(result), orNull)},
            {"ops", findings.costs[id].ops}};
        addCost(row, findings.costs[id]);
        return row;
    });
    out += "}\n";
}

} // namespace fusescope
