// One name for several layers.
#pragma once

#include "graph/core/graph.h"

#include <functional>

namespace fusescope {

/// The first call of each module among these layers. A loop may call one module a million times.
std::vector<NodeId> oneCallOfEach(const Graph& graph, std::span<const NodeId> layers);

/// "h.0–5.mlp" for "h.0.mlp" to "h.5.mlp", and "h.(0, 2, 4).mlp" if numbers between them are missing.
/// "h.*.*" if two numbers vary and not every pair is there. Nothing if the paths, of which there must be one,
/// differ by more than numbers.
std::optional<std::string> numberedRange(std::span<const std::string> paths);

/// Likewise, or else a short list of the different ones.
std::string pathRange(std::span<const std::string> paths);

/// Of the paths that `pathOf` gives these layers.
std::string pathRange(const Graph& graph, std::span<const NodeId> layers,
                      const std::function<std::string(NodeId)>& pathOf);

} // namespace fusescope
