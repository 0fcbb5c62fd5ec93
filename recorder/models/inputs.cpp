#include "recorder/models/inputs.h"

#include "graph/core/node_text.h"
#include "graph/core/text.h"
#include "recorder/capture/tensor_facts.h"

#include <ATen/ops/ones.h>
#include <ATen/ops/randint.h>
#include <ATen/ops/randn.h>

#include <fmt/format.h>
#include <unistd.h>

namespace fusescope {
namespace {

at::Tensor makeTensor(at::IntArrayRef shape, c10::ScalarType dtype, const std::string& name,
                      const InputHints& hints) {
    auto needed = static_cast<double>(c10::elementSize(dtype));
    for (const std::int64_t size : shape) {
        needed *= static_cast<double>(size);
    }
    if (const double memory =
            static_cast<double>(sysconf(_SC_PAGE_SIZE)) * static_cast<double>(sysconf(_SC_PHYS_PAGES));
        needed > memory) {
        throw Error(fmt::format("An input of shape {} takes {}, and this machine has {}.",
                                shapeText(shape.vec()), bytesText(needed), bytesText(memory)),
                    "Give a smaller shape.", ErrorCode::Inputs);
    }
    if (!c10::isIntegralType(dtype, true)) {
        return at::randn(shape, dtype);
    }
    if (dtype == c10::kBool || name.find("mask") != std::string::npos) {
        return at::ones(shape, dtype);
    }
    return at::randint(hints.indexLimit, shape, dtype);
}

c10::IValue filled(const c10::IValue& example, const std::string& name, const Signature& signature) {
    if (example.isTensor()) {
        return makeTensor(example.toTensor().sizes(), example.toTensor().scalar_type(), name,
                          signature.hints);
    }
    if (example.isTuple()) {
        std::vector<c10::IValue> items;
        for (const c10::IValue& item : example.toTupleRef().elements()) {
            items.push_back(filled(item, name, signature));
        }
        return c10::ivalue::Tuple::create(std::move(items));
    }
    if (example.isList()) {
        const c10::List<c10::IValue> list = example.toList();
        for (std::size_t i = 0; i < list.size(); ++i) {
            list.set(i, filled(list.get(i), name, signature));
        }
    } else if (example.isGenericDict()) {
        for (const auto& item : example.toGenericDict()) {
            item.setValue(filled(item.value(), name, signature));
        }
    }
    return example;
}

} // namespace

at::Tensor makeInput(const InputSpec& spec, const std::string& name, std::optional<c10::ScalarType> example,
                     const InputHints& hints) {
    const bool holdsTokens = name.ends_with("_ids") || name == "attention_mask";
    const c10::ScalarType usual = example.value_or(holdsTokens ? c10::kLong : hints.floatType);
    return makeTensor(spec.shape, spec.dtype.empty() ? usual : dtypeNamed(spec.dtype), name, hints);
}

std::vector<c10::IValue> makeInputs(const std::vector<InputSpec>& specs, const Signature& signature) {
    const std::vector<std::string>& names = signature.names;
    const std::string takes =
        fmt::format("forward() takes: {}.", names.empty() ? "nothing" : join(names, ", "));
    std::vector<std::optional<c10::IValue>> values = signature.examples;
    std::vector<bool> given(names.size());
    std::size_t next = 0;
    for (const InputSpec& input : specs) {
        while (input.name.empty() && next < given.size() && given[next]) {
            ++next;
        }
        const std::size_t position =
            input.name.empty()
                ? next++
                : static_cast<std::size_t>(std::ranges::find(names, input.name) - names.begin());
        if (position >= names.size()) {
            throw Error(input.name.empty() ? "There are more inputs than the model takes."
                                           : fmt::format("The model has no input called '{}'.", input.name),
                        takes, ErrorCode::Inputs);
        }
        const std::optional<c10::IValue>& example = signature.examples[position];
        const auto dtype =
            example && example->isTensor() ? std::optional(example->toTensor().scalar_type()) : std::nullopt;
        values[position] = makeInput(input, names[position], dtype, signature.hints);
        given[position] = true;
    }
    std::vector<c10::IValue> inputs;
    for (const std::optional<c10::IValue>& value : values) {
        if (!value) {
            throw Error(fmt::format("The model has no example for its input '{}'.", names[inputs.size()]),
                        "Give its shape, as in --input 1x3x224x224. " + takes, ErrorCode::Inputs);
        }
        const bool isWhole = given[inputs.size()] || inputs.size() >= signature.firstDefault;
        inputs.push_back(isWhole ? *value : filled(*value, names[inputs.size()], signature));
    }
    return inputs;
}

} // namespace fusescope
