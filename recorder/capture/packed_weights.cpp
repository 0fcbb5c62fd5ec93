#include "recorder/capture/packed_weights.h"

#include "recorder/capture/readings.h"

#include <ATen/core/class_type.h>
#include <ATen/core/function.h>

#include <fmt/format.h>

namespace fusescope {
namespace {

/// What an object would be pickled as. Integer tensors there are settings, and an LSTM lists its biases
/// twice.
void unpackInto(std::vector<at::Tensor>& weights, const c10::IValue& value) {
    if (value.isTensor()) {
        if (const at::Tensor& tensor = value.toTensor();
            tensor.defined() && tensor.dim() > 0 && (tensor.is_quantized() || tensor.is_floating_point()) &&
            std::ranges::none_of(weights, [&](const at::Tensor& each) { return each.is_same(tensor); })) {
            weights.push_back(tensor);
        }
    } else if (value.isList() || value.isTuple()) {
        for (const c10::IValue& item :
             value.isList() ? value.toListRef() : value.toTupleRef().elements().asArrayRef()) {
            unpackInto(weights, item);
        }
    } else if (auto* state =
                   value.isObject() ? value.toObjectRef().type()->findMethod("__getstate__") : nullptr) {
        unpackInto(weights, (*state)({value}));
    }
}

std::vector<at::Tensor> weightsIn(const c10::IValue& object) {
    const Unseen unseen;
    std::vector<at::Tensor> weights;
    unpackInto(weights, object);
    // A bias may still be the float layer's, but nothing trains it.
    std::ranges::transform(weights, weights.begin(), &at::Tensor::detach);
    return weights;
}

} // namespace

bool holdsPackedWeights(const c10::Type& type) {
    if (type.kind() == c10::TypeKind::ListType) {
        return holdsPackedWeights(*type.containedType(0));
    }
    const auto* object = type.castRaw<c10::ClassType>();
    const std::string name =
        object != nullptr ? object->name().value_or(c10::QualifiedName("none")).prefix() : "";
    return std::ranges::any_of(
        std::array{"quantized", "rnn", "sparse", "xnnpack", "mkldnn"},
        [&](const char* library) { return name == std::string("__torch__.torch.classes.") + library; });
}

bool isConvertedParameter(const at::Tensor& tensor, std::string_view name, const Module& owner) {
    const std::string_view key = name.substr(name.rfind('.') + 1);
    return (key == "weight" || key == "bias") && ((tensor.is_mkldnn() && owner.type.starts_with("Mkldnn")) ||
                                                  (tensor.is_quantized() && owner.type == "PReLU"));
}

void PackedWeights::declare(const c10::IValue& value) {
    const auto isPacked = [](const c10::IValue& each) {
        return each.isObject() && holdsPackedWeights(*each.type());
    };
    const c10::ArrayRef<c10::IValue> all =
        value.isModule() ? c10::ArrayRef(value.toObjectRef().slots()) : c10::ArrayRef(value);
    for (const c10::IValue& object : all | std::views::filter(isPacked)) {
        declared_.try_emplace(object.internalToPointer(), object);
    }
}

std::int64_t PackedWeights::unreadEntries() const {
    std::int64_t entries = 0;
    for (const auto& [address, object] : declared_) {
        if (!known_.contains(address)) {
            std::ranges::for_each(weightsIn(object),
                                  [&](const at::Tensor& each) { entries += each.numel(); });
        }
    }
    return entries;
}

Value::List PackedWeights::of(const c10::IValue& argument, NodeId layer) {
    if (argument.isList()) {
        Value::List all;
        for (const c10::IValue& item : argument.toListRef()) {
            std::ranges::copy(of(item, layer), std::back_inserter(all));
        }
        return all;
    }
    const auto [entry, isNew] = known_.try_emplace(argument.internalToPointer(), argument);
    for (const at::Tensor& weight : isNew ? weightsIn(argument) : std::vector<at::Tensor>()) {
        const ModuleId owner = layers_.entered();
        const std::string path = owner ? layers_.pathOf(owner) : "";
        const std::string name = path + (path.empty() ? "" : ".") + (weight.dim() > 1 ? "weight" : "bias");
        const std::size_t earlier = names_[name]++;
        tensors_.declare(weight, Origin::Parameter, earlier > 0 ? fmt::format("{}_{}", name, earlier) : name,
                         owner);
        entry->second.nodes.push_back({tensors_.read(weight, layer, Origin::Held).version.node});
    }
    return entry->second.nodes;
}

} // namespace fusescope
