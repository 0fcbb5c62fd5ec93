// What the panels look up about a graph. It is made in the background, so that no lookup grows with the
// graph.
#pragma once

#include "graph/analysis/findings.h"
#include "graph/analysis/kin.h"
#include "graph/export/notes.h"

#include <algorithm>
#include <array>
#include <unordered_map>

namespace fusescope {

/// What layers can be sorted by.
enum class LayerOrder : std::uint8_t { Pass, Time, Flops, Parameters, Bytes };
constexpr std::size_t layerOrderCount = 5;

double sortKey(const Cost& cost, LayerOrder order);

struct Index {
    /// A list keeps this many, which is more than anyone scrolls through.
    static constexpr std::size_t mostRows = 5000;
    static constexpr std::size_t mostListed = 41;

    /// Layers in each order, from the largest. Those in the order of the pass are the first.
    struct Rows {
        std::array<std::vector<NodeId>, layerOrderCount> sorted;
        std::size_t count = 0; ///< With those that were not kept.
    };
    /// The most that is live during a run of ops, and at which of them.
    struct Bar {
        double bytes = 0;
        NodeId op;
    };

    using OwnCosts = std::vector<std::pair<NodeId, Cost>>;

    explicit Index(std::shared_ptr<const Graph> indexed);

    /// The first few of a layer's parameters, of its layers and of its ops.
    [[nodiscard]] auto contentsOf(NodeId layer) const {
        return std::ranges::equal_range(contents, layer, {}, [this](NodeId id) { return graph->parent(id); });
    }

    /// For a layer that `working` lists, without the layers inside it.
    [[nodiscard]] Cost ownCostOf(NodeId layer) const;

    std::shared_ptr<const Graph> graph;
    Findings findings; ///< Without `memory.live`, of which `memory` keeps enough.
    std::string overview;
    std::string times;
    std::vector<Warning> warnings;
    Sections report;
    std::vector<const Module*> unused;
    NodeId nan;

    std::unordered_map<NodeId, Rows> layersIn; ///< Under no id, the outermost.
    Rows working;                 ///< The layers that hold no other, or that run ops of their own too.
    OwnCosts ownCosts;            ///< Of the second kind, in order.
    std::vector<NodeId> contents; ///< In the order of their layers.
    Kin kin;
    std::vector<Bar> memory;
};

} // namespace fusescope
