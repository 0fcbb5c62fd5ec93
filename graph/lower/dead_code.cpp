#include "graph/lower/dead_code.h"

#include "graph/core/text.h"

#include <algorithm>
#include <fmt/format.h>
#include <ranges>

namespace fusescope {

std::string removeDeadCode(Program& program, const Lowering& lowering) {
    if (lowering.pinned) {
        return {};
    }

    std::vector<bool> isNeeded(program.registers.size());
    for (const Register output : program.outputs) {
        if (output) {
            isNeeded[output.index()] = true;
        }
    }
    const auto sweep = [&](std::vector<Call>& calls) {
        std::vector<Call> live;
        for (Call& call : calls | std::views::reverse) {
            if (call.hasEffects() || lowering.guards.contains(call.recorded) ||
                std::ranges::any_of(
                    call.results, [&](const Call::Result& result) { return isNeeded[result.to.index()]; })) {
                call.forEachOperand([&](Register operand) { isNeeded[operand.index()] = true; });
                live.push_back(std::move(call));
            }
        }
        std::ranges::reverse(live);
        calls.swap(live);
        return live.size() - calls.size();
    };
    const std::size_t removed = sweep(program.calls);
    sweep(program.setup);
    return removed == 0 ? "" : fmt::format("Leaves out {} that no output needs.", plural(removed, "op"));
}

} // namespace fusescope
