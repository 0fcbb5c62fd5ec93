#include "graph/lower/boundary.h"

#include "graph/analysis/aliases.h"
#include "graph/core/text.h"

#include <fmt/format.h>
#include <map>

namespace fusescope {

std::string fitBoundary(Program& program, const Lowering& lowering) {

    if (lowering.outputs.empty()) {
        return {};
    }
    // The model made each literal anew in every pass, so what one pass writes to it must not reach the next.
    std::map<Register, Register> fresh;
    std::vector<Call> copies;
    for (const Register source : program.dirty) {
        if (program[source].isMadeAnew && !lowering.pinned) {
            copies.push_back(Call::to(OpKind::Clone, {{"self", {source}}},
                                      fresh[source] = program.addRegister(program[source])));
        }
    }
    const auto renamed = [&](Register id) { return fresh.contains(id) ? fresh.at(id) : id; };
    for (Call& call : program.calls) {
        call.renameOperands(renamed);
    }
    program.calls.insert(program.calls.begin(), copies.begin(), copies.end());

    std::size_t packed = 0;
    for (std::size_t place = 0; place < program.outputs.size(); ++place) {
        Register& output = program.outputs[place];
        output = lowering.outputs[place] == Lowering::Output::Unused ? Register() : renamed(output);
        // A part of a wider result, as sibling-linear makes them, could not be viewed as the original was.
        if (lowering.outputs[place] == Lowering::Output::Contiguous && !isContiguous(*program[output].type)) {
            RegisterInfo plain = program[output];
            plain.type->strides = contiguousStrides(plain.type->shape);
            program.calls.push_back(
                Call::to(OpKind::Contiguous, {{"self", {output}}}, program.addRegister(plain)));
            output = program.calls.back().results.front().to;
            ++packed;
        }
    }
    return copies.empty() && packed == 0
               ? ""
               : fmt::format("Copies {} that each call writes to or returns, and makes {} contiguous again.",
                             plural(copies.size(), "literal"), plural(packed, "output"));
}

} // namespace fusescope
