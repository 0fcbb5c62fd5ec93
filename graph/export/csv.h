// A recording's layers and ops as a table for spreadsheets.
#pragma once

#include "graph/analysis/cost_rows.h"
#include "graph/analysis/findings.h"
#include "graph/core/files.h"

namespace fusescope {

/// A row for each of `nodes`, which are layers and ops.
void writeCsv(Output& out, const Graph& graph, const Findings& findings, const std::vector<NodeId>& nodes);
/// For all of them.
void writeCsv(Output& out, const Graph& graph);

void writeGroupsCsv(Output& out, const std::vector<CostRow>& groups);

} // namespace fusescope
