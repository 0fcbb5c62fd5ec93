// What is known of a graph's layers whichever of them are open.
#pragma once

#include "graph/analysis/constants.h"
#include "graph/analysis/repeats.h"
#include "graph/analysis/roles.h"
#include "graph/analysis/steps.h"
#include "graph/view/echoes.h"
#include "graph/view/op_digest.h"
#include "graph/view/view.h"

namespace fusescope {

/// One thread may use it at a time.
class LayerTree {
public:
    /// No copy that has one of the `marked` ops is folded with one that has an unmarked op in its place.
    LayerTree(const Graph& graph, const ViewOptions& options, std::vector<NodeId> marked);
    [[nodiscard]] bool serves(const ViewOptions& options, const std::vector<NodeId>& marked) const {
        return marked == marked_ && options.hideViews == hidesViews_ &&
               std::tie(options.openPatterns, options.closePatterns) == std::tie(opens_, closes_);
    }

    /// The ops, and the layers that hold ops, directly inside `layer`; for no id, outside all layers.
    [[nodiscard]] std::span<const NodeId> childrenOf(NodeId layer) const;
    /// How many ops that can be drawn are in a layer, or 1 or 0 for an op.
    [[nodiscard]] std::size_t shownOps(NodeId id) const {
        return graph_.isOp(id) ? (isShown_[graph_.positionOf(id)] ? 1 : 0) : shownOps_[id];
    }
    /// Whether the patterns want a layer open or closed.
    [[nodiscard]] std::optional<bool> wishFor(NodeId layer) const;
    /// Likewise for a card.
    [[nodiscard]] std::optional<bool> wishFor(const std::string& title) const;
    [[nodiscard]] bool allHaveRole(OpRange range, Role role) const;

    /// All the siblings, as the repeats that leave the least to draw and the single ones between them. With
    /// `anySize`, a loop over the same modules is a repeat too.
    [[nodiscard]] const std::vector<Repeat>& unitsAmong(std::span<const NodeId> siblings, bool anySize) const;
    /// As runsAmong gives them, for those units.
    [[nodiscard]] const std::vector<std::size_t>&
    runsIn(std::span<const NodeId> siblings, const std::vector<Repeat>& units, std::size_t most) const;
    [[nodiscard]] const Steps& stepsIn(NodeId layer) const;
    /// As echoesOf gives them. They are worked out once for each fold.
    [[nodiscard]] const std::vector<Echo>& echoesIn(std::span<const std::size_t> starts,
                                                    std::size_t length) const;

private:
    std::vector<std::uint8_t> wishes_; ///< By node. Repeats is made from them.

public:
    Repeats repeats;
    Aliases aliases;
    Constants constants;
    OpDigest digest;

private:
    /// Ops in a row that have one role, up to this position.
    struct RoleRun {
        Role role = Role::Main;
        std::size_t end = 0;
    };

    const Graph& graph_;
    Buckets<NodeId> children_;  ///< For no layer, and then for each layer by its number.
    std::vector<bool> isShown_; ///< By position.
    ByLayer<std::uint32_t> shownOps_;
    bool hidesViews_;
    std::vector<NodeId> marked_;
    std::vector<std::string> opens_;
    std::vector<std::string> closes_;
    mutable std::vector<RoleRun> roles_;
    mutable std::map<std::tuple<NodeId, std::size_t, bool>, std::vector<Repeat>> found_;
    mutable std::map<std::pair<const Repeat*, std::size_t>, std::vector<std::size_t>> runs_;
    mutable std::map<NodeId, Steps> steps_;
    mutable std::map<std::array<std::size_t, 3>, std::vector<Echo>> echoes_;
};

/// `repeats` in order, with a unit of its own for each of the `count` siblings that is in none.
std::vector<Repeat> withSingles(const std::vector<Repeat>& repeats, std::size_t count);

/// The layer that the options limit a view to, or no id. Throws UsageError if there is no such call.
NodeId onlyLayer(const Graph& graph, const ViewOptions& options);

/// A view that depends on anything besides the tensor that it views stays visible.
bool isHiddenView(const Graph& graph, NodeId op, const ViewOptions& options);

/// Whether the text is the pattern, or fits it as a shell pattern.
bool fitsPattern(const std::string& text, const std::string& pattern);

} // namespace fusescope
