// The first half of making a view: decides which layers and ops get boxes.
#pragma once

#include "graph/analysis/constants.h"
#include "graph/analysis/repeats.h"
#include "graph/view/view.h"

namespace fusescope {

/// The layer tree of a graph, which is the same at every depth.
class LayerTree {
public:
    /// No copy that has one of the `marked` ops is folded with one that has an unmarked op in its place.
    LayerTree(const Graph& graph, const ViewOptions& options, std::vector<NodeId> marked);
    [[nodiscard]] bool serves(const ViewOptions& options, const std::vector<NodeId>& marked) const {
        return marked == marked_ && options.only == onlyPath_ && options.hideViews == hidesViews_ &&
               options.fold == repeats.has_value();
    }

    /// The ops, and the layers that hold ops, directly inside `layer`; for no id, outside all layers.
    [[nodiscard]] const std::vector<NodeId>& childrenOf(NodeId layer) const;
    /// How many ops that can be drawn are in a layer, or 1 or 0 for an op.
    [[nodiscard]] std::size_t shownOps(NodeId id) const { return shownOps_[id.index()]; }

    NodeId only; ///< The layer that the view is limited to.
    std::optional<Repeats> repeats;
    Aliases aliases;
    Constants constants;

private:
    std::unordered_map<NodeId, std::vector<NodeId>> children_;
    std::vector<std::uint32_t> shownOps_;
    std::optional<std::string> onlyPath_;
    bool hidesViews_;
    std::vector<NodeId> marked_;
};

/// A view that depends on anything besides the tensor that it views stays visible.
bool isHiddenView(const Graph& graph, NodeId op, const ViewOptions& options);

/// By node, the op that a folded-away op is drawn as. Empty if nothing is folded.
using Twins = std::vector<NodeId>;

/// Fills `view.boxes` and `view.boxOf` for layers and ops.
Twins addBoxes(View& view, const LayerTree& layerTree);

BoxId addBox(View& view, BoxKind kind, NodeId node, BoxId parent);

} // namespace fusescope
