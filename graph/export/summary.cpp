#include "graph/export/summary.h"

#include "graph/core/node_text.h"
#include "graph/core/path_range.h"
#include "graph/core/text.h"
#include "graph/export/compile_json.h"
#include "graph/export/csv.h"
#include "graph/export/explaining.h"
#include "graph/export/json_parts.h"
#include "graph/export/report.h"
#include "graph/export/training_json.h"

#include <algorithm>
#include <fmt/format.h>

namespace fusescope {
namespace {

std::string rowTitle(const Summary& summary, const CostRow& row) {
    const Graph& graph = summary.graph;
    const NodeId id = row.nodes.front();
    if (summary.options.by == GroupBy::Source) {
        return row.name.empty() ? "(no line outside torch)" : sourceText(graph, id);
    }
    if (summary.options.by != GroupBy::Layer || graph.isOp(id)) {
        return row.name;
    }
    const bool isRanked = summary.options.top.has_value();
    const std::string name =
        isRanked ? pathRange(graph, row.nodes, [&](NodeId each) { return graph.name(each); }) : row.name;
    const std::uint32_t call = graph.layer(id).call;
    return std::string(isRanked ? 0 : std::size_t{2} * graph.depth(id), ' ') +
           (name.empty() ? graph.module(id).type : fmt::format("{} ({})", name, graph.module(id).type)) +
           (row.nodes.size() > 1 ? fmt::format(" ×{}", grouped(row.nodes.size()))
            : call > 0           ? fmt::format(" #{}", call)
                                 : "");
}

std::string outputText(const Summary& summary, const CostRow& row) {
    const auto textOf = [&](NodeId id) {
        const NodeId result = summary.findings.results[id];
        return result ? summary.findings.axes.shapeText(summary.graph, result) : "";
    };
    const std::string first = textOf(row.nodes.front());
    return std::ranges::all_of(row.nodes, [&](NodeId id) { return textOf(id) == first; }) ? first : "varies";
}

/// Those with no row inside them.
std::vector<CostRow> innermost(const Graph& graph, std::vector<CostRow> rows) {
    std::vector<bool> holdsRow(graph.size());
    for (const CostRow& row : rows) {
        for (const NodeId id : row.nodes) {
            if (const NodeId parent = graph.parent(id)) {
                holdsRow[parent.index()] = true;
            }
        }
    }
    std::erase_if(rows, [&](const CostRow& row) { return holdsRow[row.nodes.front().index()]; });
    return rows;
}

std::string parametersText(const Cost& cost) {
    const char* mark = cost.frozen == 0 ? "" : cost.frozen == cost.parameters ? " frozen" : " part frozen";
    return cost.parameters > 0 ? grouped(cost.parameters) + mark : "";
}

/// For an amount that includes all that is inside a layer. A class may hold layers of its own kind.
double sumOver(const Graph& graph, const CostRow& row, const auto& amountOf) {
    double sum = 0;
    for (const NodeId id : row.nodes) {
        NodeId outer = graph.parent(id);
        while (outer && !std::ranges::binary_search(row.nodes, outer)) {
            outer = graph.parent(outer);
        }
        sum += outer ? 0 : static_cast<double>(amountOf(id));
    }
    return sum;
}

using SummaryLines = std::vector<std::pair<std::string, std::string>>;

SummaryLines costTotals(const Summary& summary) {
    const Costs& costs = summary.findings.costs;
    const Cost& total = costs.total;
    std::vector<std::string> remarks;
    if (total.frozen > 0) {
        remarks.push_back(grouped(total.frozen) + " frozen");
    }
    if (costs.unreadParameters > 0) {
        remarks.push_back(grouped(costs.unreadParameters) + " that no op read");
    }
    SummaryLines lines{{"Parameters", grouped(total.parameters + costs.unreadParameters) +
                                          (remarks.empty() ? "" : ", with " + join(remarks, " and "))},
                       {"FLOPs", fmt::format("{}, and {} entries through pointwise ops", grouped(total.flops),
                                             countText(total.pointwise))}};
    for (const auto& [name, count] : costs.unknownOps) {
        lines.emplace_back("", fmt::format("unknown for {} ({})", shortName(name), plural(count, "call")));
    }
    lines.emplace_back("Bytes moved",
                       fmt::format("{}, or {:.3g} FLOPs a byte", bytesText(total.bytes), total.intensity()));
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
    if (memory.training) {
        lines.emplace_back("Peak memory",
                           fmt::format("{} beyond what was there before the pass, and {} in all",
                                       bytesText(memory.peak),
                                       bytesText(memory.training->total[memory.training->peak])));
        lines.emplace_back("Saved", bytesText(memory.training->saved) + " for the backward pass" +
                                        (memory.training->saved > std::ranges::max(memory.training->byUse.at(
                                                                      static_cast<std::size_t>(Use::Saved)))
                                             ? ", though not all at once"
                                             : ""));
        return;
    }
    lines.emplace_back(
        "Peak memory",
        fmt::format("{} of activations, at {}{}", bytesText(memory.peak), whereText(graph, memory.peakOp),
                    summary.peakAfter ? "; " + bytesText(*summary.peakAfter) + " once fused" : ""));
    for (const NodeId tensor : memory.atPeak | std::views::take(mostTensors)) {
        const NodeId producer = graph.tensor(tensor).producer;
        lines.emplace_back(
            "", fmt::format("{:>9}  {} from {}", bytesText(distinctBytes(graph.type(tensor))),
                            summary.findings.axes.shapeText(graph, tensor),
                            producer ? whereText(graph, producer)
                                     : fmt::format("the {} {}", originName(graph.tensor(tensor).origin),
                                                   graph.name(tensor))));
    }
    if (memory.atPeak.size() > mostTensors) {
        lines.emplace_back("", fmt::format("and {} more", grouped(memory.atPeak.size() - mostTensors)));
    }
}

} // namespace

Summary::Summary(const Graph& recording, std::optional<double> fusedPeak, const SummaryOptions& wanted)
    : graph(recording), findings(recording), options(wanted), peakAfter(fusedPeak) {
    const bool byLayer = options.by == GroupBy::Layer;
    rows =
        byLayer ? layerRows(graph, options.depth.value_or(2), options.fold) : groupedRows(graph, options.by);
    if (byLayer && options.top) {
        rows = innermost(graph, std::move(rows));
    }
    if (!byLayer || options.top) {
        std::ranges::stable_sort(rows, std::greater(), [](const CostRow& row) { return row.cost.time; });
    }
    if (byLayer && options.top) {
        timeInNoRow = findings.costs.total.time;
        std::ranges::for_each(rows, [&](const CostRow& row) { timeInNoRow -= row.cost.time; });
    }
    rowsLeftOut = rows.size() - std::min(rows.size(), options.top.value_or(rows.size()));
    rows.resize(rows.size() - rowsLeftOut);
}

std::vector<std::vector<std::string>> Summary::table() const {
    const bool byLayer = options.by == GroupBy::Layer;
    std::vector<std::vector<std::string>> cells{
        {std::array{"Layer", "Op", "Class", "Source"}.at(static_cast<std::size_t>(options.by)),
         byLayer ? "Output" : "Calls", "Parameters", "FLOPs", "Bytes", "FLOPs/byte", "Time", "Share"}};
    const auto& training = findings.memory.training;
    const bool hasKernels = findings.compiled && byLayer;
    std::vector<std::string>& heading = cells.front();
    if (graph.isTrainingStep()) {
        heading.emplace_back("Backward FLOPs");
        heading.emplace_back("Backward time");
    }
    if (training) {
        heading.emplace_back("Saved");
    }
    if (hasKernels) {
        heading.emplace_back("Kernels");
    }
    for (const CostRow& row : rows) {
        const Cost& cost = row.cost;
        cells.push_back(
            {rowTitle(*this, row), byLayer ? outputText(*this, row) : grouped(row.nodes.size()),
             parametersText(cost), flopsText(cost), cost.bytes > 0 ? bytesText(cost.bytes) : "",
             cost.flops > 0 ? fmt::format("{:.1f}", cost.intensity()) : "",
             cost.ops > 0 ? durationText(static_cast<std::uint64_t>(cost.time)) : "",
             cost.time > 0 ? fmt::format("{:.1f}%", 100 * cost.time / findings.costs.total.time) : ""});
        if (graph.isTrainingStep()) {
            cells.back().push_back(cost.backwardFlops > 0 ? countText(cost.backwardFlops) : "");
            cells.back().push_back(
                cost.backwardTime > 0 ? durationText(static_cast<std::uint64_t>(cost.backwardTime)) : "");
        }
        if (training) {
            const double saved =
                sumOver(graph, row, [&](NodeId id) { return training->savedIn[id.index()]; });
            cells.back().push_back(saved > 0 ? bytesText(saved) : "");
        }
        if (hasKernels) {
            cells.back().push_back(
                grouped(sumOver(graph, row, [&](NodeId id) { return findings.compiled->kernelsIn(id); })));
        }
    }
    return cells;
}

std::string Summary::remark() const {
    std::vector<std::string> sentences;
    if (options.by == GroupBy::Class) {
        sentences.emplace_back("A class counts all that runs inside its layers, so the rows overlap.");
    } else if (options.by == GroupBy::Layer &&
               std::ranges::any_of(rows, [](const CostRow& row) { return row.nodes.size() > 1; })) {
        sentences.emplace_back("A row with ×N has the costs of all N together.");
    }
    if (graph.isTrainingStep()) {
        sentences.emplace_back(
            options.by == GroupBy::Op
                ? "A backward op counts under its own name: the backward of linear is in mm."
                : "FLOPs, bytes and time are those of both passes together.");
    }
    if (rowsLeftOut > 0) {
        sentences.push_back(fmt::format("Left out: {}.", plural(rowsLeftOut, "faster row")));
    }
    if (timeInNoRow > 0 && (rows.empty() || timeInNoRow > rows.back().cost.time)) {
        sentences.push_back(
            fmt::format("Another {} is in ops outside these layers and the faster ones; --by op shows it.",
                        durationText(static_cast<std::uint64_t>(timeInNoRow))));
    }
    return join(sentences, " ");
}

SummaryLines Summary::totals() const {
    SummaryLines lines = costTotals(*this);
    addMemory(lines, *this);
    return lines;
}

void Summary::writeText(Output& out) const {
    out += tableText(table(), options.by == GroupBy::Layer ? 2 : 1) +
           (remark().empty() ? "" : remark() + "\n") + "\n";
    for (const auto& [name, value] : totals()) {
        out += printable(fmt::format("{:<13}{}\n", name, value));
    }
    out += sectionsText(explainRecording(graph, findings, options.room));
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
    for (const auto& [name, count] : findings.costs.unknownOps) {
        head["unknown_ops"][name] = count;
    }
    head["memory"]["peak_bytes_fused"] =
        findings.memory.training || !peakAfter ? Json() : countOf(*peakAfter);
    addTraining(head, graph, findings, options.room);
    if (findings.compiled) {
        head["compile"] = compileJson(*findings.compiled);
    }
    addFindings(head, graph, findings.axes);
    head["rows_left_out"] = rowsLeftOut;
    if (options.by != GroupBy::Layer) {
        head["by"] = groupByNames.at(static_cast<std::size_t>(options.by));
        beginWith(out, head, "groups");
        writeArray(out, rows, [](const CostRow& group) {
            Json row{{"name", orNull(group.name)}, {"calls", group.nodes.size()}, {"ops", group.cost.ops}};
            addCost(row, group.cost);
            return row;
        });
        out += "}\n";
        return;
    }
    beginWith(out, head, "layers");
    writeArray(out, rows, [&](const CostRow& layer) {
        const NodeId id = layer.nodes.front();
        const NodeId result = findings.results[id];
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
        addLayerTraining(row, graph, findings, id);
        return row;
    });
    out += "}\n";
}

void Summary::writeCsv(Output& out) const {
    if (options.by != GroupBy::Layer) {
        writeGroupsCsv(out, rows);
        return;
    }
    std::vector<NodeId> nodes;
    std::ranges::transform(rows, std::back_inserter(nodes),
                           [](const CostRow& row) { return row.nodes.front(); });
    fusescope::writeCsv(out, graph, findings, nodes);
}

} // namespace fusescope
