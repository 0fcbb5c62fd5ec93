// The backward pass of a model that is recorded from C++.
#pragma once

#include "recorder/capture/capture.h"

namespace fusescope {

/// From the entry "loss" of a dict, or else from the sum of the result's tensors. It stops at `histories`,
/// the autograd nodes that made the inputs, because the caller may still need those.
void runBackward(Capture& capture, const c10::IValue& result, const std::vector<const void*>& histories);

} // namespace fusescope
