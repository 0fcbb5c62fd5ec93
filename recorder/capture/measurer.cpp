#include "recorder/capture/measurer.h"

#include "recorder/capture/readings.h"

namespace fusescope {

void Measurer::measure(NodeId node, const at::Tensor& tensor, StorageId storage) {
    if (!isOn()) {
        return;
    }
    if (awaited_.contains(storage)) {
        postponed_.insert(node);
        return;
    }
    if (const auto statistics = measures_.statistics ? statisticsOf(tensor) : std::nullopt) {
        writer_.statistics(node, *statistics);
    }
    if (const auto sketch = measures_.sketches ? sketchOf(tensor) : std::nullopt) {
        writer_.sketch(node, *sketch);
    }
}

void Measurer::lookForNan(NodeId op, const at::Tensor& written) {
    if (measures_.statistics && !hasFoundNan_ && statisticsOf(written).value_or(Statistics()).nans > 0) {
        hasFoundNan_ = true;
        writer_.wroteNan(op);
    }
}

void Measurer::noteArrival(NodeId node, const at::Tensor* tensor, StorageId storage) {
    awaited_.erase(storage);
    if (postponed_.erase(node) > 0 && tensor != nullptr) {
        measure(node, *tensor, storage);
    }
}

void Measurer::noteOutput(NodeId node, const at::Tensor& tensor, StorageId storage) {
    if (postponed_.erase(node) > 0) {
        measure(node, tensor, storage);
    }
}

} // namespace fusescope
