// What the JSON writers share.
#pragma once

#include "graph/analysis/findings.h"
#include "graph/core/files.h"

#include <nlohmann/json.hpp>

#include <utility>

namespace fusescope::json {

using Json = nlohmann::ordered_json;

std::string text(const Json& json);
/// For a file that a person may have edited. Throws std::invalid_argument with the line of a mistake.
Json parseWritten(std::string_view text);
Json idOf(NodeId id);
/// A whole number where it fits one.
Json countOf(double count);
Json orNull(const std::string& value);

void addCost(Json& node, const Cost& cost);
Json shapeOf(const Shape& shape);
Json memoryOf(const Graph& graph, const MemoryUse& memory);
/// `first_nan`, `axis_clashes`, `repeat` and `launch_times`.
void addFindings(Json& root, const Graph& graph, const Axes& axes);

template <class Items, class Convert>
Json arrayOf(const Items& items, const Convert& convert) {
    Json array = Json::array();
    for (const auto& item : items) {
        array.push_back(convert(item));
    }
    return array;
}

/// One item is in memory at a time, and on a line of its own.
template <class Items, class Convert>
void writeArray(Output& out, Items&& items, const Convert& convert) {
    const char* separator = "\n  ";
    out += '[';
    for (const auto& item : items) {
        out += std::exchange(separator, ",\n  ");
        out += text(convert(item));
    }
    out += ']';
}

/// Writes an object without its closing brace, and then the key of a further member.
void beginWith(Output& out, const Json& head, std::string_view key);

} // namespace fusescope::json
