// A built-in example or a TorchScript file with its inputs, loaded without Python.
#pragma once

#include "fusescope/recorder.h"
#include "graph/protocol/messages.h"

#include <functional>
#include <memory>

namespace fusescope {

struct NativeModel {
    /// Seeds torch, and loads what the order names. Throws Error.
    static NativeModel load(const WorkOrder& order);

    std::vector<c10::IValue> inputs;
    std::vector<std::string> inputNames;
    std::shared_ptr<torch::jit::Module> script; ///< Null for an example.
    /// Runs one pass, with gradients if the model is in train mode.
    std::function<Recording(RecordOptions options)> record;
};

} // namespace fusescope
