#include "graph/export/trace.h"

#include "graph/analysis/phases.h"
#include "graph/core/node_text.h"
#include "graph/export/json_parts.h"
#include "graph/export/outline.h"
#include "graph/export/report.h"

#include <algorithm>

namespace fusescope {
namespace {

json::Json traceEvent(const char* phase, std::uint64_t nanoseconds) {
    return {{"ph", phase}, {"ts", static_cast<double>(nanoseconds) / 1000}, {"pid", 1}, {"tid", 1}};
}

json::Json beginEvent(const Graph& graph, const Findings& findings, NodeId id, std::uint64_t now) {
    const bool isOp = graph.isOp(id);
    const Cost& cost = findings.costs[id];
    const NodeId result = findings.results[id];
    json::Json event = traceEvent("B", now);
    event["name"] = isOp ? graph.name(id) : graph.name(id).empty() ? graph.module(id).type : graph.name(id);
    event["cat"] = isOp ? "op" : "layer";
    json::Json& args = event["args"] = {{"id", id.index()}, {"bytes", json::countOf(cost.bytes)}};
    args["flops"] = cost.unknown > 0 ? json::Json(flopsText(cost)) : json::countOf(cost.flops);
    args[isOp ? "source" : "class"] = isOp ? sourceText(graph, id) : graph.module(id).type;
    args["output"] = result ? findings.axes.typeText(graph, result) : "";
    return event;
}

} // namespace

void writeTrace(Output& out, const Graph& recording) {
    using json::Json;
    const std::optional<Projection> step =
        recording.isTrainingStep() ? std::optional(projectionOf(recording, Phases::Both)) : std::nullopt;
    const Graph& graph = step ? step->graph : recording;
    Findings findings(graph);
    if (step) { // It has the same ops in the same order.
        findings.memory.live = MemoryUse(recording).live;
    }
    const Outline outline(graph, {});
    const std::string times = "Time in ops, " + timesText(graph) + ", set end to end";
    const auto nameEvent = [](const char* what, const std::string& name) {
        return json::text({{"ph", "M"}, {"pid", 1}, {"tid", 1}, {"name", what}, {"args", {{"name", name}}}});
    };
    json::beginWith(
        out, {{"displayTimeUnit", "ns"}, {"otherData", {{"model", graph.fact("model")}, {"times", times}}}},
        "traceEvents");
    out += "[\n" + nameEvent("process_name", graph.fact("model")) + ",\n" + nameEvent("thread_name", times);
    const auto put = [&](const Json& event) { out += ",\n" + json::text(event); };

    std::uint64_t now = 0;
    std::vector<std::size_t> ends;
    for (std::size_t place = 1; place < outline.size(); ++place) {
        const NodeId id = outline[place];
        Json event = beginEvent(graph, findings, id, now);
        event["args"]["id"] = json::idOf(step ? step->recorded[id.index()] : id);
        put(event);
        ends.push_back(outline.endOf(place));
        if (graph.isOp(id)) {
            const std::size_t position = graph.positionOf(id);
            Json counter = traceEvent("C", now);
            counter["name"] = "live activations";
            counter["args"] = {{"bytes", json::countOf(findings.memory.live[position])}};
            put(counter);
            now += graph.op(id).time.duration;
        }
        for (; !ends.empty() && ends.back() == place + 1; ends.pop_back()) {
            put(traceEvent("E", now));
        }
    }
    out += "]}\n";
}

} // namespace fusescope
