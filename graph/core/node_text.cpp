#include "graph/core/node_text.h"

#include "graph/core/text.h"

#include <array>
#include <fmt/format.h>

namespace fusescope {
namespace {

template <class Enum, std::size_t count>
std::string_view nameOf(Enum value, const std::array<std::string_view, count>& names) {
    return names.at(static_cast<std::size_t>(value));
}

/// " in conv1". A path that is only numbers gets a word before it.
std::string inLayerOf(const Graph& graph, NodeId op) {
    const std::string path = graph.parent(op) ? graph.name(graph.parent(op)) : "";
    const bool isBare = path.find_first_not_of("0123456789.") == std::string::npos;
    return path.empty() ? "" : (isBare ? " in layer " : " in ") + path;
}

} // namespace

std::string shapeText(const Shape& shape) {
    std::string text;
    for (const std::int64_t size : shape) {
        text.append(text.empty() ? "" : "×").append(size == raggedSize ? "?" : std::to_string(size));
    }
    return shape.empty() ? "scalar" : text;
}

std::string_view kindName(NodeKind kind) {
    return nameOf(kind, std::to_array<std::string_view>({"layer", "op", "tensor", "param"}));
}

std::string_view kindName(EdgeKind kind) {
    return nameOf(kind, std::to_array<std::string_view>({"data", "write", "order", "escape"}));
}

std::string_view phaseName(Phase phase) {
    return std::array{"forward", "backward", "recompute", "optimizer"}.at(static_cast<std::size_t>(phase));
}

std::string_view viaName(Via via) {
    return nameOf(via, std::to_array<std::string_view>({"call", "method", "inferred"}));
}

std::string methodSuffix(const Graph& graph, NodeId layer) {
    return graph.method(layer).empty() ? "" : fmt::format(".{}()", graph.method(layer));
}

std::string calleeText(const Graph& graph, NodeId layer) {
    return graph.module(layer).type + methodSuffix(graph, layer);
}

std::string_view originName(Origin origin) {
    return nameOf(origin, std::to_array<std::string_view>(
                              {"result", "input", "parameter", "buffer", "held", "literal", "alias"}));
}

std::string typeText(const TensorType& type) {
    return fmt::format("{} {}{}", type.dtype, shapeText(type.shape),
                       type.layout == "strided" ? "" : " " + type.layout);
}

std::string valueText(const Graph& graph, const Value& value) {
    if (const auto* items = value.as<Value::List>()) {
        std::vector<std::string> parts;
        parts.reserve(items->size());
        for (const Value& item : *items) {
            parts.push_back(valueText(graph, item));
        }
        return fmt::format("[{}]", join(parts, ", "));
    }
    if (const NodeId tensor = value.tensor()) {
        return typeText(graph.type(tensor));
    }
    if (const auto* integer = value.as<std::int64_t>()) {
        return std::to_string(*integer);
    }
    if (const auto* real = value.as<double>()) {
        return numberText(*real);
    }
    if (const auto* number = value.as<std::complex<double>>()) {
        return fmt::format("{}{:+}j", number->real(), number->imag());
    }
    if (const auto* text = value.as<std::string>()) {
        return fmt::format("'{}'", *text);
    }
    if (const auto* symbol = value.as<Symbol>()) {
        return symbol->name;
    }
    if (value.isNone()) {
        return "None";
    }
    return value.isTrue() ? "True" : "False";
}

std::string sourceText(const Site& site) {
    return fmt::format("{}:{}", site.file.substr(site.file.find_last_of("/\\") + 1), site.line);
}

std::string sourceText(const Graph& graph, NodeId op) {
    return graph.site(op) != nullptr ? sourceText(*graph.site(op)) : "";
}

std::string relativePath(std::string_view path, std::string_view scope) {
    if (scope.empty() || !path.starts_with(scope) || path.size() <= scope.size() + 1 ||
        path[scope.size()] != '.') {
        return std::string(path);
    }
    const std::string_view rest = path.substr(scope.size() + 1);
    if (rest.find_first_not_of("0123456789") != std::string_view::npos) {
        return std::string(rest);
    }
    const std::size_t name = scope.find_last_not_of("0123456789.");
    return std::string(path.substr(name == std::string_view::npos ? 0 : scope.rfind('.', name) + 1));
}

std::string withoutIndices(const std::string& name) {
    std::string pattern;
    for (const char c : name) {
        if (c < '0' || c > '9') {
            pattern += c;
        } else if (!pattern.ends_with('*')) {
            pattern += '*';
        }
    }
    return pattern;
}

std::string mention(const Graph& graph, NodeId op) {
    const std::string name(shortName(graph.name(op)));
    return name + (graph.site(op) != nullptr ? " at " + sourceText(graph, op) : inLayerOf(graph, op));
}

std::string whereText(const Graph& graph, NodeId op) {
    return mention(graph, op) + (graph.site(op) != nullptr ? inLayerOf(graph, op) : "");
}

std::string_view measuredOf(const TensorType& type) {
    return type.dtype.starts_with("complex") ? "magnitudes" : "values";
}

} // namespace fusescope
