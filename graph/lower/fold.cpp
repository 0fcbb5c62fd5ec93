#include "graph/lower/fold.h"

#include "graph/core/text.h"

#include <algorithm>
#include <fmt/format.h>
#include <map>
#include <ranges>
#include <utility>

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
               : fmt::format("Runs {} on constants once, ahead of every call.", plural(once.size(), "op"));
}

Program withSetupInline(Program program) {
    // A call may be in both lists, so the setup gets registers of its own for all but what it hands over.
    std::map<Register, Register> own;
    std::map<Register, std::size_t> readyAfter;
    for (std::size_t index = 0; Call& call : program.setup) {
        ++index;
        call.renameOperands([&](Register id) { return own.contains(id) ? own.at(id) : id; });
        for (Call::Result& result : call.results) {
            if (call.folded) {
                readyAfter[result.to] = index;
            } else {
                const Register shared = result.to;
                result.to = own[shared] = program.addRegister(program[shared]);
            }
        }
    }
    std::vector<Call> setup = std::exchange(program.setup, {});
    std::size_t done = 0;
    for (Call& call : std::exchange(program.calls, {})) {
        call.forEachOperand([&](Register operand) {
            for (const auto ready = readyAfter.find(operand);
                 ready != readyAfter.end() && done < ready->second; ++done) {
                program.calls.push_back(std::move(setup[done]));
            }
        });
        program.calls.push_back(std::move(call));
    }
    return program;
}

} // namespace fusescope
