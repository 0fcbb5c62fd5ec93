#include "recorder/replay/chain.h"

namespace fusescope {
namespace {

const KeptPass& noPass() {
    static const KeptPass none;
    return none;
}

} // namespace

Chain::Chain(std::vector<Call> calls, std::size_t registerCount, std::vector<Register> outputs)
    : program_({.registers = std::vector<RegisterInfo>(registerCount),
                .calls = std::move(calls),
                .outputs = std::move(outputs)},
               {}, noPass(), {.namesFailures = false}) {}

std::vector<at::Tensor> Chain::run(std::vector<at::Tensor> operands) const {
    Registers registers = program_.start();
    for (std::size_t place = 0; place < operands.size(); ++place) {
        registers[Register(place)] = std::move(operands[place]);
    }
    return program_.run(std::move(registers));
}

} // namespace fusescope
