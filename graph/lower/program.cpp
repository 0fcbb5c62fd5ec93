#include "graph/lower/program.h"

#include "graph/core/node_text.h"
#include "graph/core/text.h"

#include <algorithm>
#include <fmt/format.h>

namespace fusescope {
namespace {

std::string registerText(Register id) {
    return id ? fmt::format("%{}", id.index()) : "None";
}

std::string argumentText(const Argument& argument) {
    if (const auto* items = argument.as<Argument::List>()) {
        std::vector<std::string> parts;
        std::ranges::transform(*items, std::back_inserter(parts), argumentText);
        return "[" + join(parts, ", ") + "]";
    }
    return argument.tensor() ? registerText(argument.tensor())
                             : valueText(Graph(), withTensors(argument, [](Register) { return NodeId(); }));
}

std::string callText(const Call& call) {
    std::vector<std::string> results;
    std::ranges::transform(call.results, std::back_inserter(results), registerText, &Call::Result::to);
    std::vector<std::string> arguments;
    std::ranges::transform(call.arguments, std::back_inserter(arguments), argumentText);
    return fmt::format("{} = {}({})\n", join(results, ", "), shortName(call.schema->name),
                       join(arguments, ", "));
}

} // namespace

void Program::note(const Call& call, std::string text) {
    if (call.node && std::ranges::count(notes[call.node], text) == 0) {
        notes[call.node].push_back(std::move(text));
    }
}

std::set<Register> fixedRegisters(const Program& program, bool withSources) {
    std::set<Register> fixed(program.sources.begin(), program.sources.end());
    std::erase_if(fixed, [&](Register id) {
        return !withSources || program.dirty.contains(id) || std::ranges::count(program.inputs, id) > 0;
    });
    for (const Call& call : program.setup) {
        if (call.folded) {
            fixed.insert(call.results.front().to);
        }
    }
    for (const Call& call : program.calls) {
        if (call.isView && fixed.contains(call.operandAt(0))) {
            std::ranges::transform(call.results, std::inserter(fixed, fixed.end()), &Call::Result::to);
        }
    }
    return fixed;
}

std::vector<std::vector<std::size_t>> readersIn(const Program& program) {
    std::vector<std::vector<std::size_t>> readers(program.registers.size());
    for (std::size_t place = 0; place < program.calls.size(); ++place) {
        program.calls[place].forEachOperand([&](Register id) { readers[id.index()].push_back(place); });
    }
    for (const Register output : program.outputs) {
        if (output) {
            readers[output.index()].push_back(program.calls.size());
        }
    }
    return readers;
}

bool isPlainFloat(const std::optional<TensorType>& type) {
    return type && type->layout == "strided" && type->device == "cpu" && type->dtype == "float32" &&
           std::ranges::count(type->shape, 0) == 0;
}

Shape channelsLastStrides(const Shape& shape) {
    return {shape[1] * shape[2] * shape[3], 1, shape[1] * shape[3], shape[1]};
}

bool isChannelsLast(const TensorType& type) {
    return type.shape.size() == 4 && type.strides == channelsLastStrides(type.shape);
}

std::string callsText(const std::vector<Call>& calls) {
    std::string text;
    for (const Call& call : calls) {
        text += callText(call);
    }
    return text;
}

std::string programText(const Program& program) {
    std::string text;
    for (const Call& call : program.setup) {
        text += "once: " + callText(call);
    }
    text += callsText(program.calls);
    std::vector<std::string> outputs;
    std::ranges::transform(program.outputs, std::back_inserter(outputs), registerText);
    return text + "return " + join(outputs, ", ") + "\n";
}

} // namespace fusescope
