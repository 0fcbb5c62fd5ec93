#include "graph/lower/in_place.h"

#include "graph/core/text.h"

#include <fmt/format.h>

namespace fusescope {
namespace {

/// Whether its results have memory of their own at any size and strides, unlike those of `reshape` or `to`.
bool alwaysComputes(const Call& call) {
    using enum Category;
    constexpr std::array computing{Convolution, MatrixProduct, Normalisation, Activation,
                                   Attention,   Pooling,       Elementwise,   Reduction};
    return std::ranges::count(computing, call.meaning().category) > 0 &&
           !call.meaning().has(Trait::Dropout) && !call.isView && !call.hasEffects();
}

bool hasInPlaceForm(const Call& call) {
    using enum OpKind;
    constexpr std::array kinds{Add,  Sub,  Mul,     Div,  Relu,      Relu6,    Hardtanh,
                               Silu, Gelu, Sigmoid, Tanh, Hardswish, LeakyRelu};
    const OpKind kind = call.meaning().kind;
    return std::ranges::count(kinds, kind) > 0 && call.schema->name == Callee(kind).name;
}

/// Follows which registers are on one memory, and until when that is read.
class LastReads {
public:
    LastReads(const Program& program, const Lowering& lowering) : homes_(program.registers.size()) {
        for (std::size_t place = 0; place < program.calls.size(); ++place) {
            const Call& call = program.calls[place];
            const bool returnsFirst = call.operandAt(0) && (call.isView || call.meaning().inPlace);
            const bool isOwn = alwaysComputes(call) && !lowering.isPinned(call);
            call.forEachOperand([&](Register id) {
                if (Memory* memory = memoryOf(id)) {
                    memory->lastRead = place;
                    memory->isShared =
                        memory->isShared || (!isOwn && !returnsFirst) || lowering.isPinned(call);
                }
            });
            for (const auto& [slot, result] : call.results) {
                if (returnsFirst) {
                    homes_[result.index()] = homes_[call.operandAt(0).index()];
                } else if (isOwn && call.results.size() == 1) {
                    homes_[result.index()] = memories_.size();
                    memories_.push_back(
                        {.isAlwaysContiguous = call.meaning().category == Category::MatrixProduct &&
                                               call.meaning().kind != OpKind::Matmul &&
                                               call.meaning().flops == FlopFormula::Product});
                }
            }
        }
        for (const Register output : program.outputs) {
            if (Memory* memory = output ? memoryOf(output) : nullptr) {
                memory->isShared = true;
            }
        }
    }

    /// Whether the call at `place` is the last to need the memory of `target`, and reads it only once.
    bool mayOverwrite(const Call& call, std::size_t place, Register target) {
        const Memory* memory = target ? memoryOf(target) : nullptr;
        std::size_t reads = 0;
        call.forEachOperand([&](Register id) { reads += memoryOf(id) == memory ? 1U : 0U; });
        return memory != nullptr && !memory->isShared && memory->lastRead == place && reads == 1;
    }
    bool isAlwaysContiguous(Register id) { return memoryOf(id)->isAlwaysContiguous; }

private:
    struct Memory {
        std::size_t lastRead = 0;
        bool isShared = false; ///< The caller, or a result that we do not follow, may reach it.
        bool isAlwaysContiguous = false;
    };

    Memory* memoryOf(Register id) { return homes_[id.index()] ? &memories_[*homes_[id.index()]] : nullptr; }

    std::vector<std::optional<std::size_t>> homes_; ///< By register. Nothing if the program did not make it.
    std::vector<Memory> memories_;
};

} // namespace

std::string writeInPlace(Program& program, const Lowering& lowering) {
    if (!lowering.merges() || lowering.outputs.empty()) {
        return {};
    }
    LastReads lifetimes(program, lowering);
    std::size_t count = 0;
    for (std::size_t place = 0; place < program.calls.size(); ++place) {
        Call& call = program.calls[place];
        const auto fits = [&](std::size_t position) {
            const Register target = call.operandAt(position);
            if (!lifetimes.mayOverwrite(call, place, target)) {
                return false;
            }
            const std::optional<TensorType>& old = program[target].type;
            const std::optional<TensorType>& made = program[call.results.front().to].type;
            return old && made && old->layout == "strided" && !old->strides.empty() &&
                   std::tie(old->shape, old->strides, old->dtype, old->device) ==
                       std::tie(made->shape, made->strides, made->dtype, made->device);
        };
        if (call.packs && call.kernel && call.kernel->hasResidual &&
            lifetimes.mayOverwrite(call, place, call.operandAt(1))) {
            call.arguments[1].written = true;
        } else if (hasInPlaceForm(call) && alwaysComputes(call) && !lowering.isPinned(call)) {
            // A result lies as its first operand does, which other inputs may change.
            if (!fits(0) && call.meaning().has(Trait::Commutes) &&
                call.argument("alpha").number().value_or(1) == 1 && fits(1) &&
                lifetimes.isAlwaysContiguous(call.operandAt(1))) {
                std::swap(call.arguments[0], call.arguments[1]);
            }
            if (!fits(0)) {
                continue;
            }
            call.schema = std::make_shared<const Schema>(Callee(call.meaning().kind).inPlace().name,
                                                         call.schema->overload, call.schema->arguments);
            call.arguments.front().written = true;
            call.recorded = {};
        } else {
            continue;
        }
        program.note(call, "in place");
        ++count;
    }
    return count == 0 ? "" : fmt::format("Writes {} over an operand.", plural(count, "result"));
}

} // namespace fusescope
