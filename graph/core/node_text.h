// What the parts of a graph are called in reports and messages.
#pragma once

#include "graph/core/graph.h"

namespace fusescope {

std::string_view kindName(NodeKind kind);
std::string_view kindName(EdgeKind kind);
std::string_view phaseName(Phase phase);
std::string_view viaName(Via via);
std::string_view originName(Origin origin);

/// ".generate()", to follow a layer's path or class. Empty for a call of `forward`.
std::string methodSuffix(const Graph& graph, NodeId layer);
/// "Linear", or "GPT.generate()".
std::string calleeText(const Graph& graph, NodeId layer);

/// "1×3×224×224"; "scalar" for no axes.
std::string shapeText(const Shape& shape);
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
/// "add at net.py:31", or "add in layer1.0" where the line is not known.
std::string mention(const Graph& graph, NodeId op);
/// "add at net.py:31 in layer1.0", as far as those are known.
std::string whereText(const Graph& graph, NodeId op);

/// What a tensor's statistics are of: "values" or, if those are complex, "magnitudes".
std::string_view measuredOf(const TensorType& type);

} // namespace fusescope
