#include "graph/lower/products.h"

#include "graph/analysis/aliases.h"
#include "graph/core/node_text.h"
#include "graph/core/text.h"

#include <fmt/format.h>
#include <utility>

namespace fusescope {
namespace {

std::optional<Kernel::Window> windowOf(const Call& call) {
    const Argument& transposed = call.argument("transposed");
    if ((transposed.isNone() ? !call.argument("output_padding").isNone() : transposed.isTrue()) ||
        call.argument("padding").as<std::string>() != nullptr) {
        return std::nullopt;
    }
    const auto sizes = [&](const char* name, std::int64_t otherwise) {
        Shape given = call.argument(name).integers();
        given.resize(2, given.empty() ? otherwise : given.front());
        return given;
    };
    return Kernel::Window{sizes("stride", 1), sizes("padding", 0), sizes("dilation", 1),
                          sizes("groups", 1).front()};
}

/// A packed convolution gives channels-last, so it can only stand for one that does.
bool fitsBackEnd(const Program& program, const Call& call) {
    if (call.results.size() != 1 || call.hasEffects()) {
        return false;
    }
    const std::optional<TensorType>& result = program[call.results.front().to].type;
    return isPlainFloat(result) && result->shape.size() > 1 &&
           (call.meaning().flops == FlopFormula::Convolution ? isChannelsLast(*result)
                                                             : isContiguous(*result));
}

/// An aten call as a kernel. The weight of a matrix product is still [in, out].
std::optional<Product> asProduct(const Program& program, const Call& call) {
    const OpMeaning& meaning = call.meaning();
    constexpr std::array kinds{OpKind::Conv, OpKind::Linear, OpKind::Matmul, OpKind::Addmm,
                               OpKind::AddmmActivation};
    if (std::ranges::count(kinds, meaning.kind) == 0 || !fitsBackEnd(program, call) ||
        call.argument("alpha").number().value_or(1) != 1 || call.argument("beta").number().value_or(1) != 1) {
        return std::nullopt;
    }
    Product product{.input = call.operandAt(meaning.roles.input),
                    .weight = call.operandAt(meaning.roles.weight),
                    .bias = call.operandAt(meaning.roles.bias)};
    if (!isPlainFloat(program[product.input].type) || !isPlainFloat(program[product.weight].type)) {
        return std::nullopt;
    }
    const Shape& result = program[call.results.front().to].type->shape;
    const bool convolves = meaning.kind == OpKind::Conv;
    if (product.bias && program[product.bias].literal && *program[product.bias].literal == Numbers{0}) {
        product.bias = {};
    }
    if (product.bias && (!isPlainFloat(program[product.bias].type) ||
                         program[product.bias].type->shape != Shape{convolves ? result[1] : result.back()})) {
        return std::nullopt;
    }
    product.kernel.convolution = convolves ? windowOf(call) : std::nullopt;
    const bool fits =
        convolves ? product.kernel.convolution.has_value() : program[product.weight].type->shape.size() == 2;
    return fits ? std::optional(product) : std::nullopt;
}

/// What a product's time depends on, whatever is fused into it.
std::string workOf(const Program& program, const Product& product, Register result) {
    const auto shape = [&](Register id) { return shapeText(program[id].type.value().shape); };
    const std::optional<Kernel::Window>& window = product.kernel.convolution;
    return fmt::format("{} to {}{}", shape(product.input), shape(result),
                       window ? " by " + shape(product.weight) + shapeText(window->dilation) : "");
}

/// Adds the product in the place of `old`, and then its activation as a call of its own.
void appendApart(Program& program, const Call& old, Product product) {
    const Register result = old.results.front().to;
    const TensorType type = program[result].type.value();
    Kernel::Activation activation = std::exchange(product.kernel.activation, {});
    const Register made = activation.kind == OpKind::Unlisted ? result : program.addRegister({type});
    program.calls.push_back(product.replacing(old, made, type));
    if (made != result) {
        activation.settings.insert(activation.settings.begin(), {"self", {.data = made, .written = true}});
        program.calls.push_back(
            Call::to(Callee(activation.kind).inPlace(), std::move(activation.settings), result));
    }
}

void giveToBackEnd(Program& program, const Call& call, Product product) {
    const TensorType type = program[call.results.front().to].type.value();
    const std::size_t first = program.calls.size();
    if (!product.kernel.convolution && call.meaning().kind != OpKind::Linear) {
        program.calls.push_back(Call::to(OpKind::T, {{"self", {product.weight}}}, program.addRegister()));
        program.calls.back().isView = true;
        product.weight = program.calls.back().results.front().to;
    }
    // The back end's ReLU turns NaN into 0, which aten's does not, and its GELU can be much slower.
    if (call.meaning().kind == OpKind::AddmmActivation) {
        product.kernel.activation =
            call.argument("use_gelu").isTrue()
                ? Kernel::Activation{OpKind::Gelu, {{"approximate", {std::string("none")}}}}
                : Kernel::Activation{OpKind::Relu};
    }
    appendApart(program, call, product);
    for (Call& added : program.calls | std::views::drop(first)) {
        added.work = call.work;
    }
    product.kernel.activation = {};
    program.note(call, std::string(takerOf(product.kernel, type).value().backend.name));
}

bool isForBackEnds(const Lowering& lowering) {
    return lowering.target != Lowering::Target::Plain && lowering.kernels != Lowering::Kernels::Portable &&
           !lowering.outputs.empty();
}

} // namespace

Product Product::of(const Call& call) {
    const Roles& roles = call.meaning().roles;
    return {*call.kernel, call.operandAt(roles.input), call.argument("other").tensor(),
            call.operandAt(roles.weight), call.operandAt(roles.bias)};
}

Call Product::replacing(const Call& old, Register result, const TensorType& type) const {
    Kernel whole = kernel;
    whole.hasResidual = static_cast<bool>(residual);
    whole.hasBias = static_cast<bool>(bias);
    const std::vector operands = inKernelOrder(input, residual, weight, bias);
    Call call = takerOf(whole, type).value().offer.call;
    call.renameOperands([&](Register id) { return operands[id.index()]; });
    call.results.front().to = result;
    call.kernel = std::make_shared<const Kernel>(std::move(whole));
    call.node = old.node;
    call.packs = old.packs;
    return call;
}

std::string chooseBackEnds(Program& program, const Lowering& lowering) {
    if (!isForBackEnds(lowering)) {
        return {};
    }
    const std::set<Register> fixed = fixedRegisters(program);
    std::size_t moved = 0;
    std::size_t kept = 0;
    for (Call& call : std::exchange(program.calls, {})) {
        const std::optional<Product> product =
            lowering.isPinned(call) ? std::nullopt : asProduct(program, call);
        if (product && fixed.contains(product->weight)) {
            call.work = workOf(program, *product, call.results.front().to);
            if (lowering.takes(call.work)) {
                giveToBackEnd(program, call, *product);
                ++moved;
                continue;
            }
            ++kept;
        }
        program.calls.push_back(std::move(call));
    }
    return moved + kept == 0 ? ""
                             : fmt::format("Of the convolutions and linear layers that are not in a fused "
                                           "kernel, runs {} in oneDNN and {} in aten.",
                                           moved, kept);
}

std::string packWeights(Program& program, const Lowering& lowering) {
    if (!isForBackEnds(lowering) || lowering.target != Lowering::Target::Module) {
        return {};
    }
    const std::set<Register> fixed = fixedRegisters(program, lowering.seesWrites);
    std::set<Register> packed;
    for (Call& call : std::exchange(program.calls, {})) {
        if (!call.kernel || !fitsBackEnd(program, call) || !fixed.contains(Product::of(call).weight)) {
            program.calls.push_back(std::move(call));
            continue;
        }
        // With a GELU, the choice is whether that runs in the kernel: on some CPUs, aten's is faster.
        const Product product = Product::of(call);
        const bool hasGelu = product.kernel.activation.kind == OpKind::Gelu;
        if (call.work.empty()) {
            call.work = workOf(program, product, call.results.front().to) + (hasGelu ? " and GELU" : "");
        }
        call.packs = hasGelu || lowering.takes(call.work);
        if (call.packs) {
            packed.insert(product.weight);
            program.note(call, "packed");
        }
        if (hasGelu && !lowering.takes(call.work)) {
            appendApart(program, call, product);
            program.calls.back().work = program.calls.rbegin()[1].work = call.work;
            program.note(call, "its GELU apart");
        } else {
            program.calls.push_back(std::move(call));
        }
    }
    return packed.empty()
               ? ""
               : fmt::format("Packs {} for oneDNN when the module first runs. A file holds plain ones.",
                             plural(packed.size(), "weight"));
}

} // namespace fusescope
