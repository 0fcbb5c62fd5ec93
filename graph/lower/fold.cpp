#include "graph/lower/fold.h"

#include "graph/core/text.h"

#include <algorithm>
#include <format>
#include <ranges>

namespace fusescope {

std::string foldConstants(Program& program, const Lowering& /*lowering*/) {

    std::vector<bool> neededOnce(program.registers.size());
    std::vector<bool> neededAlways(program.registers.size());
    for (const Register output : program.outputs) {
        if (output) {
            neededAlways[output.index()] = true;
        }
    }
    std::vector<Call> once;
    std::vector<Call> always;
    for (const Call& call : program.calls | std::views::reverse) {
        const auto feeds = [&](const std::vector<bool>& needed) {
            return std::ranges::any_of(call.results,
                                       [&](const Call::Result& result) { return needed[result.to.index()]; });
        };
        const bool runsOnce = call.folded || feeds(neededOnce);
        const bool runsAlways = !call.folded && (!runsOnce || feeds(neededAlways));
        call.forEachOperand([&](Register operand) {
            neededOnce[operand.index()] = neededOnce[operand.index()] || runsOnce;
            neededAlways[operand.index()] = neededAlways[operand.index()] || runsAlways;
        });
        if (runsOnce) {
            once.push_back(call);
        }
        if (runsAlways) {
            always.push_back(call);
        }
    }
    program.setup.assign(once.rbegin(), once.rend());
    program.calls.assign(always.rbegin(), always.rend());
    return once.empty()
               ? ""
               : std::format("Runs {} on constants once, ahead of every call.", plural(once.size(), "op"));
}

} // namespace fusescope
