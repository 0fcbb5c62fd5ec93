// `fusescope summary`: a table by layer, with totals, memory and the first NaN.
#pragma once

#include "graph/analysis/findings.h"
#include "graph/core/files.h"

namespace fusescope {

struct Summary {
    /// `fused` is the recording after a plan.
    Summary(const Graph& recording, const Graph& fused, std::uint32_t depth);

    /// With a heading row. A layer's name is indented by its depth.
    [[nodiscard]] std::vector<std::vector<std::string>> table() const;
    /// Names and values. A line that continues the one before has no name.
    [[nodiscard]] std::vector<std::pair<std::string, std::string>> totals() const;
    void writeText(Output& out) const;
    void writeJson(Output& out) const;

    const Graph& graph;
    Findings findings;
    std::vector<NodeId> rows; ///< The layers down to the depth or, if there are none, the ops.
    double peakAfter = 0;
    std::map<std::string, std::size_t> unknownOps; ///< How many of each name have no formula for FLOPs.
};

} // namespace fusescope
