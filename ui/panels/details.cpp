#include "ui/panels/details.h"

#include "graph/api/index.h"
#include "graph/core/node_text.h"
#include "graph/core/text.h"
#include "graph/export/explaining.h"
#include "graph/export/report.h"
#include "ui/panels/sheet.h"
#include "ui/panels/source_code.h"

#include <QStringList>

#include <algorithm>
#include <fmt/format.h>
#include <utility>

namespace fusescope {
namespace {

class Describer {
public:
    explicit Describer(const Shown& shown, std::size_t copies = 1)
        : graph_(*shown.stage.graph), index_(*shown.index), axes_(*shown.axes), copies_(copies),
          isFused_(shown.stage.matchCount > 0) {}

    [[nodiscard]] QString several(const std::vector<NodeId>& nodes, bool hasCopies) const {
        const Cost total = index_.findings.costs.of(nodes);
        Sheet sheet(fmt::format("{} selected", nodes.size()),
                    plural(total.ops, "op") + " in all" +
                        (hasCopies ? ", counting one copy of each ×N box" : ""));
        addCost(sheet, total);
        sheet.section("Selected");
        for (const NodeId id : nodes | first) {
            sheet.richRow(durationText(static_cast<std::uint64_t>(index_.findings.costs[id].time)),
                          linkTo(id));
        }
        return sheet.html() + "<p class='muted hint'>Ctrl+G makes a group of them.</p>";
    }

    [[nodiscard]] QString recording(const Index& whole) const {
        const Sections& report = whole.report;
        Sheet sheet(graph_.fact("model"),
                    isFused_ ? "With the ticked fusions: " + index_.overview : whole.overview);
        for (const Warning& warning : whole.warnings) {
            sheet.wide("<span class='caution'>" + escaped(warning.text) + "</span>");
        }
        sheet.richRow("first NaN", linkTo(index_.nan));
        for (const Axes::Clash& clash : axes_.clashes() | std::views::take(8)) {
            sheet.richRow("axes clash", linkTo(clash.op));
        }
        sheet.add(report);
        addCost(sheet, index_.findings.costs.total);
        for (const auto& [title, terminals] :
             {std::pair{"Inputs", &graph_.info().inputs}, {"Outputs", &graph_.info().outputs}}) {
            sheet.section(title);
            for (const Terminal& terminal : *terminals | first) {
                sheet.richRow(terminal.name, linkTo(terminal.tensor));
            }
        }

        const MemoryUse none;
        const bool isInReport = std::ranges::count(report, peakTitle, &Section::title) > 0;
        const MemoryUse& memory = isInReport ? none : index_.findings.memory;
        sheet.section("Activations at their peak");
        sheet.richRow(bytesText(memory.peak), linkTo(memory.peakOp));
        for (const NodeId tensor : memory.atPeak | std::views::take(5)) {
            sheet.richRow(bytesText(distinctBytes(graph_.type(tensor))), linkTo(tensor));
        }
        sheet.section("Layers not seen to run");
        for (const Module* module : index_.unused) {
            sheet.row(module->type, module->path);
        }
        return sheet.html() + "<p class='muted hint'>Click a box or an edge for its details.</p>";
    }

    [[nodiscard]] QString op(NodeId id, const std::function<void(Sheet&)>& addMore) const {
        const Op& op = graph_.op(id);
        const Schema& schema = graph_.schema(id);
        Sheet sheet(op.fusion && !op.fusion->name.empty() ? op.fusion->name
                    : schema.overload.empty()             ? schema.name
                                                          : schema.name + "." + schema.overload,
                    fmt::format("Op · {}", categoryName(graph_.meaning(id).category)));
        addAlerts(sheet, id);
        sheet.richRow("layer", linkTo(graph_.parent(id)));
        if (const Site* site = graph_.site(id)) {
            const QString context = contextOf(*site);
            sheet.richRow(
                "source",
                escaped(sourceText(graph_, id)) +
                    (context.isEmpty() ? "" : " · " + link(Target::Editor, id.index(), "Open in editor")));
            sheet.wide(context);
        }
        if (addMore) {
            addMore(sheet);
        }
        if (op.fusion) {
            sheet.section("Fused from");
            sheet.row("by", join(op.fusion->rules, ", "));
            for (const Fusion::Part& part : op.fusion->parts | first) {
                sheet.row(std::string(shortName(graph_.schema(part.schema).name)),
                          part.module ? graph_.modules()[part.module.index()].path : "–");
            }
        }
        sheet.section("Arguments");
        for (std::size_t i = 0; i < std::min(op.arguments.size(), Index::mostListed); ++i) {
            sheet.richRow(schema.arguments[i], valueHtml(op.arguments[i]));
        }
        sheet.section("Results");
        for (std::size_t i = 0; i < std::min<std::size_t>(op.resultCount, Index::mostListed); ++i) {
            const NodeId result(op.firstResult.index() + i);
            sheet.richRow(std::to_string(graph_.tensor(result).slot), linkTo(result) + rangeOf(result));
            const Statistics* seen = graph_.tensor(result).statistics();
            sheet.row("", seen != nullptr ? histogramText(*seen) : "");
        }
        addCost(sheet, index_.findings.costs[id], op.fusion && op.fusion->isTimed);
        addKin(sheet, id, "Other invocations from this line");
        addOtherEdges(sheet, id);
        return sheet.html();
    }

    [[nodiscard]] QString tensor(NodeId id) const {
        const Tensor& tensor = graph_.tensor(id);
        const TensorType& type = graph_.type(id);
        Sheet sheet(!tensor.name().empty() ? tensor.name()
                    : tensor.producer ? fmt::format("Result of {}", shortName(graph_.name(tensor.producer)))
                                      : "Unnamed",
                    fmt::format("Tensor · {}", originName(tensor.origin)));
        addAlerts(sheet, id);
        sheet.row("stands for", tensor.standsIn ? "the parameter of this name" : "");
        sheet.row("shape", axes_.shapeText(graph_, id));
        sheet.row("dtype", type.dtype);
        sheet.row("device", type.device);
        sheet.row("layout", type.layout == "strided" ? "" : type.layout);
        sheet.row("strides", type.strides.empty() ? "" : valueText(graph_, Value::list(type.strides)));
        sheet.row("size", type.layout == "strided" || type.stored ? bytesText(byteCount(type)) : "");
        sheet.row("gradient", tensor.requiresGrad                  ? "required"
                              : tensor.origin == Origin::Parameter ? "frozen"
                                                                   : "");
        sheet.row("value", tensor.values() && tensor.values()->size() == 1
                               ? numberText(tensor.values()->front())
                               : "");
        sheet.richRow("made by", linkTo(tensor.producer));
        if (const Statistics* seen = tensor.statistics()) {
            sheet.section("Values");
            sheet.row(std::string(measuredOf(type)), fmt::format("{:.5g} to {:.5g}", seen->min, seen->max));
            sheet.row("histogram", histogramText(*seen));
            sheet.row("mean", fmt::format("{:.5g} ± {:.5g}", seen->mean, seen->deviation));
            sheet.row("NaN", grouped(seen->nans));
            sheet.row("infinite", grouped(seen->infinities));
        }
        sheet.section("Read by");
        for (const Edge& edge : graph_.edgesFrom(id) | first) {
            if (const NodeId layer = graph_.parent(edge.to); edge.kind == EdgeKind::Data) {
                sheet.richRow(layer ? layerTitle(layer) : "", linkTo(edge.to));
            }
        }
        addKin(sheet, id, "Aliases: on the same memory");
        addOtherEdges(sheet, id);
        return sheet.html();
    }

    [[nodiscard]] QString layer(NodeId id, const std::function<void(Sheet&)>& addMore) const {
        const Layer& layer = graph_.layer(id);
        Sheet sheet(layerTitle(id), "Layer · " + calleeText(graph_, id));
        addAlerts(sheet, id);
        sheet.richRow("inside", linkTo(graph_.parent(id)));
        sheet.row("call", layer.via == Via::Call ? std::to_string(layer.call)
                                                 : fmt::format("{} ({})", layer.call, viaName(layer.via)));
        sheet.row("mode", layer.training ? "train" : "eval");
        sheet.richRow("output", linkTo(index_.findings.results[id]));
        addCost(sheet, index_.findings.costs[id]);
        if (addMore) {
            addMore(sheet);
        }
        addKin(sheet, id, "Other calls");
        const auto contents = index_.contentsOf(id);
        for (const auto& [kind, title] : {std::pair{NodeKind::Param, "Parameters and buffers"},
                                          {NodeKind::Layer, "Layers"},
                                          {NodeKind::Op, "Ops"}}) {
            sheet.section(title);
            for (const NodeId child : contents | std::views::filter([&, wanted = kind](NodeId each) {
                                          return graph_.kind(each) == wanted;
                                      })) {
                if (graph_.isOp(child)) {
                    sheet.richRow(sourceText(graph_, child),
                                  link(Target::Shown, child.index(), shortName(graph_.name(child))));
                } else {
                    sheet.richRow(graph_.isLayer(child) ? graph_.module(child).type
                                                        : relativePath(graph_.name(child), graph_.name(id)),
                                  linkTo(child));
                }
            }
        }
        return sheet.html();
    }

private:
    static constexpr auto first = std::views::take(Index::mostListed);

    [[nodiscard]] std::string layerTitle(NodeId id) const {
        return graph_.name(id).empty() ? graph_.module(id).type : graph_.name(id);
    }

    [[nodiscard]] QString linkTo(NodeId id) const {
        if (!id) {
            return {};
        }
        return link(Target::Shown, id.index(),
                    graph_.isTensor(id) ? axes_.typeText(graph_, id)
                    : graph_.isOp(id)   ? mention(graph_, id)
                                        : layerTitle(id));
    }

    [[nodiscard]] QString rangeOf(NodeId id) const {
        const Statistics* seen = graph_.tensor(id).statistics();
        return seen != nullptr
                   ? "<br>" + escaped(fmt::format("{} {:.4g} to {:.4g}{}", measuredOf(graph_.type(id)),
                                                  seen->min, seen->max,
                                                  seen->nans > 0 ? ", " + plural(seen->nans, "NaN") : ""))
                   : QString();
    }

    [[nodiscard]] QString valueHtml(const Value& value) const {
        if (const NodeId id = value.tensor()) {
            return linkTo(id) + (value.written ? " (written)" : "") + rangeOf(id);
        }
        const auto* items = value.as<Value::List>();
        if (items == nullptr ||
            (items->size() < Index::mostListed && std::ranges::none_of(*items, [](const Value& item) {
                 return static_cast<bool>(item.tensor());
             }))) {
            return escaped(valueText(graph_, value));
        }
        QStringList lines;
        for (const Value& item : *items | first) {
            lines << (std::cmp_equal(lines.size(), Sheet::longestList) ? "and more" : valueHtml(item));
        }
        return lines.join("<br>");
    }

    void addAlerts(Sheet& sheet, NodeId id) const {
        const auto alert = [&](const char* kind, std::string_view text) {
            sheet.wide(QString("<span class='") + kind + "'>" + escaped(text) + "</span>");
        };
        if (const auto& failure = graph_.info().failure; failure && failure->node == id) {
            alert("danger", (failure->isCutOff ? "" : "The pass failed here. ") + failure->message);
        }
        if (index_.nan == id) {
            alert("caution", graph_.isOp(id) ? "It made the first NaN." : "It holds the first NaN.");
        }
        for (const Axes::Clash& clash : std::ranges::equal_range(axes_.clashes(), id, {}, &Axes::Clash::op)) {
            alert("caution", clash.text);
        }
    }

    void addCost(Sheet& sheet, const Cost& cost, bool isTimed = false) const {
        const Cost& total = index_.findings.costs.total;
        const auto withShare = [&](const std::string& text, double Cost::* field) {
            return cost.*field > 0 && cost.*field < total.*field
                       ? fmt::format("{} · {:.1f}%", text, 100 * cost.*field / total.*field)
                       : text;
        };
        sheet.section(std::array{"Cost", "Cost of this one copy", "Cost, with the ticked fusions",
                                 "Cost of this one copy, with the ticked fusions"}
                          .at((copies_ > 1 ? 1U : 0U) + (isFused_ ? 2U : 0U)));
        const std::string unfused = durationText(static_cast<std::uint64_t>(cost.unfusedTime));
        sheet.row(
            "time",
            cost.time > 0
                ? withShare(durationText(static_cast<std::uint64_t>(cost.time)), &Cost::time) +
                      (isTimed    ? ", measured fused"
                       : isFused_ ? " as a sum of ops that were timed apart; Fusions has the whole pass"
                                  : " inside ops, " + index_.times) +
                      (cost.unfusedTime == 0 ? ""
                       : cost.unfusedTime == cost.time
                           ? ". That is what its parts took: it has not been timed fused."
                           : ". Fused ops that have not been timed count as their parts: " + unfused + ".")
                : "");
        sheet.row("FLOPs", withShare(flopsText(cost), &Cost::flops));
        sheet.row("pointwise", cost.pointwise > 0 ? countText(cost.pointwise) + " entries" : "");
        sheet.row("bytes", cost.bytes > 0 ? withShare(bytesText(cost.bytes), &Cost::bytes) : "");
        sheet.row("intensity", cost.flops > 0 ? fmt::format("{:.3g} FLOPs a byte", cost.intensity()) : "");
        sheet.row("parameters", cost.parameters > 0
                                    ? grouped(cost.parameters) +
                                          (cost.frozen > 0 ? ", " + grouped(cost.frozen) + " frozen" : "")
                                    : "");
    }

    void addKin(Sheet& sheet, NodeId id, const char* title) const {
        sheet.section(title);
        for (const auto& [name, other] :
             {std::pair{"previous", index_.kin.of(id).previous}, {"next", index_.kin.of(id).next}}) {
            if (other && graph_.isTensor(other)) {
                sheet.richRow(name, linkTo(other));
            } else if (other) {
                sheet.richRow(name,
                              link(Target::Shown, other.index(),
                                   graph_.isOp(other) ? whereText(graph_, other)
                                                      : fmt::format("call {}", graph_.layer(other).call)));
            }
        }
    }

    void addOtherEdges(Sheet& sheet, NodeId id) const {
        sheet.section("Other dependences");
        for (const Edge& edge : graph_.edgesInto(id) | std::views::reverse | first) {
            if (edge.kind != EdgeKind::Data) {
                sheet.richRow(fmt::format("{} from", kindName(edge.kind)), linkTo(edge.from));
            }
        }
        for (const Edge& edge : graph_.edgesFrom(id) | first) {
            if (edge.kind != EdgeKind::Data) {
                sheet.richRow(fmt::format("{} to", kindName(edge.kind)), linkTo(edge.to));
            }
        }
    }

    const Graph& graph_;
    const Index& index_;
    const Axes& axes_;
    std::size_t copies_;
    bool isFused_;
};

} // namespace

QString describeRecording(const Shown& shown, const Index& whole) {
    return Describer(shown).recording(whole);
}

QString describeSeveral(const Shown& shown, std::vector<NodeId> nodes, bool hasCopies) {
    const Graph& graph = *shown.stage.graph;
    const std::set<NodeId> all(nodes.begin(), nodes.end());
    std::erase_if(nodes, [&](NodeId id) { // What is inside a selected layer is counted with that.
        NodeId around = graph.parent(id);
        while (around && !all.contains(around)) {
            around = graph.parent(around);
        }
        return graph.isTensor(id) || around;
    });
    std::ranges::sort(nodes);
    return Describer(shown).several(nodes, hasCopies);
}

QString describeNode(const Shown& shown, NodeId id, std::size_t copies,
                     const std::function<void(Sheet&)>& addMore) {
    const Graph& graph = *shown.stage.graph;
    const Describer describer(shown, copies);
    return graph.isTensor(id) ? describer.tensor(id)
           : graph.isOp(id)   ? describer.op(id, addMore)
                              : describer.layer(id, addMore);
}

} // namespace fusescope
