// Everything that is worked out from a recording for people to read, made once.
#pragma once

#include "graph/analysis/axes.h"
#include "graph/analysis/compiled.h"
#include "graph/analysis/cost.h"
#include "graph/analysis/memory.h"
#include "graph/analysis/nans.h"

namespace fusescope {

/// On an accelerator an op returns once its kernel is launched. True if no events timed the kernels
/// themselves.
bool hasLaunchTimes(const Graph& graph);

struct Warning {
    std::string text;
    NodeId about; ///< No id if it is about the whole pass.
};

/// The caveats of gaps.h, the first NaN, and axes whose names do not fit.
std::vector<Warning> warningsOf(const Graph& graph, const Axes& axes);

/// An op's first result, or the last tensor that a layer hands on, where a mask counts only if all are masks.
/// The graph must outlive it.
class MainResults {
public:
    explicit MainResults(const Graph& graph);

    [[nodiscard]] NodeId operator[](NodeId id) const {
        return graph_->isOp(id) ? graph_->op(id).firstResult : graph_->isLayer(id) ? layers_[id] : NodeId();
    }

private:
    const Graph* graph_;
    ByLayer<NodeId> layers_;
};

/// The graph must outlive it.
struct Findings {
    explicit Findings(const Graph& graph);

    Costs costs;
    MemoryUse memory;
    Axes axes;
    std::optional<Compiled> compiled;
    MainResults results;
};

} // namespace fusescope
