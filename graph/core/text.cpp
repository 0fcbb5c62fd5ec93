#include "graph/core/text.h"

#include <algorithm>
#include <array>
#include <bit>
#include <fmt/format.h>

namespace fusescope {
namespace {

constexpr char32_t replacement = 0xFFFD;

template <class Enum, std::size_t count>
std::string_view nameOf(Enum value, const std::array<std::string_view, count>& names) {
    return names.at(static_cast<std::size_t>(value));
}

/// Three significant digits in the largest unit that keeps the number under 1000.
std::string scaled(double number, std::initializer_list<std::string_view> units) {
    const auto* unit = units.begin();
    for (; number >= 999.5 && unit + 1 != units.end(); ++unit) {
        number /= 1000;
    }
    return number >= 999.5 ? fmt::format("{:.0f}{}", number, *unit) : fmt::format("{:.3g}{}", number, *unit);
}

} // namespace

std::string_view trimmed(std::string_view text) {
    constexpr std::string_view blanks = " \t\r\n";
    text.remove_prefix(std::min(text.find_first_not_of(blanks), text.size()));
    return text.substr(0, text.find_last_not_of(blanks) + 1);
}

std::vector<std::string> split(std::string_view text, char separator) {
    std::vector<std::string> parts;
    for (const auto part : std::views::split(text, separator)) {
        parts.emplace_back(trimmed({part.begin(), part.end()}));
    }
    return parts;
}

std::string join(const std::vector<std::string>& parts, std::string_view separator) {
    std::string text;
    for (const std::string& part : parts) {
        text.append(&part == parts.data() ? "" : separator).append(part);
    }
    return text;
}

std::string shapeText(const Shape& shape) {
    std::string text;
    for (const std::int64_t size : shape) {
        text.append(text.empty() ? "" : "×").append(size == raggedSize ? "?" : std::to_string(size));
    }
    return shape.empty() ? "scalar" : text;
}

std::string withPlainCrosses(std::string text) {
    constexpr std::string_view cross = "×";
    for (std::size_t at = 0; (at = text.find(cross, at)) != std::string::npos;) {
        text.replace(at, cross.size(), "x");
    }
    return text;
}

std::string numberText(double number) {
    return fmt::format("{}", number);
}

std::string countText(double count) {
    return scaled(count, {"", "K", "M", "G", "T", "P"});
}

std::string plural(std::size_t count, std::string_view noun) {
    std::string digits = std::to_string(count);
    for (std::size_t end = digits.size(); end > 3; end -= 3) {
        digits.insert(end - 3, 1, ',');
    }
    return fmt::format("{} {}{}", digits, noun, count == 1 ? "" : "s");
}

std::string bytesText(double bytes) {
    return scaled(bytes, {" B", " kB", " MB", " GB", " TB"});
}

std::string durationText(std::uint64_t nanoseconds) {
    return scaled(static_cast<double>(nanoseconds), {" ns", " µs", " ms", " s"});
}

std::uint64_t nanosecondsIn(double seconds) {
    return seconds > 0 ? static_cast<std::uint64_t>(std::min(seconds, 1e9) * 1e9) : 0;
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

std::string mention(const Graph& graph, NodeId op) {
    std::string text(shortName(graph.name(op)));
    if (graph.site(op) != nullptr) {
        return text + " at " + sourceText(graph, op);
    }
    const NodeId parent = graph.parent(op);
    return parent && !graph.name(parent).empty() ? text + " in " + graph.name(parent) : text;
}

char32_t nextCodePoint(std::string_view text, std::size_t& position) {
    const auto lead = static_cast<unsigned char>(text[position++]);
    const auto length = static_cast<std::size_t>(std::countl_one(lead));
    if (length == 0) {
        return lead;
    }
    if (length == 1 || length > 4 || position + length - 1 > text.size()) {
        return replacement;
    }
    char32_t point = lead & (0x7FU >> length);
    for (std::size_t i = 0; i + 1 < length; ++i) {
        const auto byte = static_cast<unsigned char>(text[position + i]);
        if ((byte & 0xC0U) != 0x80U) {
            return replacement;
        }
        point = (point << 6U) | (byte & 0x3FU);
    }
    position += length - 1;
    constexpr std::array<char32_t, 5> smallest{0, 0, 0x80, 0x800, 0x10000};
    const bool surrogate = point >= 0xD800 && point < 0xE000;
    return point < smallest.at(length) || point > 0x10FFFF || surrogate ? replacement : point;
}

std::string printable(std::string_view text) {
    std::string result;
    std::size_t copied = 0; // Nearly all text is clean, so it is copied in whole stretches.
    for (std::size_t position = 0; position < text.size();) {
        if (text[position] >= ' ' && text[position] <= '~') {
            ++position;
            continue;
        }
        const std::size_t start = position;
        const char32_t point = nextCodePoint(text, position);
        if ((point < 0xA0 && point != '\n') || (point >= replacement && point <= 0xFFFF)) {
            result.append(text.substr(copied, start - copied)).append("\uFFFD");
            copied = position;
        }
    }
    result += text.substr(copied);
    return result;
}

std::string pathRange(const std::string& first, const std::string& last) {
    const std::size_t stem = first.find_last_not_of("0123456789") + 1;
    const bool sameStem = stem < first.size() && last.starts_with(first.substr(0, stem));
    return first == last ? first : sameStem ? first + "–" + last.substr(stem) : first + " – " + last;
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

} // namespace fusescope
