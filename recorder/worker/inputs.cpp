#include "recorder/worker/inputs.h"

#include "graph/core/text.h"
#include "recorder/capture/tensor_facts.h"

#include <ATen/ops/ones.h>
#include <ATen/ops/randint.h>
#include <ATen/ops/randn.h>

#include <format>

namespace fusescope {
namespace {

c10::ScalarType dtypeNamed(const std::string& name) {
    for (const c10::ScalarType dtype :
         {c10::kFloat, c10::kDouble, c10::kHalf, c10::kBFloat16, c10::kLong, c10::kInt, c10::kShort,
          c10::kChar, c10::kByte, c10::kBool, c10::kComplexFloat, c10::kComplexDouble}) {
        if (dtypeName(dtype) == name) {
            return dtype;
        }
    }
    throw InputError(std::format("Cannot make an input of dtype {}.", name), "Use float32, int64 or bool.");
}

at::Tensor makeTensor(const Job::Input& input, const Signature& signature, std::size_t position) {
    const std::optional<c10::IValue>& example = signature.examples[position];
    const c10::ScalarType usual =
        example && example->isTensor() ? example->toTensor().scalar_type() : signature.floatType;
    const c10::ScalarType dtype = input.dtype.empty() ? usual : dtypeNamed(input.dtype);
    if (!c10::isIntegralType(dtype, true)) {
        return at::randn(input.shape, dtype);
    }
    if (dtype == c10::kBool || signature.names[position].find("mask") != std::string::npos) {
        return at::ones(input.shape, dtype);
    }
    return at::randint(dtype == c10::kLong || dtype == c10::kInt ? signature.indexLimit : 2, input.shape,
                       dtype);
}

} // namespace

std::vector<c10::IValue> makeInputs(const Job& job, const Signature& signature) {
    const std::vector<std::string>& names = signature.names;
    const std::string takes =
        std::format("forward() takes: {}.", names.empty() ? "nothing" : join(names, ", "));
    std::vector<std::optional<c10::IValue>> values = signature.examples;
    std::size_t next = 0;
    for (const Job::Input& input : job.inputs) {
        const std::size_t position =
            input.name.empty()
                ? next++
                : static_cast<std::size_t>(std::ranges::find(names, input.name) - names.begin());
        if (position >= names.size()) {
            throw InputError(input.name.empty()
                                 ? "There are more inputs than the model takes."
                                 : std::format("The model has no input called '{}'.", input.name),
                             takes);
        }
        values[position] = makeTensor(input, signature, position);
    }
    std::vector<c10::IValue> inputs;
    for (const std::optional<c10::IValue>& value : values) {
        if (!value) {
            throw InputError(
                std::format("The model has no example for its input '{}'.", names[inputs.size()]),
                "Give its shape, as in --input 1x3x224x224. " + takes);
        }
        inputs.push_back(value->isTensor() ? value->toTensor().to(c10::Device(job.device)) : *value);
    }
    return inputs;
}

} // namespace fusescope
