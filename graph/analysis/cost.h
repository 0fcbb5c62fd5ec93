// Sizes of tensors, and the arithmetic of ops.
#pragma once

#include "graph/core/graph.h"

namespace fusescope {

/// Counts are doubles, which are exact up to 2^53 and cannot overflow. A ragged axis counts as 0.
double elementCount(const Shape& shape);
double byteCount(const TensorType& type);

/// Counts a multiply-add in a convolution, matrix product or attention as 2, and other work as 0.
/// Nothing if the op has no formula.
std::optional<double> flopsOf(const Graph& graph, NodeId op);

/// By node: an op's FLOPs, or the sum of those known inside a layer.
std::vector<double> flopsByNode(const Graph& graph);

} // namespace fusescope
