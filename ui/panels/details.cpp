#include "ui/panels/details.h"

#include "graph/analysis/axes.h"
#include "graph/analysis/cost.h"
#include "graph/analysis/gaps.h"
#include "graph/core/text.h"
#include "graph/export/report.h"

#include <QStringList>

#include <algorithm>
#include <format>
#include <utility>

namespace fusescope {
namespace {

constexpr std::size_t longestList = 40;

QString escaped(std::string_view text) {
    return QString::fromStdString(printable(text)).toHtmlEscaped().replace('\n', "<br>");
}

QString link(NodeId id, std::string_view text) {
    return "<a href='" + QString::number(id.index()) + "'>" + escaped(text) + "</a>";
}

/// A heading, then sections of name and value.
class Sheet {
public:
    Sheet(std::string_view title, std::string_view subtitle)
        : html_("<h3>" + escaped(title) + "</h3><p class='muted'>" + escaped(subtitle) +
                "</p><table cellspacing='0' cellpadding='2'>") {}

    /// Appears with its first row.
    void section(const char* title) {
        heading_ = title;
        rows_ = 0;
    }
    void richRow(std::string_view name, const QString& html) {
        if (html.isEmpty() || ++rows_ > longestList + 1) {
            return;
        }
        if (!heading_.isEmpty()) {
            html_ += "<tr><td colspan='2' class='section'>" + std::exchange(heading_, {}) + "</td></tr>";
        }
        html_ += rows_ > longestList
                     ? QString("<tr><td class='muted'>and more</td></tr>")
                     : "<tr><td class='muted name'>" + escaped(name) + "</td><td>" + html + "</td></tr>";
    }
    void row(std::string_view name, std::string_view text) { richRow(name, escaped(text)); }
    [[nodiscard]] QString html() const { return html_ + "</table>"; }

private:
    QString html_;
    QString heading_;
    std::size_t rows_ = 0;
};

std::string layerTitle(const Graph& graph, NodeId layer) {
    return graph.name(layer).empty() ? graph.module(layer).type : graph.name(layer);
}

QString linkTo(const Graph& graph, NodeId id) {
    if (!id) {
        return {};
    }
    if (graph.isTensor(id)) {
        return link(id, typeText(graph.type(id)));
    }
    return link(id, graph.isOp(id) ? mention(graph, id) : layerTitle(graph, id));
}

QString valueHtml(const Graph& graph, const Value& value) {
    if (const NodeId tensor = value.tensor()) {
        return linkTo(graph, tensor) + (value.written ? " (written)" : "");
    }
    QStringList tensors;
    value.forEachTensor([&](NodeId tensor) { tensors << linkTo(graph, tensor); });
    return tensors.isEmpty() ? escaped(valueText(graph, value)) : tensors.mid(0, longestList).join("<br>");
}

std::string flopsText(std::optional<double> flops) {
    if (!flops) {
        return "unknown";
    }
    return *flops > 0 ? countText(*flops) : "";
}

void addOtherEdges(Sheet& sheet, const Graph& graph, NodeId id) {
    sheet.section("Other dependences");
    for (const Edge& edge : graph.edgesInto(id)) {
        if (edge.kind != EdgeKind::Data) {
            sheet.richRow(std::format("{} from", kindName(edge.kind)), linkTo(graph, edge.from));
        }
    }
    for (const Edge& edge : graph.edgesFrom(id)) {
        if (edge.kind != EdgeKind::Data) {
            sheet.richRow(std::format("{} to", kindName(edge.kind)), linkTo(graph, edge.to));
        }
    }
}

QString describeOp(const Graph& graph, NodeId id) {
    const Op& op = graph.op(id);
    const Schema& schema = graph.schema(id);
    Sheet sheet(schema.overload.empty() ? schema.name : schema.name + "." + schema.overload,
                std::format("Op · {}", categoryName(graph.meaning(id).category)));
    if (const auto& failure = graph.info().failure; failure && failure->node == id) {
        sheet.row("failed", failure->message);
    }
    sheet.richRow("layer", linkTo(graph, graph.parent(id)));
    sheet.row("source", sourceText(graph, id));
    sheet.row("FLOPs", flopsText(flopsOf(graph, id)));
    sheet.row("time", op.fusion || op.folded ? "" : durationText(op.time.duration));
    if (op.fusion) {
        sheet.section("Fused from");
        for (const Fusion::Part& part : op.fusion->parts) {
            sheet.row(part.name, part.layer.empty() ? "–" : part.layer);
        }
        sheet.row("by", join(op.fusion->rules, ", "));
    }
    sheet.section("Arguments");
    for (std::size_t i = 0; i < op.arguments.size(); ++i) {
        sheet.richRow(schema.arguments[i], valueHtml(graph, op.arguments[i]));
    }
    sheet.section("Results");
    for (const NodeId result : graph.results(id)) {
        sheet.richRow(std::to_string(graph.tensor(result).slot), linkTo(graph, result));
    }
    addOtherEdges(sheet, graph, id);
    return sheet.html();
}

QString describeTensor(const Graph& graph, NodeId id) {
    const Tensor& tensor = graph.tensor(id);
    const TensorType& type = graph.type(id);
    Sheet sheet(tensor.name.empty() ? "Tensor" : tensor.name,
                std::format("Tensor · {}", originName(tensor.origin)));
    sheet.row("shape", shapeText(type.shape));
    if (const AxisNames axes = recordedAxisNames(graph); axes.contains(id)) {
        std::vector<std::string> names = axes.at(id);
        std::ranges::replace(names, "", "_");
        sheet.row("axes", join(names, ", "));
    }
    sheet.row("dtype", type.dtype);
    sheet.row("device", type.device);
    sheet.row("layout", type.layout == "strided" ? "" : type.layout);
    sheet.row("strides", type.strides.empty() ? "" : valueText(graph, Value::list(type.strides)));
    sheet.row("size", type.layout == "strided" ? bytesText(byteCount(type)) : "");
    sheet.row("gradient", tensor.requiresGrad ? "required" : "");
    sheet.richRow("made by", linkTo(graph, tensor.producer));
    sheet.section("Read by");
    for (const Edge& edge : graph.edgesFrom(id)) {
        if (const NodeId layer = graph.parent(edge.to); edge.kind == EdgeKind::Data) {
            sheet.richRow(layer ? layerTitle(graph, layer) : "", linkTo(graph, edge.to));
        }
    }
    addOtherEdges(sheet, graph, id);
    return sheet.html();
}

QString describeLayer(const Graph& graph, NodeId id) {
    const Layer& layer = graph.layer(id);
    Sheet sheet(layerTitle(graph, id), "Layer · " + graph.module(id).type);
    sheet.richRow("inside", linkTo(graph, graph.parent(id)));
    sheet.row("call", layer.via == Via::Call ? std::to_string(layer.call)
                                             : std::format("{} ({})", layer.call, viaName(layer.via)));
    sheet.row("mode", layer.training ? "train" : "eval");
    sheet.row("FLOPs", flopsText(flopsByNode(graph)[id.index()]));
    sheet.row("time", durationText(layer.time.duration));
    for (const auto& [title, kind] :
         {std::pair{"Parameters", NodeKind::Param}, {"Layers", NodeKind::Layer}, {"Ops", NodeKind::Op}}) {
        sheet.section(title);
        for (const NodeId child : graph.ids()) {
            if (graph.parent(child) != id || graph.kind(child) != kind) {
                continue;
            }
            if (kind == NodeKind::Op) {
                sheet.richRow(sourceText(graph, child), link(child, shortName(graph.name(child))));
            } else {
                sheet.richRow(kind == NodeKind::Layer ? graph.module(child).type : graph.name(child),
                              linkTo(graph, child));
            }
        }
    }
    return sheet.html();
}

} // namespace

QString describeRecording(const Graph& graph) {
    Sheet sheet(graph.fact("model"), overviewText(graph));
    sheet.row("torch", graph.fact("torch"));
    for (const std::string& note : caveatsOf(graph)) {
        sheet.row("note", note);
    }
    for (const auto& [title, terminals] :
         {std::pair{"Inputs", &graph.info().inputs}, {"Outputs", &graph.info().outputs}}) {
        sheet.section(title);
        for (const Terminal& terminal : *terminals) {
            sheet.richRow(terminal.name, linkTo(graph, terminal.tensor));
        }
    }
    sheet.section("Layers that never ran");
    for (const Module* module : unusedModules(graph)) {
        sheet.row(module->type, module->path);
    }
    return sheet.html() +
           "<p class='muted hint'>Click a box for its details. Double-click a layer to open or close it.</p>";
}

QString describeNode(const Graph& graph, NodeId id) {
    if (graph.isTensor(id)) {
        return describeTensor(graph, id);
    }
    return graph.isOp(id) ? describeOp(graph, id) : describeLayer(graph, id);
}

QString describeCandidate(const Graph& recording, const Candidate& candidate,
                          const std::vector<NodeId>& shownAs) {
    Sheet sheet(candidate.rule, rulesNamed({candidate.rule}).front().summary);
    if (candidate.refusal) {
        sheet.row("blocked", candidate.refusal->reason);
    } else {
        sheet.row("removes", plural(candidate.opsRemoved, "op"));
        sheet.row("saves", bytesText(candidate.bytesSaved) + " of memory traffic");
        sheet.row("runs", candidate.runnable ? "" : "no kernel runs it, so its gain is an estimate");
        sheet.row("note", candidate.caveat);
    }
    sheet.section("Ops");
    for (const NodeId op : candidate.ops) {
        const NodeId layer = recording.parent(op);
        sheet.richRow(layer ? layerTitle(recording, layer) : "",
                      link(shownAs[op.index()], mention(recording, op)));
    }
    return sheet.html();
}

} // namespace fusescope
