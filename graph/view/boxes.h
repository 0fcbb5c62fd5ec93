// The first half of making a view: decides which layers and ops get boxes.
#pragma once

#include "graph/view/layer_tree.h"

namespace fusescope {

/// How the ops that are folded away stand to those that are drawn. Each list is by position, or empty.
struct Twins {
    /// Where an op is in a loop of calls that is drawn once. Both are counted from 1.
    struct Step {
        std::uint32_t loop = 0;
        std::uint32_t number = 0;
        bool isBetween = false;
    };

    std::vector<NodeId> ops; ///< The op that one is drawn as.
    std::vector<Echo> echoes;
    std::vector<Step> steps;

    [[nodiscard]] NodeId of(const Graph& graph, NodeId op) const {
        return op && !ops.empty() ? ops[graph.positionOf(op)] : NodeId();
    }
};

/// Adds the boxes of layers and ops, and fills `view.opBoxes`. `ticks` are as an Overlay gives them.
Twins addBoxes(View& view, const LayerTree& layerTree, std::span<const std::uint32_t> ticks);

BoxId addBox(View& view, BoxKind kind, NodeId node, BoxId parent);

/// Open or closed, as the options say. `usual` is for when they say nothing of it.
BoxId addCard(View& view, const LayerTree& layerTree, Card card, const std::string& title, BoxId parent,
              bool usual);

} // namespace fusescope
