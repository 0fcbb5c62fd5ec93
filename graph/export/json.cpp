#include "graph/export/json.h"

#include "graph/analysis/constants.h"
#include "graph/analysis/gaps.h"
#include "graph/core/node_text.h"
#include "graph/export/compile_json.h"
#include "graph/export/json_parts.h"
#include "graph/export/training_json.h"

#include <cmath>

namespace fusescope {
namespace {

using namespace json;

Json valueOf(const Graph& graph, const Value& value) {
    if (const auto* items = value.as<Value::List>()) {
        return arrayOf(*items, [&](const Value& item) { return valueOf(graph, item); });
    }
    if (value.tensor()) {
        return {{"node", value.tensor().index()}};
    }
    if (const auto* integer = value.as<std::int64_t>()) {
        return *integer;
    }
    if (const auto* real = value.as<double>(); real != nullptr && std::isfinite(*real)) {
        return *real;
    }
    if (const auto* flag = value.as<bool>()) {
        return *flag;
    }
    if (const auto* string = value.as<std::string>()) {
        return *string;
    }
    return value.isNone() ? Json() : Json(valueText(graph, value)); // Symbols, and numbers that JSON lacks.
}

class NodeWriter {
public:
    NodeWriter(const Graph& graph, const Findings& findings)
        : graph_(graph), findings_(findings), aliases_(graph), constants_(graph, aliases_) {}

    Json operator()(NodeId id) const {
        Json node{{"id", id.index()},
                  {"kind", kindName(graph_.kind(id))},
                  {"name", graph_.name(id)},
                  {"parent", idOf(graph_.parent(id))},
                  {"depth", graph_.depth(id)}};
        if (graph_.isLayer(id)) {
            addLayer(node, id);
        } else if (graph_.isOp(id)) {
            addOp(node, id);
        } else {
            addTensor(node, id);
        }
        return node;
    }

private:
    static void addTime(Json& node, const Interval& time) {
        node["start_ns"] = time.start;
        node["duration_ns"] = time.duration;
    }

    void addLayer(Json& node, NodeId id) const {
        const Layer& layer = graph_.layer(id);
        node["type"] = graph_.module(id).type;
        node["call"] = layer.call;
        node["via"] = viaName(layer.via);
        if (layer.method) {
            node["method"] = graph_.method(id);
        }
        node["training"] = layer.training;
        addCost(node, findings_.costs[id]);
        addLayerTraining(node, graph_, findings_, id);
        addTime(node, layer.time);
    }

    void addOp(Json& node, NodeId id) const {
        const Op& op = graph_.op(id);
        node["call"] = op.call;
        node["source"] = orNull(sourceText(graph_, id));
        node["source_file"] = graph_.site(id) != nullptr ? Json(graph_.site(id)->file) : Json();
        addCost(node, findings_.costs[id]);
        if (findings_.costs[id].unknown > 0) {
            node["flops"] = node["intensity"] = Json();
        }
        node["live_bytes"] = countOf(findings_.memory.live[graph_.positionOf(id)]);
        node["phase"] = phaseName(op.phase);
        if (op.phase == Phase::Backward || op.phase == Phase::Recompute) {
            node["forward_op"] = idOf(op.forward);
        }
        if (const auto& training = findings_.memory.training) {
            node["live_by_use"] = usesAt(*training, graph_.positionOf(id));
        }
        if (findings_.compiled) {
            node["compiled"] = fateNames.at(static_cast<std::size_t>(findings_.compiled->fateOf(id)));
        }
        node["overload"] = graph_.schema(id).overload;
        node["category"] = categoryName(graph_.meaning(id).category);
        Json& arguments = node["arguments"] = Json::object();
        for (std::size_t i = 0; i < op.arguments.size(); ++i) {
            arguments[graph_.schema(id).arguments[i]] = valueOf(graph_, op.arguments[i]);
        }
        addTime(node, op.time);
        const bool leaks = op.leak != Leak::None && constants_.dependsOnInput(id);
        node["random"] = op.random;
        node["escape"] = leaks && op.leak != Leak::Branch;
        node["branch"] = leaks && op.leak == Leak::Branch;
        node["failed"] = op.outcome != Outcome::Returned && !stopsEarly(graph_, id);
        if (op.folded) {
            node["folded"] = true;
        }
        if (op.helper) {
            node["helper"] = true;
        }
        if (op.fusion) {
            node["fused_from"] =
                arrayOf(op.fusion->parts, [](const Fusion::Part& part) { return idOf(part.op); });
        }
    }

    void addTensor(Json& node, NodeId id) const {
        const TensorType& type = graph_.type(id);
        const Tensor& tensor = graph_.tensor(id);
        node["shape"] = shapeOf(type.shape);
        node["dtype"] = type.dtype;
        if (graph_.kind(id) == NodeKind::Param) {
            node["buffer"] = tensor.origin == Origin::Buffer;
            node["frozen"] = tensor.origin == Origin::Parameter && !tensor.requiresGrad;
        } else {
            const std::vector<std::string>& names = findings_.axes.of(id);
            node["dims"] =
                arrayOf(names.empty() ? std::vector<std::string>(type.shape.size()) : names, orNull);
            node["origin"] = originName(tensor.origin);
            if (tensor.standsIn) {
                node["stands_in"] = true;
            }
        }
        node["device"] = type.device;
        node["layout"] = type.layout;
        node["strides"] = type.layout == "strided" && type.strides.size() == type.shape.size()
                              ? Json(type.strides)
                              : Json();
        node["storage"] = tensor.storage ? Json(tensor.storage.index()) : Json();
        node["requires_grad"] = tensor.requiresGrad;
        if (tensor.values()) {
            node["values"] =
                arrayOf(*tensor.values(), [&](double number) { return valueOf(graph_, {number}); });
        }
        if (const Statistics* seen = tensor.statistics()) {
            node["stats"] = {{"min", seen->min},       {"max", seen->max},  {"mean", seen->mean},
                             {"std", seen->deviation}, {"nan", seen->nans}, {"inf", seen->infinities}};
            node["histogram"] = seen->histogram;
        }
    }

    const Graph& graph_;
    const Findings& findings_;
    Aliases aliases_;
    Constants constants_;
};

} // namespace

void writeJson(Output& out, const Graph& graph) {
    const PassInfo& info = graph.info();
    const auto tensorOf = [](const Terminal& terminal) { return idOf(terminal.tensor); };
    const auto nameOf = [](const Terminal& terminal) { return Json(terminal.name); };
    const Findings findings(graph);
    Json head{
        {"format", 1},
        {"complete", !info.failure},
        {"error", info.failure ? Json{{"message", info.failure->message}, {"node", idOf(info.failure->node)}}
                               : Json()},
        {"inputs", arrayOf(info.inputs, tensorOf)},
        {"outputs", arrayOf(info.outputs, tensorOf)},
        {"input_names", arrayOf(info.inputs, nameOf)},
        {"output_names", arrayOf(info.outputs, nameOf)},
        {"model", graph.fact("model")},
        {"torch", graph.fact("torch")},
        {"notes", caveatsOf(graph)},
        {"unused_layers",
         arrayOf(unusedModules(graph),
                 [](const Module* module) { return Json{{"name", module->path}, {"type", module->type}}; })},
        {"unread_parameters", countOf(findings.costs.unreadParameters)},
        {"memory", memoryOf(graph, findings.memory)},
    };
    addFindings(head, graph, findings.axes);
    addTraining(head, graph, findings);
    if (findings.compiled) {
        head["compile"] = compileJson(*findings.compiled);
    }
    beginWith(out, head, "nodes");
    writeArray(out, graph.ids(), NodeWriter(graph, findings));
    out += ",\n \"edges\":";
    writeArray(out, graph.edges(), [](const Edge& edge) {
        return Json{{"from", edge.from.index()}, {"to", edge.to.index()}, {"kind", kindName(edge.kind)}};
    });
    out += "}\n";
}

} // namespace fusescope
