#include "graph/export/json.h"

#include "graph/analysis/axes.h"
#include "graph/analysis/cost.h"
#include "graph/analysis/gaps.h"
#include "graph/core/text.h"

#include <nlohmann/json.hpp>

#include <cmath>

namespace fusescope {
namespace {

using Json = nlohmann::ordered_json;

std::string text(const Json& json) {
    return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

Json idOf(NodeId id) {
    return id ? Json(id.index()) : Json();
}

template <class Items, class Convert>
Json arrayOf(const Items& items, const Convert& convert) {
    Json array = Json::array();
    for (const auto& item : items) {
        array.push_back(convert(item));
    }
    return array;
}

Json countOf(double count) {
    return count < 1e19 ? Json(static_cast<std::uint64_t>(count)) : Json(count);
}

Json orNull(const std::string& value) {
    return value.empty() ? Json() : Json(value);
}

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
    explicit NodeWriter(const Graph& graph)
        : graph_(graph), flops_(flopsByNode(graph)), axes_(recordedAxisNames(graph)), aliases_(graph),
          constants_(graph, aliases_) {}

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
        node["training"] = layer.training;
        node["flops"] = countOf(flops_[id.index()]);
        addTime(node, layer.time);
    }

    void addOp(Json& node, NodeId id) const {
        const Op& op = graph_.op(id);
        node["call"] = op.call;
        node["source"] = orNull(sourceText(graph_, id));
        node["source_file"] = graph_.site(id) != nullptr ? Json(graph_.site(id)->file) : Json();
        node["flops"] = flopsOf(graph_, id) ? countOf(flops_[id.index()]) : Json();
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
        node["failed"] = op.outcome != Outcome::Returned;
        if (op.folded) {
            node["folded"] = true;
        }
        if (op.fusion) {
            node["fused_from"] =
                arrayOf(op.fusion->parts, [](const Fusion::Part& part) { return idOf(part.op); });
        }
    }

    void addTensor(Json& node, NodeId id) const {
        const TensorType& type = graph_.type(id);
        const Tensor& tensor = graph_.tensor(id);
        node["shape"] =
            arrayOf(type.shape, [](std::int64_t size) { return size == raggedSize ? Json() : Json(size); });
        node["dtype"] = type.dtype;
        if (graph_.kind(id) == NodeKind::Param) {
            node["buffer"] = tensor.origin == Origin::Buffer;
        } else {
            const auto named = axes_.find(id);
            node["dims"] = arrayOf(
                named != axes_.end() ? named->second : std::vector<std::string>(type.shape.size()), orNull);
            node["origin"] = originName(tensor.origin);
        }
        node["device"] = type.device;
        node["layout"] = type.layout;
        node["strides"] = type.layout == "strided" ? Json(type.strides) : Json();
        node["storage"] = tensor.storage ? Json(tensor.storage.index()) : Json();
        node["requires_grad"] = tensor.requiresGrad;
    }

    const Graph& graph_;
    std::vector<double> flops_;
    AxisNames axes_;
    Aliases aliases_;
    Constants constants_;
};

/// One item is in memory at a time.
template <class Items, class Convert>
void writeArray(Output& out, const Items& items, const Convert& convert) {
    const char* separator = "\n  ";
    out += '[';
    for (const auto& item : items) {
        out += std::exchange(separator, ",\n  ");
        out += text(convert(item));
    }
    out += ']';
}

} // namespace

void writeJson(Output& out, const Graph& graph) {
    const PassInfo& info = graph.info();
    const auto tensorOf = [](const Terminal& terminal) { return idOf(terminal.tensor); };
    const auto nameOf = [](const Terminal& terminal) { return Json(terminal.name); };
    std::string head = text({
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
    });
    head.pop_back();
    out += head + ",\n \"nodes\":";
    writeArray(out, graph.ids(), NodeWriter(graph));
    out += ",\n \"edges\":";
    writeArray(out, graph.edges(), [](const Edge& edge) {
        return Json{{"from", edge.from.index()}, {"to", edge.to.index()}, {"kind", kindName(edge.kind)}};
    });
    out += "}\n";
}

void writeJson(Output& out, const Fusions& fusions) {
    out += "{\"candidates\":";
    writeArray(out, std::views::iota(std::size_t{0}, fusions.candidates.size()), [&](std::size_t id) {
        const Candidate& candidate = fusions.candidates[id];
        return Json{{"id", id},
                    {"rule", candidate.rule},
                    {"ops", arrayOf(candidate.ops, idOf)},
                    {"status", candidate.refusal ? "blocked" : "legal"},
                    {"reason", candidate.refusal ? Json(candidate.refusal->reason) : Json()},
                    {"selected", fusions.defaultPlan.contains(id)},
                    {"runnable", candidate.runnable},
                    {"bytes_saved", countOf(candidate.bytesSaved)},
                    {"verified", nullptr},
                    {"ops_removed", candidate.opsRemoved},
                    {"needs", candidate.needs},
                    {"obstacle", idOf(candidate.refusal ? candidate.refusal->obstacle : NodeId())},
                    {"caveat", orNull(candidate.caveat)}};
    });
    out += ",\n \"plan\":" +
           text({{"ops_before", fusions.opsBefore}, {"ops_after", fusions.opsAfter}, {"verified", nullptr}}) +
           "}\n";
}

} // namespace fusescope
