#include "graph/lower/layout.h"

#include "graph/analysis/aliases.h"
#include "graph/core/text.h"

#include <algorithm>
#include <fmt/format.h>
#include <map>
#include <utility>

namespace fusescope {
namespace {

bool isPlainImage(const std::optional<TensorType>& type) {
    return isPlainFloat(type) && type->shape.size() == 4 &&
           (type->strides.empty() || type->strides == contiguousStrides(type->shape));
}

class LayoutChange {
public:
    LayoutChange(Program& program, std::set<RecordedId> pinned)
        : program_(program), pinned_(std::move(pinned)), fixed_(fixedRegisters(program)) {
        for (Call& call : std::exchange(program.calls, {})) {
            visit(std::move(call));
        }
        for (Register& output : program.outputs) {
            output = output ? withItsOwnStrides(output) : output;
        }
    }

    std::size_t convolutions = 0;
    /// Once a tensor is copied back, the copy stands for it, so that views of it and writes to it still meet.
    std::map<Register, Register> copies;

private:
    void visit(Call call) {
        if (call.isView) {
            std::ranges::transform(call.results, std::inserter(views_, views_.end()), &Call::Result::to);
        }
        const bool isIndifferent = takesAnyStrides(call);
        const Register first = call.operandAt(0);
        bool readsChanged = false;
        call.renameOperands([&](Register operand) {
            readsChanged = readsChanged || changed_.contains(originOf(operand));
            return isIndifferent ? current(operand) : withItsOwnStrides(operand);
        });
        const bool returnsFirst = isIndifferent && first && (call.arguments.front().written || call.isView);
        if (returnsFirst) {
            origins_[call.results.front().to] = originOf(first);
            program_.registers[call.results.front().to.index()].type = program_[call.operandAt(0)].type;
        } else if (isIndifferent && (reorderWeight(call) || readsChanged)) {
            const Register result = call.results.front().to;
            changed_.insert(result);
            TensorType& type = program_.registers[result.index()].type.value();
            type.strides = channelsLastStrides(type.shape);
        }
        program_.calls.push_back(std::move(call));
    }

    [[nodiscard]] bool takesAnyStrides(const Call& call) const {
        if (call.results.size() != 1 || call.random || pinned_.contains(call.recorded) ||
            !call.argument("out").isNone() || !call.meaning().has(Trait::Pointwise | Trait::AnyLayout)) {
            return false;
        }
        const std::optional<TensorType>& result = program_[call.results.front().to].type;
        return isPlainImage(result) && !result->strides.empty();
    }

    /// The register that first held the same tensor.
    [[nodiscard]] Register originOf(Register id) const {
        return origins_.contains(id) ? origins_.at(id) : id;
    }
    [[nodiscard]] Register current(Register id) const {
        return copies.contains(originOf(id)) ? copies.at(originOf(id)) : id;
    }

    Register withItsOwnStrides(Register id) {
        if (changed_.erase(originOf(id)) > 0) {
            RegisterInfo plain = program_[id];
            plain.type.value().strides = contiguousStrides(plain.type.value().shape);
            program_.calls.push_back(plainCopy(id, copies[originOf(id)] = program_.addRegister(plain)));
        }
        return current(id);
    }

    static Call plainCopy(Register from, Register to) {
        return Call::to(OpKind::Clone, {{"self", {from}}, {"memory_format", {Symbol{"contiguous_format"}}}},
                        to);
    }

    Call permuted(Register from, const Shape& axes) {
        Call call = Call::to(OpKind::Permute, {{"self", {from}}, {"dims", Argument::list(axes)}},
                             program_.addRegister());
        call.isView = true;
        return call;
    }

    /// A weight that is channels-last makes the convolution so. It is kept as a contiguous tensor and viewed,
    /// since torch.export.save warns of any other.
    bool reorderWeight(Call& call) {
        const std::size_t position = call.meaning().roles.weight;
        const Register weight =
            call.meaning().flops == FlopFormula::Convolution ? call.operandAt(position) : Register();
        // The setup cannot read a view that each run makes.
        if (!fixed_.contains(weight) || views_.contains(weight) || !isPlainImage(program_[weight].type)) {
            return false;
        }
        Register& reordered = reordered_[weight];
        if (!reordered) {
            program_.setup.push_back(permuted(weight, {0, 2, 3, 1}));
            reordered = program_.addRegister(
                {.node = program_[weight].node, .name = program_[weight].name + " channels last"});
            program_.setup.push_back(plainCopy(program_.setup.back().results.front().to, reordered));
            program_.setup.back().folded = true;
        }
        program_.calls.push_back(permuted(reordered, {0, 3, 1, 2}));
        call.arguments[position].data = program_.calls.back().results.front().to;
        program_.registers[call.operandAt(position).index()].type = program_[weight].type;
        program_.note(call, "channels-last");
        call.recorded = {};
        ++convolutions;
        return true;
    }

    Program& program_;
    std::set<RecordedId> pinned_;
    std::set<Register> fixed_; ///< The same in every call.
    std::set<Register> views_;
    std::set<Register> changed_; ///< Origins that may be channels-last now.
    std::map<Register, Register> origins_;
    std::map<Register, Register> reordered_;
};

} // namespace

std::string keepChannelsLast(Program& program, const Lowering& lowering) {

    if (!lowering.channelsLast) {
        return {};
    }
    const LayoutChange change(program, lowering.pinned.value_or(std::set<RecordedId>()));
    return change.convolutions == 0
               ? ""
               : fmt::format("Keeps images channels-last through {}, and copies {} back.",
                             plural(change.convolutions, "convolution"),
                             plural(change.copies.size(), "image"));
}

} // namespace fusescope
