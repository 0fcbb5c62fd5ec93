#include "graph/lower/fold.h"

#include "graph/core/text.h"

#include <algorithm>
#include <fmt/format.h>
#include <map>
#include <numeric>
#include <ranges>
#include <utility>

namespace fusescope {
namespace {

/// The registers that some calls need, and the memory of those. A write through a view feeds no register that
/// a reader of the whole tensor names.
class Needs {
public:
    explicit Needs(const Program& program)
        : homes_(program.registers.size()), registers_(homes_.size()), memories_(homes_.size()) {
        std::iota(homes_.begin(), homes_.end(), 0);
        for (const Call& call : program.calls) {
            const auto written = std::ranges::find_if(call.arguments, &Argument::written);
            const Register base = written != call.arguments.end() ? written->tensor()
                                  : call.isView                   ? call.operandAt(0)
                                                                  : Register();
            if (!base) {
                continue;
            }
            for (const Call::Result& result : call.results) {
                homes_[result.to.index()] = homes_[base.index()];
            }
        }
    }

    void add(Register id) { registers_[id.index()] = memories_[homes_[id.index()]] = true; }

    [[nodiscard]] bool haveResultOf(const Call& call) const {
        return std::ranges::any_of(call.results,
                                   [&](const Call::Result& result) { return registers_[result.to.index()]; });
    }

    [[nodiscard]] bool seeWriteOf(const Call& call) const {
        bool sees = false;
        for (const Argument& argument : call.arguments | std::views::filter(&Argument::written)) {
            argument.forEachTensor([&](Register id) { sees = sees || memories_[homes_[id.index()]]; });
        }
        return sees;
    }

private:
    std::vector<std::size_t> homes_; ///< By register, the first that has its memory.
    std::vector<bool> registers_;
    std::vector<bool> memories_;
};

/// By call, whether its operands may differ from run to run.
std::vector<bool> varyingCalls(const Program& program) {
    std::vector<bool> varies(program.registers.size());
    std::ranges::for_each(program.inputs, [&](Register id) { varies[id.index()] = true; });
    for (const Register id : program.dirty) { // A literal starts each pass as it did the last.
        varies[id.index()] = varies[id.index()] || !program[id].isMadeAnew;
    }
    std::vector<bool> calls;
    for (const Call& call : program.calls) {
        bool own = call.random;
        call.forEachOperand([&](Register operand) { own = own || varies[operand.index()]; });
        std::ranges::for_each(call.results,
                              [&](const Call::Result& result) { varies[result.to.index()] = own; });
        calls.push_back(own);
    }
    return calls;
}

/// The setup may run again, so it works on copies of the sources that the program changes.
void copyDirtySources(Program& program) {
    std::map<Register, Register> own;
    std::vector<Call> copies;
    for (Call& call : program.setup) {
        call.renameOperands([&](Register id) {
            if (program.dirty.contains(id) && !own.contains(id)) {
                copies.push_back(
                    Call::to(OpKind::Clone, {{"self", {id}}}, own[id] = program.addRegister(program[id])));
            }
            return own.contains(id) ? own.at(id) : id;
        });
    }
    program.setup.insert(program.setup.begin(), copies.begin(), copies.end());
}

} // namespace

std::string foldConstants(Program& program, const Lowering& /*lowering*/) {
    Needs neededOnce(program);
    Needs neededAlways = neededOnce;
    for (const Register output : program.outputs) {
        if (output) {
            neededAlways.add(output);
        }
    }
    const std::vector<bool> varies = varyingCalls(program);
    std::vector<Call> once;
    std::vector<Call> always;
    for (std::size_t index = varies.size(); const Call& call : program.calls | std::views::reverse) {
        // A write that varies is to another part of the tensor, or no rule would have taken that for a
        // constant.
        const bool isFixed = !varies[--index];
        const bool runsOnce =
            call.folded || neededOnce.haveResultOf(call) || (isFixed && neededOnce.seeWriteOf(call));
        const bool runsAlways =
            !call.folded && (!runsOnce || neededAlways.haveResultOf(call) || neededAlways.seeWriteOf(call));
        call.forEachOperand([&](Register operand) {
            if (runsOnce) {
                neededOnce.add(operand);
            }
            if (runsAlways) {
                neededAlways.add(operand);
            }
        });
        if (runsOnce) {
            once.push_back(call);
        }
        if (runsAlways) {
            always.push_back(call);
        }
    }
    program.setup.assign(once.rbegin(), once.rend());
    copyDirtySources(program);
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
    std::vector<Call> calls = std::exchange(program.calls, {});
    std::size_t done = 0;
    // The real setup runs before any call has written to a source.
    for (; done < setup.size() && program.dirty.contains(setup[done].operandAt(0)); ++done) {
        program.calls.push_back(std::move(setup[done]));
    }
    for (Call& call : calls) {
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
