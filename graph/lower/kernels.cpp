#include "graph/lower/kernels.h"

#include "graph/analysis/aliases.h"
#include "graph/backends/portable.h"
#include "graph/core/text.h"

#include <fmt/format.h>
#include <map>
#include <utility>

namespace fusescope {
namespace {

/// Follows the last call with a `contiguous` that does nothing, but lets torch.export accept a later `view`.
void declareStrides(Program& program) {
    const Register result = program.calls.back().results.front().to;
    if (const TensorType type = program[result].type.value(); isContiguous(type)) {
        const Register direct = program.calls.back().results.front().to = program.addRegister({type});
        program.calls.push_back(Call::to(OpKind::Contiguous, {{"self", {direct}}}, result));
        program.calls.back().isView = true;
    }
}

/// The GELU of _addmm_activation is the erf form on the CPU and the tanh form on CUDA.
void spellOutGelu(Program& program, const Call& call) {
    NamedArguments arguments;
    for (const std::string& name : call.schema->arguments) {
        if (name != "use_gelu") {
            arguments.emplace_back(name, call.argument(name));
        }
    }
    const Register result = call.results.front().to;
    const Register product = program.addRegister();
    const std::string form = program[result].type.value().device.starts_with("cuda") ? "tanh" : "none";
    program.calls.push_back(Call::to(OpKind::Addmm, std::move(arguments), product));
    program.calls.push_back(Call::to(OpKind::Gelu, {{"self", {product}}, {"approximate", {form}}}, result));
    program.calls.back().node = program.calls.rbegin()[1].node = call.node;
}

} // namespace

std::string chooseKernels(Program& program, const Lowering& lowering) {

    std::map<std::string_view, std::size_t> fused;
    std::map<std::string_view, std::size_t> apart;
    for (Call& call : std::exchange(program.calls, {})) {
        if (lowering.kernels == Lowering::Kernels::Portable &&
            call.meaning().kind == OpKind::AddmmActivation && call.argument("use_gelu").isTrue()) {
            spellOutGelu(program, call);
            continue;
        }
        if (!call.kernel) {
            program.calls.push_back(std::move(call));
            continue;
        }
        const Taker taker = takerOf(*call.kernel, program[call.results.front().to].type.value()).value();
        const bool isPortable = lowering.kernels == Lowering::Kernels::Portable || !taker.offer.savable;
        const Backend& backend = isPortable ? portableBackend : taker.backend;
        if (lowering.kernels == Lowering::Kernels::Fused && !isPortable) {
            ++fused[backend.name];
            program.note(call, std::string(backend.name));
            program.calls.push_back(std::move(call));
            if (taker.offer.posesAsChannelsLast && !lowering.outputs.empty()) {
                declareStrides(program);
            }
        } else {
            ++apart[backend.name];
            const std::optional<TensorType> type = program[call.results.front().to].type;
            appendBody(program.calls, unfused(*call.kernel, backend), call,
                       [&](TypeId) { return program.addRegister({type}); });
        }
    }
    std::vector<std::string> parts;
    parts.reserve(fused.size() + apart.size());
    for (const auto& [backend, count] : fused) {
        parts.push_back(fmt::format("{} in {}", plural(count, "fused kernel"), backend));
    }
    for (const auto& [backend, count] : apart) {
        parts.push_back(fmt::format("{} as separate ops in {}", plural(count, "fusion"), backend));
    }
    return parts.empty() ? "" : "Runs " + join(parts, ", and ") + ".";
}

} // namespace fusescope
