// Finds the batch of a training step, and the tensors in which it enters the model.
#pragma once

#include "graph/analysis/axes.h"

namespace fusescope {

constexpr std::string_view batchName = "batch";

/// The batch is the axis that `--dims` calls so. Without one it is the first axis of the first input, if the
/// model is given that batch. Otherwise it is the first axis of the data that the loop made for the model.
struct Batch {
    explicit Batch(const Graph& graph);

    std::int64_t size = 0; ///< 0 if there is none.
    std::string meaning;   ///< "the first axis of x".
    AxisNames names;       ///< Of the inputs that have it, with no other name.
    /// What a watched loop drew, or got from NumPy, for this batch; and the samples that it joined into
    /// those.
    std::vector<NodeId> madeByLoop;
};

/// 0 for a single number.
std::int64_t firstSizeOf(const Graph& graph, NodeId tensor);

bool isReadByLayer(const Graph& graph, NodeId tensor);

/// Whether a loop only picks rows from an input. Inside the model, as in `x[mask]`, what is picked is a share
/// of the batch.
bool isDataset(const Graph& graph, NodeId input);
/// Whether it is a dataset of which some rows are left.
bool isReadInPart(const Graph& graph, NodeId input);

} // namespace fusescope
