// What can be read off any tensor, whatever its layout, without running an op.
#pragma once

#include "graph/core/nodes.h"
#include "recorder/capture/footprint.h"

#include <ATen/core/Tensor.h>

namespace fusescope {

/// "float32", as Python spells it.
std::string dtypeName(c10::ScalarType dtype);
std::string layoutName(c10::Layout layout);
std::string memoryFormatName(c10::MemoryFormat format);

bool hasPlainStrides(const c10::TensorImpl& tensor);
/// `inner` holds the data of a tensor that only wraps it.
TensorType typeOf(const c10::TensorImpl& tensor, const c10::TensorImpl* inner = nullptr);
Footprint footprintOf(const c10::TensorImpl& tensor);
/// Its indices and then its values. None unless it is sparse.
std::vector<at::Tensor> sparsePartsOf(const c10::TensorImpl& tensor);
/// Makes it a look at the memory that `other`, which has the same layout, looks at.
void lookAs(c10::TensorImpl& tensor, const at::Tensor& other);
/// Null for sparse and opaque tensors.
const c10::Storage* storageOf(const c10::TensorImpl& tensor);

/// The way back from dtypeName. Throws std::runtime_error for a name that torch does not know.
c10::ScalarType dtypeNamed(const std::string& name);

/// What an exception says, without libtorch's backtrace.
std::string briefly(const std::exception& problem);

} // namespace fusescope
