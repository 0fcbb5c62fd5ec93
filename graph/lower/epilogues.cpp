#include "graph/lower/epilogues.h"

#include "graph/core/text.h"
#include "graph/lower/products.h"

#include <fmt/format.h>

namespace fusescope {
namespace {

bool areAlike(const std::optional<TensorType>& a, const std::optional<TensorType>& b) {
    return isPlainFloat(a) && isPlainFloat(b) && a->shape == b->shape && a->strides == b->strides;
}

class Absorber {
public:
    Absorber(Program& program, const Lowering& lowering)
        : program_(program), lowering_(lowering), readers_(readersIn(program)),
          isGone_(program.calls.size()) {
        for (std::size_t place = 0; place < program.calls.size(); ++place) {
            if (const Call& call = program.calls[place]; call.packs && call.kernel && !isGone_[place] &&
                                                         !call.kernel->hasResidual &&
                                                         call.kernel->activation.kind == OpKind::Unlisted) {
                absorbAfter(place);
            }
        }
        std::size_t place = 0;
        std::erase_if(program.calls, [&](const Call&) { return isGone_[place++]; });
    }

    std::size_t sums = 0;
    std::size_t activations = 0;

private:
    /// The call that alone reads the result of the one at `place`, if nothing is written in between.
    [[nodiscard]] const Call* next(std::size_t place) const {
        const std::vector<std::size_t>& readers = readers_[program_.calls[place].results.front().to.index()];
        if (readers.size() != 1 || readers.front() == program_.calls.size()) {
            return nullptr;
        }
        for (std::size_t between = place + 1; between < readers.front(); ++between) {
            if (!isGone_[between] && program_.calls[between].hasEffects()) {
                return nullptr;
            }
        }
        const Call& reader = program_.calls[readers.front()];
        return reader.results.size() == 1 && !reader.random && !lowering_.isPinned(reader) &&
                       reader.argument("out").isNone()
                   ? &reader
                   : nullptr;
    }

    void absorbAfter(std::size_t first) {
        std::vector<std::size_t> places{first};
        const auto result = [&] { return program_.calls[places.back()].results.front().to; };
        const auto take = [&](const Call* call) {
            places.push_back(static_cast<std::size_t>(call - program_.calls.data()));
        };
        const Call head = program_.calls[first];
        const TensorType type = program_[result()].type.value();
        const Call* call = next(first);
        for (; call != nullptr && call->isView && call->meaning().has(Trait::Dropout);
             call = next(places.back())) {
            take(call);
        }
        if (call == nullptr) {
            return;
        }
        Product product = Product::of(head);
        const OpKind kind = call->meaning().kind;
        if (kind == OpKind::Add && call->argument("alpha").number().value_or(1) == 1) {
            product.residual = call->operandAt(call->operandAt(0) == result() ? 1 : 0);
            if (!product.residual || !areAlike(program_[product.residual].type, type) ||
                (call->hasEffects() && call->operandAt(0) != result())) {
                return;
            }
            take(call);
            ++sums;
            // A ReLU drops NaNs there, so it joins only where the plan has chosen that.
            if (const Call* relu = next(places.back());
                relu != nullptr && relu->meaning().kind == OpKind::Relu && relu->node == head.node) {
                product.kernel.activation = {OpKind::Relu};
                take(relu);
            }
        } else if (!product.kernel.convolution &&
                   (kind == OpKind::Silu || kind == OpKind::Sigmoid || kind == OpKind::Tanh)) {
            product.kernel.activation = {kind};
            take(call);
            ++activations;
        } else {
            return;
        }
        if (call->node != head.node) {
            program_.note(*call, "in the kernel before it");
        }
        program_.calls[places.back()] = product.replacing(head, result(), type);
        for (const std::size_t place : places | std::views::take(places.size() - 1)) {
            isGone_[place] = true;
        }
    }

    Program& program_;
    const Lowering& lowering_;
    std::vector<std::vector<std::size_t>> readers_;
    std::vector<bool> isGone_;
};

} // namespace

std::string absorbEpilogues(Program& program, const Lowering& lowering) {
    if (!lowering.merges()) {
        return {};
    }
    const Absorber absorber(program, lowering);
    return absorber.sums + absorber.activations == 0
               ? ""
               : fmt::format("Runs {}{} inside the kernel before.", plural(absorber.sums, "residual sum"),
                             absorber.activations > 0
                                 ? " and " + plural(absorber.activations, "more activation")
                                 : "");
}

} // namespace fusescope
