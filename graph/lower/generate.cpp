#include "graph/lower/generate.h"

#include "graph/core/node_text.h"
#include "graph/core/text.h"

#include <fmt/format.h>
#include <utility>

namespace fusescope {
namespace {

/// One call for `calls`, which end before the place `end`. Nothing if they give nothing.
std::optional<Call> kernelOf(const Program& program, std::span<const Call> calls, std::size_t end,
                             const std::vector<std::vector<std::size_t>>& readers) {
    const bool writes = std::ranges::any_of(calls, &Call::hasEffects);
    std::set<Register> made;
    for (const Call& call : calls) {
        std::ranges::transform(call.results, std::inserter(made, made.end()), &Call::Result::to);
    }
    Body body;
    std::map<Register, Register> own;
    Argument::List operands;
    std::string types;
    for (const Call& call : calls) {
        call.forEachOperand([&](Register id) {
            if (!made.contains(id) && !own.contains(id)) {
                own[id] = body.addRegister();
                operands.push_back({id});
                const TensorType type = program[id].type.value_or(TensorType());
                types += type.dtype + shapeText(type.shape) + shapeText(type.strides);
            }
        });
    }
    Call kernel = Call::to(OpKind::Generated, {{"operands", {.data = operands, .written = writes}}}, {});
    kernel.results.clear();
    for (Call call : calls) {
        call.renameOperands([&](Register id) { return own.at(id); });
        for (auto& [slot, result] : call.results) {
            const Register outer = result;
            result = own[outer] = body.addRegister();
            if (!readers[outer.index()].empty() && readers[outer.index()].back() >= end) {
                kernel.results.push_back({static_cast<std::uint32_t>(body.results.size()), outer});
                body.results.push_back(result);
            }
        }
        body.calls.push_back(std::move(call));
    }
    kernel.node = calls.front().node;
    kernel.region = calls.front().region;
    kernel.work = types + "\n" + callsText(body.calls);
    for (const Register result : body.results) {
        kernel.work += fmt::format(" %{}", result.index());
    }
    kernel.body = std::make_shared<const Body>(std::move(body));
    return kernel.results.empty() ? std::nullopt : std::optional(std::move(kernel));
}

} // namespace

std::string generateKernels(Program& program, const Lowering& lowering) {
    for (Call& call : program.calls) {
        call.region = lowering.generates ? call.region : 0;
        // It has moved to the region's end, so torch's graph cannot keep it where it was.
        call.recorded = lowering.pinned && call.region != 0 ? RecordedId() : call.recorded;
    }
    if (!lowering.generates || lowering.target != Lowering::Target::Module ||
        lowering.kernels != Lowering::Kernels::Fused) {
        return {};
    }
    const std::vector<std::vector<std::size_t>> readers = readersIn(program);
    std::vector<Call> calls = std::exchange(program.calls, {});
    std::set<std::string> distinct;
    std::size_t generated = 0;
    std::size_t left = 0;
    for (std::size_t begin = 0, end = 0; begin < calls.size(); begin = end) {
        while (end < calls.size() && calls[end].region == calls[begin].region) {
            ++end;
        }
        const std::span<Call> region = std::span(calls).subspan(begin, end - begin);
        const bool isApart = calls[begin].region == 0 || std::ranges::any_of(region, [](const Call& call) {
                                 return call.random || call.results.empty();
                             });
        std::optional<Call> kernel = isApart ? std::nullopt : kernelOf(program, region, end, readers);
        if (kernel && lowering.takes(kernel->work)) {
            ++generated;
            distinct.insert(kernel->work);
            program.note(*kernel, generatedNote);
            program.calls.push_back(std::move(*kernel));
            continue;
        }
        left += kernel ? 1U : 0U;
        for (Call& call : region) {
            call.work = kernel ? kernel->work : "";
            program.calls.push_back(std::move(call));
        }
    }
    if (generated + left == 0) {
        return {};
    }
    return fmt::format("Runs {} in {} from Inductor{}.", plural(generated, "region"),
                       plural(distinct.size(), "kernel"),
                       left > 0 ? fmt::format(", and {} op by op, where a kernel gains nothing", left) : "");
}

} // namespace fusescope
