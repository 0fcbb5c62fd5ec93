#include "graph/export/json_parts.h"

#include "graph/core/fsr_format.h"

#include <charconv>
#include <cmath>

namespace fusescope::json {

std::string text(const Json& json) {
    return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

Json parseWritten(std::string_view text) {
    constexpr int deepest = 16;
    try {
        return Json::parse(text, [](int depth, Json::parse_event_t, Json&) {
            return depth <= deepest ? true : throw std::invalid_argument("it is nested too deeply");
        });
    } catch (const Json::exception& problem) {
        const std::string_view message = problem.what(); // "[json.exception.…] parse error at line 1, …"
        const bool isWide = text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF");
        throw std::invalid_argument(isWide ? "it is saved as UTF-16, and must be UTF-8"
                                           : std::string(message.substr(message.find(' ') + 1, 200)));
    }
}

Json idOf(NodeId id) {
    return id ? Json(id.index()) : Json();
}

Json countOf(double count) {
    return std::abs(count) < 9e18 ? Json(static_cast<std::int64_t>(count)) : Json(count);
}

Json orNull(const std::string& value) {
    return value.empty() ? Json() : Json(value);
}

void addCost(Json& node, const Cost& cost) {
    node["flops"] = countOf(cost.flops);
    node["unknown_flops"] = cost.unknown;
    node["pointwise"] = countOf(cost.pointwise);
    node["bytes"] = countOf(cost.bytes);
    node["intensity"] = cost.intensity();
    node["time_ns"] = countOf(cost.time);
    node["parameters"] = countOf(cost.parameters);
    node["frozen_parameters"] = countOf(cost.frozen);
}

Json shapeOf(const Shape& shape) {
    return arrayOf(shape, [](std::int64_t size) { return size == raggedSize ? Json() : Json(size); });
}

Json memoryOf(const Graph& graph, const MemoryUse& memory) {
    return {{"peak_bytes", countOf(memory.peak)},
            {"op", idOf(memory.peakOp)},
            {"tensors", arrayOf(memory.atPeak, [&](NodeId tensor) {
                 return Json{{"id", tensor.index()}, {"bytes", countOf(distinctBytes(graph.type(tensor)))}};
             })}};
}

void addFindings(Json& root, const Graph& graph, const Axes& axes) {
    root["first_nan"] = idOf(firstNan(graph));
    root["axis_clashes"] = arrayOf(axes.clashes(), [](const Axes::Clash& clash) {
        return Json{{"op", clash.op.index()}, {"message", clash.text}};
    });
    const std::string passes = graph.fact(fsr::repeatFact);
    unsigned repeat = 0;
    std::from_chars(passes.data(), std::to_address(passes.end()), repeat);
    root["repeat"] = repeat;
    root["launch_times"] = hasLaunchTimes(graph);
}

void beginWith(Output& out, const Json& head, std::string_view key) {
    std::string members = text(head);
    members.pop_back();
    out += members + ",\n \"" + std::string(key) + "\":";
}

} // namespace fusescope::json
