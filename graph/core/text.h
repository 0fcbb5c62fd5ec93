// Shapes, numbers and ops as text. Nothing here depends on the locale.
#pragma once

#include "graph/core/graph.h"

#include <string>
#include <string_view>

namespace fusescope {

std::string_view trimmed(std::string_view text);
/// The parts between separators, trimmed. None for empty text.
std::vector<std::string> split(std::string_view text, char separator);
std::string join(const std::vector<std::string>& parts, std::string_view separator);
/// "1×3×224×224"; "scalar" for no axes.
std::string shapeText(const Shape& shape);
/// The text with "x" in the place of each "×".
std::string withPlainCrosses(std::string text);
/// The shortest text that reads back as `number`.
std::string numberText(double number);
/// "950", "11.7M".
std::string countText(double count);
/// "1 op", "1,024 ops".
std::string plural(std::size_t count, std::string_view noun);
std::string bytesText(double bytes);
std::string durationText(std::uint64_t nanoseconds);
std::uint64_t nanosecondsIn(double seconds);

std::string_view kindName(NodeKind kind);
std::string_view kindName(EdgeKind kind);
std::string_view phaseName(Phase phase);
std::string_view viaName(Via via);
std::string_view originName(Origin origin);

/// "float32 1×3×224×224", with the layout if that is not strided.
std::string typeText(const TensorType& type);
/// An argument as Python would write it, with tensors as their types.
std::string valueText(const Graph& graph, const Value& value);
/// "net.py:12".
std::string sourceText(const Site& site);
/// Likewise, or an empty string.
std::string sourceText(const Graph& graph, NodeId op);

/// A layer's path as seen from inside `scope`. A bare index says little, so it keeps the name before it.
std::string relativePath(std::string_view path, std::string_view scope);
/// "cache.layers[*].keys" for "cache.layers[3].keys".
std::string withoutIndices(const std::string& name);
/// "h.0–11" for "h.0" and "h.11".
std::string pathRange(const std::string& first, const std::string& last);
/// "add at net.py:31", or "add in layer1.0" where the line is not known.
std::string mention(const Graph& graph, NodeId op);

/// The code point at `position`, which moves past it. A byte that is not UTF-8 reads as U+FFFD.
char32_t nextCodePoint(std::string_view text, std::size_t& position);
/// Valid UTF-8 with no control characters but newlines, so that it is safe in XML and in a terminal.
std::string printable(std::string_view text);

} // namespace fusescope
