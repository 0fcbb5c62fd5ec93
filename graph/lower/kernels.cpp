#include "graph/lower/kernels.h"

#include "graph/backends/portable.h"
#include "graph/core/text.h"

#include <format>
#include <map>
#include <utility>

namespace fusescope {

std::string chooseKernels(Program& program, const Lowering& lowering) {

    std::map<std::string_view, std::size_t> fused;
    std::map<std::string_view, std::size_t> apart;
    for (Call& call : std::exchange(program.calls, {})) {
        if (!call.kernel) {
            program.calls.push_back(std::move(call));
            continue;
        }
        const Taker taker = takerOf(*call.kernel, program[call.results.front().to].type.value()).value();
        const bool isPortable = lowering.kernels == Lowering::Kernels::Portable || !taker.offer.savable;
        const Backend& backend = isPortable ? portableBackend : taker.backend;
        if (lowering.kernels == Lowering::Kernels::Fused && !isPortable) {
            ++fused[backend.name];
            program.calls.push_back(std::move(call));
        } else {
            ++apart[backend.name];
            appendBody(program.calls, unfused(*call.kernel, backend), call,
                       [&](TypeId) { return program.addRegister(); });
        }
    }
    std::vector<std::string> parts;
    parts.reserve(fused.size() + apart.size());
    for (const auto& [backend, count] : fused) {
        parts.push_back(std::format("{} in {}", plural(count, "fused kernel"), backend));
    }
    for (const auto& [backend, count] : apart) {
        parts.push_back(
            std::format("{} in {} with the sum and the activation apart", plural(count, "product"), backend));
    }
    return parts.empty() ? "" : "Runs " + join(parts, ", and ") + ".";
}

} // namespace fusescope
