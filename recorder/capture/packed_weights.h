// Quantized and oneDNN layers keep their weights in objects or buffers. This makes parameters of them.
#pragma once

#include "recorder/capture/layer_stack.h"
#include "recorder/capture/tensor_tracker.h"

#include <ATen/core/ivalue.h>

namespace fusescope {

/// Whether an argument of this type is such an object, or a list of them.
bool holdsPackedWeights(const c10::Type& type);

/// Whether a conversion has made this buffer or attribute out of its layer's parameter, as `to_mkldnn` does.
bool isConvertedParameter(const at::Tensor& tensor, std::string_view name, const Module& owner);

class PackedWeights {
public:
    PackedWeights(LayerStack& layers, TensorTracker& tensors) : layers_(layers), tensors_(tensors) {}

    /// For such an object that the model holds, or for a TorchScript module whose attributes may be.
    void declare(const c10::IValue& value);
    /// The entries in those that no op has read. It unpacks them.
    [[nodiscard]] std::int64_t unreadEntries() const;

    /// Their nodes. An object is unpacked once, and its weights belong to the module that reads it first.
    Value::List of(const c10::IValue& argument, NodeId layer);

private:
    struct Known {
        c10::IValue object; ///< Held, so that its address is not used again.
        Value::List nodes;
    };

    LayerStack& layers_;
    TensorTracker& tensors_;
    std::unordered_map<const void*, c10::IValue> declared_;
    std::unordered_map<const void*, Known> known_;
    std::unordered_map<std::string, std::size_t> names_;
};

} // namespace fusescope
