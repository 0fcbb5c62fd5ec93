#include "graph/lower/program.h"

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

std::string programText(const Program& program) {
    std::string text;
    for (const Call& call : program.setup) {
        text += "once: " + callText(call);
    }
    for (const Call& call : program.calls) {
        text += callText(call);
    }
    std::vector<std::string> outputs;
    std::ranges::transform(program.outputs, std::back_inserter(outputs), registerText);
    return text + "return " + join(outputs, ", ") + "\n";
}

} // namespace fusescope
