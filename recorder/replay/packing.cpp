#include "recorder/replay/packing.h"

#include "graph/core/node_text.h"
#include "recorder/replay/attention.h"

#include <ATen/Parallel.h>
#include <ATen/record_function.h>
#include <c10/core/impl/TorchDispatchModeTLS.h>

#include <mutex>

namespace fusescope {
namespace {

std::mutex& packingLock() {
    static std::mutex lock;
    return lock;
}

bool isPackable(const at::Tensor& tensor) {
    return !tensor.defined() || (tensor.is_cpu() && tensor.scalar_type() == at::kFloat &&
                                 tensor.layout() == at::kStrided && !tensor.is_nested() && !tensor.is_neg() &&
                                 tensor.numel() > 0 && !tensor.unsafeGetTensorImpl()->is_python_dispatch());
}

} // namespace

struct PackedCall::Weight {
    explicit Weight(const at::Tensor& plain)
        : witness({plain}), sizes(plain.sizes().vec()), strides(plain.strides().vec()) {}

    [[nodiscard]] bool is(const at::Tensor& plain) const {
        return plain.sizes() == at::IntArrayRef(sizes) && plain.strides() == at::IntArrayRef(strides) &&
               witness.holds({plain});
    }

    Witness witness;
    Shape sizes;
    Shape strides;
    std::map<std::string, at::Tensor> forms; ///< By layout.
};

void PackedCall::run(std::vector<c10::IValue>& stack) {
    // A recorder or a mode of torch must see the op, with its own operands.
    const bool isWatched = at::hasGlobalCallbacks() || c10::impl::TorchDispatchModeTLS::any_modes_set();
    if (isWatched || !(call_.meaning().kind == OpKind::Attention ? attend(stack) : multiply(stack))) {
        op_.callBoxed(stack);
    }
}

bool PackedCall::attend(std::vector<c10::IValue>& stack) const {
    const std::array operands{stack[0].toTensor(), stack[1].toTensor(), stack[2].toTensor()};
    const at::Tensor mask = stack[3].isTensor() ? stack[3].toTensor() : at::Tensor();
    const bool takesMask = isPackable(mask) || (mask.is_cpu() && mask.scalar_type() == at::kBool);
    if (!takesMask || !std::ranges::all_of(operands, isPackable)) {
        return false;
    }
    RECORD_FUNCTION("attention in oneDNN", c10::ArrayRef<const c10::IValue>());
    const double scale =
        call_.argument("scale").number().value_or(1 / std::sqrt(static_cast<double>(operands[0].size(-1))));
    at::Tensor result = attendInOneDnn(operands[0], operands[1], operands[2], mask,
                                       call_.argument("is_causal").isTrue(), scale);
    if (!result.defined()) {
        return false;
    }
    stack = {std::move(result)};
    return true;
}

bool PackedCall::multiply(std::vector<c10::IValue>& stack) {
    const Roles& roles = call_.meaning().roles;
    const auto tensorAt = [&](std::size_t place) {
        return stack[place].isTensor() ? stack[place].toTensor() : at::Tensor();
    };
    ProductTensors tensors{tensorAt(roles.input), roles.weight > 1 ? tensorAt(1) : at::Tensor(),
                           tensorAt(roles.weight), tensorAt(roles.bias)};
    if (!std::ranges::all_of(std::array{tensors.input, tensors.residual, tensors.weight, tensors.bias},
                             isPackable)) {
        return false;
    }
    std::unique_lock lock(packingLock());
    const std::shared_ptr<const Primitive> primitive = primitiveOf(tensors);
    tensors.weight = packed(tensors.weight, *primitive);
    lock.unlock();
    if (primitive->run) {
        RECORD_FUNCTION(call_.schema->name.c_str(), c10::ArrayRef<const c10::IValue>()); // For the profiler.
        stack = {primitive->run(tensors)};
    } else {
        stack[roles.weight] = tensors.weight;
    }
    return static_cast<bool>(primitive->run);
}

std::shared_ptr<const Primitive> PackedCall::primitiveOf(const ProductTensors& tensors) {
    constexpr std::size_t mostSizes = 64;
    Shape key{at::get_num_threads()};
    for (const at::IntArrayRef sizes :
         {tensors.input.sizes(), tensors.weight.sizes(), tensors.weight.strides(),
          tensors.residual.defined() ? tensors.residual.sizes() : at::IntArrayRef()}) {
        key.insert(key.end(), sizes.begin(), sizes.end());
    }
    if (const auto known = primitives_.find(key); known != primitives_.end()) {
        return known->second;
    }
    if (primitives_.size() >= mostSizes) {
        primitives_.clear();
    }
    std::optional<Primitive> direct = primitiveFor(call_, tensors);
    return primitives_[key] =
               std::make_shared<const Primitive>(direct ? std::move(*direct) : torchsOwn(tensors));
}

at::Tensor PackedCall::packed(const at::Tensor& weight, const Primitive& primitive) {
    const Witness::Place place = Witness::placeOf(weight);
    std::shared_ptr<Weight> own = weights_[place];
    if (!own || !own->is(weight)) {
        // The graphs that Dynamo makes for different sizes share one copy.
        static std::map<Witness::Place, std::weak_ptr<Weight>> everyones;
        own = everyones[place].lock();
        own = own && own->is(weight) ? own : std::make_shared<Weight>(weight);
        everyones[place] = weights_[place] = own;
        std::erase_if(weights_, [](const auto& each) { return each.second->witness.isExpired(); });
        std::erase_if(everyones, [](const auto& each) { return each.second.expired(); });
    }
    at::Tensor& form = own->forms[primitive.layout];
    return form = form.defined() ? form : primitive.pack(weight);
}

/// It has no `run`: the op itself takes what it packs, at any size.
Primitive PackedCall::torchsOwn(const ProductTensors& tensors) const {
    const bool convolves = call_.meaning().flops == FlopFormula::Convolution;
    std::vector<c10::IValue> arguments{{}, tensors.input.numel() / tensors.input.size(-1)};
    std::string layout = "torch";
    if (convolves) {
        arguments.pop_back();
        for (const char* name : {"padding", "stride", "dilation"}) {
            arguments.emplace_back(call_.argument(name).integers());
            layout += " " + shapeText(call_.argument(name).integers());
        }
        arguments.emplace_back(call_.argument("groups").integers().at(0));
        arguments.emplace_back(tensors.input.sizes().vec());
    }
    const Callee packer(convolves ? OpKind::OneDnnPackConv : OpKind::OneDnnPackLinear);
    return {layout, [packer, arguments, convolves](const at::Tensor& weight) {
                std::vector<c10::IValue> stack = arguments;
                stack.front() = weight.contiguous(convolves ? at::MemoryFormat::ChannelsLast
                                                            : at::MemoryFormat::Contiguous);
                c10::Dispatcher::singleton().findSchemaOrThrow(packer.name.c_str(), "").callBoxed(stack);
                return stack.front().toTensor();
            }};
}

} // namespace fusescope
