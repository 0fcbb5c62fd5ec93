// `fusescope summary`: a table by layer, with totals, memory and the first NaN.
#pragma once

#include "graph/analysis/cost_rows.h"
#include "graph/analysis/findings.h"
#include "graph/core/files.h"

namespace fusescope {

struct SummaryOptions {
    std::optional<std::uint32_t> depth;
    GroupBy by = GroupBy::Layer;
    std::optional<std::size_t>
        top; ///< Only so many rows, the slowest first. Of layers, the innermost are ranked.
    bool fold = true;
    std::optional<double> room; ///< Bytes of memory, to find the largest batch for.
};

struct Summary {
    Summary(const Graph& recording, std::optional<double> fusedPeak, const SummaryOptions& wanted);

    /// With a heading row. A layer's name is indented by its depth.
    [[nodiscard]] std::vector<std::vector<std::string>> table() const;
    /// What to know in order to read the table, or an empty string.
    [[nodiscard]] std::string remark() const;
    /// Names and values. A line that continues the one before has no name.
    [[nodiscard]] std::vector<std::pair<std::string, std::string>> totals() const;
    void writeText(Output& out) const;
    /// These two are for rows that are not folded.
    void writeJson(Output& out) const;
    void writeCsv(Output& out) const;

    const Graph& graph;
    Findings findings;
    SummaryOptions options;
    std::vector<CostRow> rows;
    std::size_t rowsLeftOut = 0;
    double timeInNoRow = 0;          ///< With `top`, that of the ops of layers whose children have the rows.
    std::optional<double> peakAfter; ///< Once fused. Nothing if the fusions are not known yet.
};

} // namespace fusescope
