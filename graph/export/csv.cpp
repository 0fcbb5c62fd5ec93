#include "graph/export/csv.h"

#include "graph/core/node_text.h"
#include "graph/core/text.h"

#include <algorithm>
#include <fmt/format.h>

namespace fusescope {
namespace {

/// A spreadsheet runs a cell that starts with one of = + - @ as a formula, even in quotes. An
/// apostrophe before it keeps it text.
std::string cell(std::string_view raw) {
    std::string text = printable(raw);
    const std::size_t first = text.find_first_not_of(" \n");
    const bool isFormula =
        first != std::string::npos && std::string_view("=+-@").find(text[first]) != std::string_view::npos;
    if (!isFormula && text.find_first_of(",;\"\n") == std::string::npos) {
        return text;
    }
    std::string quoted = isFormula ? "\"'" : "\"";
    for (const char c : text) {
        quoted.append(c == '"' ? 2 : 1, c);
    }
    return quoted + '"';
}

} // namespace

void writeCsv(Output& out, const Graph& graph, const Findings& findings, const std::vector<NodeId>& nodes) {
    out += "id,kind,layer,name,depth,call,shape,dtype,parameters,frozen_parameters,flops,unknown_flops,"
           "pointwise,"
           "bytes,intensity,time_ns,source\r\n";
    for (const NodeId id : nodes) {
        const bool isOp = graph.isOp(id);
        const NodeId layer = isOp ? graph.parent(id) : id;
        const NodeId result = findings.results[id];
        const Cost& cost = findings.costs[id];
        // Excel reads CSV as ANSI.
        const std::string shape = withPlainCrosses(result ? findings.axes.shapeText(graph, result) : "");
        out += fmt::format("{},{},{},{},{},{},{},{},{:.0f},{:.0f},{},{},{:.0f},{:.0f},{:.4g},{:.0f},{}\r\n",
                           id.index(), kindName(graph.kind(id)), cell(layer ? graph.name(layer) : ""),
                           cell(isOp ? graph.name(id) : graph.module(id).type), graph.depth(id),
                           isOp ? graph.op(id).call : graph.layer(id).call, cell(shape),
                           cell(result ? graph.type(result).dtype : ""), cost.parameters, cost.frozen,
                           isOp && cost.unknown > 0 ? "" : fmt::format("{:.0f}", cost.flops), cost.unknown,
                           cost.pointwise, cost.bytes, cost.intensity(), cost.time,
                           cell(isOp ? sourceText(graph, id) : ""));
    }
}

void writeCsv(Output& out, const Graph& graph) {
    std::vector<NodeId> nodes;
    std::ranges::copy_if(graph.ids(), std::back_inserter(nodes),
                         [&](NodeId id) { return !graph.isTensor(id); });
    writeCsv(out, graph, Findings(graph), nodes);
}

void writeGroupsCsv(Output& out, const std::vector<CostRow>& groups) {
    out += "name,calls,ops,parameters,frozen_parameters,flops,unknown_flops,pointwise,bytes,intensity,time_"
           "ns\r\n";
    for (const auto& [name, nodes, cost] : groups) {
        out += fmt::format("{},{},{},{:.0f},{:.0f},{},{},{:.0f},{:.0f},{:.4g},{:.0f}\r\n", cell(name),
                           nodes.size(), cost.ops, cost.parameters, cost.frozen,
                           cost.unknown > 0 && cost.flops == 0 ? "" : fmt::format("{:.0f}", cost.flops),
                           cost.unknown, cost.pointwise, cost.bytes, cost.intensity(), cost.time);
    }
}

} // namespace fusescope
