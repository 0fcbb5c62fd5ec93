// Where two passes on the same inputs part, by the sketches of their tensors.
#pragma once

#include "graph/analysis/value_pairs.h"

namespace fusescope {

bool hasSketches(const Graph& graph);

struct ValueDiff {
    using Pair = ValuePairs::Pair;
    struct Divergence {
        NodeId before; ///< Ops.
        NodeId after;
        double error = 0;
        double incoming = 0;               ///< The largest error among what it follows from.
        std::optional<bool> weightsDiffer; ///< Nothing if it reads none, or they cannot be paired.
        NodeId weight;                     ///< One of `after` that differs.
        bool readsWeights = false;
        bool changesShape = false; ///< Its results have other shapes, so the error is infinite.
        /// For each pass, the ops that lead there from the last tensors that were compared. They may be at
        /// fault too.
        std::array<std::vector<NodeId>, 2> unchecked;
    };

    ValueDiff(const Graph& before, const Graph& after, const Diff& diff);

    std::vector<Pair> pairs;   ///< In the order of `after`.
    std::vector<Pair> outputs; ///< Those that have one shape.
    std::size_t unpairedOutputs = 0;
    bool inputsDiffer = false;
    bool outputsDiffer = false; ///< By more than rounding explains, given the errors before them.
    std::optional<Divergence> first;
    /// Without a `first`, the op of `after` where values part that only decide a choice, such as that of a
    /// token.
    NodeId beforeChoice;
    /// Without a `first`, a weight of `after` that differs, and whose effect a coarse type's rounding may
    /// hide.
    NodeId drownedWeight;
};

} // namespace fusescope
