#include "recorder/replay/comparison.h"

#include <cmath>
#include <limits>

namespace fusescope {
namespace {

at::Tensor plain(const at::Tensor& tensor) {
    if (tensor.is_quantized()) {
        return tensor.dequantize();
    }
    if (tensor.is_nested()) {
        return tensor.to_padded_tensor(0);
    }
    return tensor.layout() == c10::kStrided ? tensor.detach() : tensor.detach().to_dense();
}

/// The real-valued operands of a call that has just made integers or truth values of them.
std::vector<Register> decidedFrom(const Call& call, Registers& registers) {
    std::vector<Register> operands;
    const bool decides = std::ranges::any_of(call.results, [&](const auto& result) {
        return c10::isIntegralType(registers[result.to].scalar_type(), true);
    });
    call.forEachOperand([&](Register operand) {
        if (decides && !call.isView && registers[operand].is_floating_point()) {
            operands.push_back(operand);
        }
    });
    return operands;
}

/// The smallest and the largest step of a quantizer's grid.
std::pair<double, double> stepsOf(const Call& quantizer, Registers& registers) {
    const Argument& scale = quantizer.argument("scale");
    if (const Register tensor = scale.tensor()) {
        return {registers[tensor].min().item<double>(), registers[tensor].max().item<double>()};
    }
    return {scale.number().value_or(0), scale.number().value_or(0)};
}

void forgiveFlips(at::Tensor& result, const at::Tensor& reference, std::pair<double, double> steps,
                  double share) {
    if (result.sizes() == reference.sizes()) {
        const at::Tensor apart = result.sub(reference).abs();
        const at::Tensor flipped = apart.gt(steps.first / 2).logical_and(apart.lt(steps.second * 1.01));
        if (flipped.sum().item<double>() <= 2 + (share * static_cast<double>(result.numel()))) {
            result.copy_(reference.where(flipped, result));
        }
    }
}

} // namespace

double relativeError(const at::Tensor& tensor, const at::Tensor& reference, Nans nans) {
    const at::Tensor whole = plain(tensor);
    const at::Tensor wanted = plain(reference);
    if (whole.sizes() != wanted.sizes() || whole.numel() == 0) {
        return whole.sizes() == wanted.sizes() ? 0 : HUGE_VAL;
    }
    constexpr std::int64_t piece = 1 << 18; // So that the temporaries stay small.
    const c10::ScalarType wide = reference.is_complex() ? c10::kComplexDouble : c10::kDouble;
    const std::vector<at::Tensor> pieces = whole.reshape({-1}).split(piece);
    const double lowest =
        wanted.is_floating_point() && wanted.itemsize() > 1 ? wanted.min().item<double>() : 0;
    double most = 0;
    double largest = 0;
    for (std::size_t index = 0; const at::Tensor& part : wanted.reshape({-1}).split(piece)) {
        const at::Tensor a = pieces[index++].to(wide);
        const at::Tensor b = part.to(wide);
        at::Tensor apart = a.sub(b).abs();
        at::Tensor size = b.abs();
        if (!std::isfinite(apart.max().item<double>())) {
            const at::Tensor odd = apart.isfinite().logical_not();
            const at::Tensor excused = nans == Nans::Skipped ? b.isnan() : b.isnan().logical_and(a.isnan());
            if (a.ne(b).logical_and(excused.logical_not()).logical_and(odd).any().item<bool>()) {
                return HUGE_VAL;
            }
            apart = apart.masked_fill(odd, 0);
            size = size.masked_fill(odd, 0);
        }
        if (lowest <= -maskSize) { // What a mask has set on both sides would make any error look small.
            size = size.masked_fill(b.eq(lowest).logical_and(a.eq(lowest)), 0);
        }
        most = std::max(most, apart.max().item<double>());
        largest = std::max(largest, size.max().item<double>());
    }
    // Nearer to zero, float32 has fewer digits. An untrained network's activations may shrink that far.
    constexpr double leastInFull = std::numeric_limits<float>::min() / std::numeric_limits<float>::epsilon();
    const bool underflows = largest > 0 && whole.scalar_type() != c10::kDouble;
    return most == 0 ? 0 : most / (underflows ? std::max(largest, leastInFull) : largest);
}

bool sameBits(const at::Tensor& a, const at::Tensor& b) {
    const auto bytes = [](const at::Tensor& tensor) {
        return plain(tensor)
            .resolve_conj()
            .resolve_neg()
            .reshape({-1})
            .clone(at::MemoryFormat::Contiguous)
            .view(at::kByte);
    };
    return a.scalar_type() == b.scalar_type() && plain(a).sizes() == plain(b).sizes() &&
           (plain(a).numel() == 0 || bytes(a).equal(bytes(b)));
}

void followDecisions(const Trace& guide, const Side& side, const Call& call, Registers& registers) {
    for (const auto& [slot, result] : call.results) {
        if (const auto taken = guide.decisions.find(side.nameOf(result));
            taken != guide.decisions.end() && !call.hasEffects()) {
            registers[result] = taken->second.clone();
        }
    }
}

Trace traceReference(const Executable& reference, const Side& other, const Trace* guide) {
    std::set<NodeId> quantized;
    for (const Call& call : other.executable.program().calls) {
        if (call.meaning().has(Trait::Quantizer)) {
            quantized.insert(other.nameOf(call.results.front().to));
        }
    }
    const Side own{reference};
    Trace trace;
    trace.outputs = reference.run(reference.start(), {}, [&](const Call& call, Registers& registers) {
        if (guide != nullptr) {
            followDecisions(*guide, own, call, registers);
        }
        const std::vector<Register> operands = decidedFrom(call, registers);
        for (const Register operand : operands) {
            trace.compared[own.nameOf(operand)] = registers[operand].clone();
        }
        for (const auto& [slot, result] : call.results) {
            if (!operands.empty() && !registers[result].is_floating_point()) {
                trace.decisions[own.nameOf(result)] = registers[result].clone();
            } else if (quantized.contains(own.nameOf(result))) {
                trace.compared[own.nameOf(result)] = registers[result].clone();
            }
        }
    });
    trace.compared.erase(NodeId());
    trace.decisions.erase(NodeId());
    return trace;
}

double errorAgainst(const Trace& reference, const Side& side, double flipShare, Nans nans) {
    Tensors compared;
    const auto after = [&](const Call& call, Registers& registers) {
        for (const Register operand : decidedFrom(call, registers)) {
            compared[side.nameOf(operand)] = registers[operand].clone();
        }
        followDecisions(reference, side, call, registers);
        const Register result = call.meaning().has(Trait::Quantizer) ? call.results.front().to : Register();
        if (const auto seen = reference.compared.find(result ? side.nameOf(result) : NodeId());
            seen != reference.compared.end()) {
            forgiveFlips(registers[result], seen->second, stepsOf(call, registers), flipShare);
        }
    };
    const std::vector<at::Tensor> outputs = side.executable.run(side.executable.start(), {}, after);
    double error = 0;
    for (std::size_t i = 0; i < outputs.size(); ++i) {
        error = std::max(error,
                         outputs[i].defined() ? relativeError(outputs[i], reference.outputs.at(i), nans) : 0);
    }
    for (const auto& [name, tensor] : compared) {
        if (const auto seen = reference.compared.find(name); seen != reference.compared.end()) {
            error = std::max(error, relativeError(tensor, seen->second, nans));
        }
    }
    return error;
}

} // namespace fusescope
