// Sizes of tensors, and what ops and layers cost.
#pragma once

#include "graph/core/node_maps.h"

#include <functional>

namespace fusescope {

/// Counts are doubles, which are exact up to 2^53 and cannot overflow. A ragged axis counts as 0.
double elementCount(const Shape& shape);
/// These two count what a sparse or nested tensor really holds.
double entriesOf(const TensorType& type);
double byteCount(const TensorType& type);
/// Counts an entry once that an expanded tensor shows many times.
double distinctBytes(const TensorType& type);

/// Whether the pass ran on the meta device, to learn what it would take. In any other pass a meta tensor,
/// such as an offloaded weight, takes nothing.
bool runsOnMeta(const Graph& graph);

/// Whether an op runs in every pass. Folded ops do not, nor do views that a rewrite added.
bool runsInEveryPass(const Graph& graph, NodeId op);
std::size_t runningOpCount(const Graph& graph);

struct Cost {
    double flops = 0;       ///< Of the ops that have a formula.
    double pointwise = 0;   ///< The entries that other arithmetic goes through.
    double bytes = 0;       ///< Each operand read once and each result written once. A view moves none.
    double time = 0;        ///< Nanoseconds inside ops, so without Python and the recorder.
    double unfusedTime = 0; ///< Of those, what the parts took of fused ops that have not been timed.
    double parameters = 0;  ///< The entries of those that are read, each counted once.
    double frozen = 0;      ///< Of these, those that require no gradient.
    // Of the FLOPs and the time, those of backward ops and of the ops that they have run again.
    double backwardFlops = 0;
    double backwardTime = 0;
    std::uint32_t ops = 0;
    std::uint32_t unknown = 0; ///< The ops that have no formula for FLOPs.

    /// FLOPs for each byte moved.
    [[nodiscard]] double intensity() const { return bytes > 0 ? flops / bytes : 0; }
    /// Adds all but the parameters, which may be shared.
    void add(const Cost& other);
    void addParameter(const Graph& graph, NodeId parameter);
};

/// Without its parameters. Nothing for a folded op, which runs in no pass.
Cost costOf(const Graph& graph, NodeId op);

/// How many entries the model has in parameters that no op read.
double unreadParametersOf(const Graph& graph);

/// The graph must outlive it.
class Costs {
public:
    explicit Costs(const Graph& graph);

    /// An op's own, which is worked out when it is asked for, or that of everything inside a layer.
    [[nodiscard]] Cost operator[](NodeId id) const;
    /// Of several, none of which is inside another. A parameter that they share counts once.
    [[nodiscard]] Cost of(std::span<const NodeId> nodes) const;

    Cost total;
    double unreadParameters = 0;                   ///< Those of the model that no op read.
    std::map<std::string, std::size_t> unknownOps; ///< How many of each name have no formula for FLOPs.

private:
    const Graph* graph_;
    ByLayer<Cost> layers_;
    std::vector<std::pair<NodeId, NodeId>> reads_; ///< Ops in order, each with a parameter that it reads.
};

/// For each phase that has ops.
std::map<Phase, Cost> costsByPhase(const Graph& graph, const Costs& costs);

} // namespace fusescope
