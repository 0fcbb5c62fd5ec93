#include "recorder/replay/primitive.h"

#include "recorder/replay/onednn.h"

#ifdef FUSESCOPE_HAS_ONEDNN

#include <ATen/Parallel.h>

#include <map>

namespace fusescope {
namespace {

using onednn::Layout;
using onednn::memoryOf;
using onednn::real;
using onednn::Tag;

void addActivation(dnnl::post_ops& steps, const Call& call) {
    struct Form {
        dnnl::algorithm algorithm;
        std::array<float, 2> numbers{};
    };
    using enum dnnl::algorithm;
    static const std::map<std::string, Form> forms{{"relu", {eltwise_relu}},
                                                   {"leaky_relu", {eltwise_relu}},
                                                   {"hardtanh", {eltwise_clip}},
                                                   {"sigmoid", {eltwise_logistic}},
                                                   {"tanh", {eltwise_tanh}},
                                                   {"swish", {eltwise_swish, {1, 0}}},
                                                   {"hardswish", {eltwise_hardswish, {1.0F / 6, 0.5}}},
                                                   {"hardsigmoid", {eltwise_hardsigmoid, {1.0F / 6, 0.5}}},
                                                   {"gelu", {eltwise_gelu_erf}}};
    const auto* name =
        call.argument(call.argument("other").isNone() ? "attr" : "unary_attr").as<std::string>();
    if (name == nullptr || *name == "none") {
        return;
    }
    Form form = forms.at(*name);
    std::size_t place = 0;
    call.argument("scalars").forEachLeaf([&](const Argument& scalar) {
        if (const std::optional<double> number = scalar.number()) {
            form.numbers.at(place++) = static_cast<float>(*number);
        }
    });
    const auto* approximation = call.argument("algorithm").as<std::string>();
    steps.append_eltwise(approximation != nullptr && *approximation == "tanh" ? eltwise_gelu_tanh
                                                                              : form.algorithm,
                         form.numbers[0], form.numbers[1]);
}

/// A product as oneDNN has it, and its result as torch has that.
struct Prepared {
    dnnl::primitive primitive;
    dnnl::primitive_desc description;
    Layout plainWeight;
    Shape result;
    at::MemoryFormat format = at::MemoryFormat::Contiguous;
};

Prepared prepareConvolution(const Call& call, const ProductTensors& tensors,
                            const dnnl::primitive_attr& settings) {
    const Shape stride = call.argument("stride").integers();
    const Shape padding = call.argument("padding").integers();
    Shape gaps = call.argument("dilation").integers();
    Shape weight = tensors.weight.sizes().vec();
    Shape strides = tensors.weight.strides().vec();
    Shape result{tensors.input.size(0), weight[0]};
    for (std::size_t axis = 0; axis < 2; ++axis) {
        const std::int64_t room = tensors.input.sizes()[axis + 2] + (2 * padding[axis]) -
                                  (gaps[axis]-- * (weight[axis + 2] - 1)) - 1;
        result.push_back(room < 0 ? 0 : (room / stride[axis]) + 1);
    }
    const Layout bias = tensors.bias.defined() ? Layout({weight[0]}, real, Tag::x) : Layout();
    if (const std::int64_t groups = call.argument("groups").integers().at(0); groups > 1) {
        weight[0] /= groups;
        strides.insert(strides.begin(), strides[0] * weight[0]);
        weight.insert(weight.begin(), groups);
    }
    const dnnl::convolution_forward::primitive_desc description(
        onednn::engine(), dnnl::prop_kind::forward_inference, dnnl::algorithm::convolution_direct,
        {tensors.input.sizes().vec(), real, Tag::nhwc}, {weight, real, Tag::any}, bias,
        {result, real, Tag::nhwc}, stride, gaps, padding, padding, settings);
    return {dnnl::convolution_forward(description),
            description,
            {weight, real, strides},
            result,
            at::MemoryFormat::ChannelsLast};
}

Prepared prepareLinear(const ProductTensors& tensors, const dnnl::primitive_attr& settings) {
    const at::Tensor& weight = tensors.weight;
    const std::int64_t width = tensors.input.size(-1);
    const std::int64_t rows = tensors.input.numel() / width;
    const Shape turned{weight.size(1), weight.size(0)};
    const dnnl::matmul::primitive_desc description(
        onednn::engine(), {{rows, width}, real, Tag::ab}, {turned, real, Tag::any},
        tensors.bias.defined() ? Layout({1, weight.size(0)}, real, Tag::ab) : Layout(),
        {{rows, weight.size(0)}, real, Tag::ab}, settings);
    Shape result = tensors.input.sizes().vec();
    result.back() = weight.size(0);
    return {dnnl::matmul(description),
            description,
            {turned, real, Shape{weight.stride(1), weight.stride(0)}},
            result};
}

} // namespace

std::optional<Primitive> primitiveFor(const Call& call, const ProductTensors& tensors) try {
    at::internal::lazy_init_num_threads(); // oneDNN shares OpenMP's threads with torch.
    dnnl::post_ops steps;
    if (tensors.residual.defined()) {
        steps.append_sum();
    }
    addActivation(steps, call);
    const dnnl::primitive_attr settings = onednn::settingsWith(steps);
    const Prepared made = call.meaning().flops == FlopFormula::Convolution
                              ? prepareConvolution(call, tensors, settings)
                              : prepareLinear(tensors, settings);
    if (std::ranges::count(made.result, 0) > 0 ||
        (tensors.residual.defined() && tensors.residual.sizes() != at::IntArrayRef(made.result))) {
        return std::nullopt;
    }
    Layout packed = made.description.weights_desc();
    const std::vector<std::uint8_t> blob = packed.get_blob();
    const auto pack = [plain = made.plainWeight, packed](const at::Tensor& weight) {
        at::Tensor bytes = onednn::bytesFor(packed);
        const dnnl::memory from = memoryOf(plain, weight);
        const dnnl::memory to = memoryOf(packed, bytes);
        onednn::execute(dnnl::reorder(from, to), {{DNNL_ARG_FROM, from}, {DNNL_ARG_TO, to}});
        return bytes;
    };
    const auto run = [made, packed, source = made.description.src_desc(),
                      bias = made.description.weights_desc(1), target = made.description.dst_desc(),
                      scratch = made.description.scratchpad_desc(),
                      overwrites = call.argument("other").written](const ProductTensors& given) {
        const at::Tensor input = given.input.contiguous(made.format);
        const at::Tensor room = onednn::bytesFor(scratch);
        const at::Tensor shift = given.bias.defined() ? given.bias.contiguous() : room;
        const bool reuses = overwrites && given.residual.is_contiguous(made.format);
        at::Tensor result = reuses ? given.residual : at::empty(made.result, at::kFloat, made.format);
        if (given.residual.defined() && !reuses) {
            result.copy_(given.residual);
        }
        onednn::execute(made.primitive, {{DNNL_ARG_SRC, memoryOf(source, input)},
                                         {DNNL_ARG_WEIGHTS, memoryOf(packed, given.weight)},
                                         {DNNL_ARG_BIAS, memoryOf(bias, shift)},
                                         {DNNL_ARG_DST, memoryOf(target, result)},
                                         {DNNL_ARG_SCRATCHPAD, memoryOf(scratch, room)}});
        return result;
    };
    return Primitive{{blob.begin(), blob.end()}, pack, run};
} catch (const dnnl::error&) {
    return std::nullopt; // torch's op then runs it, or says what is wrong with the sizes.
}

} // namespace fusescope

#else

std::optional<fusescope::Primitive> fusescope::primitiveFor(const Call& /*call*/,
                                                            const ProductTensors& /*tensors*/) {
    return std::nullopt;
}

#endif
