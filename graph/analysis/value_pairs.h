// Which tensors of two passes are twins, and how far apart they are.
#pragma once

#include "graph/analysis/diff.h"

namespace fusescope {

/// One of the two passes.
struct SketchedPass {
    explicit SketchedPass(const Graph& read);

    /// What comes before an `exact` tensor has left no error in it, however coarse its type was.
    void followRounding(const std::vector<bool>& exact);

    const Graph& graph;
    std::vector<bool> isGathering;
    std::vector<NodeId> points;                  ///< The results that have sketches.
    std::vector<double> rounding;                ///< By node, that of the coarsest type that it follows from.
    std::vector<std::vector<NodeId>> handedOnBy; ///< By tensor, the layers whose result it is.
};

/// An error is the norm of the difference over the larger of the two norms. It is infinite if one side has
/// more entries that are not finite.
class ValuePairs {
public:
    struct Pair {
        NodeId before; ///< Tensors.
        NodeId after;
        double error = 0;
    };

    ValuePairs(const Graph& first, const Graph& second, const Diff& diff);

    /// Nothing unless both have sketches, and as many entries. Fewer `sums` give a rougher answer sooner.
    [[nodiscard]] std::optional<double> errorOf(NodeId a, NodeId b,
                                                std::size_t sums = ValueSketch::size) const;
    [[nodiscard]] double roundingAt(NodeId a, NodeId b) const {
        return std::max(before.rounding[a.index()], after.rounding[b.index()]);
    }
    [[nodiscard]] bool haveOneShape(NodeId a, NodeId b) const {
        return before.graph.type(a).shape == after.graph.type(b).shape;
    }
    /// What two calls of the same operator are given in the same places, where that has one shape.
    [[nodiscard]] std::vector<std::pair<NodeId, NodeId>> operandsOf(NodeId was, NodeId now) const;

    SketchedPass before;
    SketchedPass after;
    std::vector<Pair> pairOf;  ///< By tensor of `after`.
    std::vector<Pair> outputs; ///< Those that have one shape.

private:
    [[nodiscard]] bool endSameLayer(NodeId a, NodeId b) const;
    [[nodiscard]] int fitOf(NodeId a, NodeId b) const;
    bool pairUp(NodeId a, NodeId b);
    void pairWhatWasReordered();
    void pairOperands();
    void tightenRounding();

    const Diff& diff_;
};

} // namespace fusescope
