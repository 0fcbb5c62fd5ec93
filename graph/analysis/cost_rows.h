// The rows of a table of costs: layers with their repeats folded, or ops added up another way.
#pragma once

#include "graph/analysis/cost.h"

#include <array>

namespace fusescope {

enum class GroupBy : std::uint8_t { Layer, Op, Class, Source };
constexpr auto groupByNames = std::to_array<std::string_view>({"layer", "op", "class", "source"});

struct CostRow {
    std::string name;          ///< A layer's is its path, or a range of paths, as seen from the row above it.
    std::vector<NodeId> nodes; ///< The layer calls or ops that it stands for, in the order of the pass.
    Cost cost;                 ///< Of all of them, with each op and each parameter counted once.
};

/// The layers down to `depth`, each before those inside it. With `fold`, identical neighbours share a row,
/// and so do the calls of one module. If there are no layers, the rows are the ops.
std::vector<CostRow> layerRows(const Graph& graph, std::uint32_t depth, bool fold);

/// A class has the cost of everything inside its layers, so the rows of classes overlap.
std::vector<CostRow> groupedRows(const Graph& graph, GroupBy by);

} // namespace fusescope
