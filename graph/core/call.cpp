#include "graph/core/call.h"

#include <algorithm>

namespace fusescope {

Call Call::to(const Callee& callee, NamedArguments arguments, Register result) {
    Schema schema{callee.name, callee.overload};
    Call call{.results = {{0, result}}};
    for (auto& [name, argument] : arguments) {
        schema.arguments.push_back(std::move(name));
        call.arguments.push_back(std::move(argument));
    }
    call.schema = std::make_shared<const Schema>(std::move(schema));
    return call;
}

Call Call::of(const Graph& graph, NodeId op, const std::function<Register(NodeId)>& registerOf) {
    const Op& own = graph.op(op);
    Call call{.schema = graph.sharedSchema(op),
              .node = op,
              .folded = own.folded,
              .random = own.random,
              .kernel = own.fusion ? own.fusion->kernel : nullptr};
    for (const Value& value : own.arguments) {
        const bool isPacked = call.schema->arguments[call.arguments.size()].ends_with(packedSuffix);
        call.arguments.push_back(isPacked ? Argument() : withTensors(value, registerOf));
    }
    for (const NodeId result : graph.results(op)) {
        call.results.push_back({graph.tensor(result).slot, registerOf(result)});
    }
    return call;
}

const Argument& Call::argument(std::string_view name) const {
    static const Argument none;
    const auto found = std::ranges::find(schema->arguments, name);
    return found == schema->arguments.end()
               ? none
               : arguments[static_cast<std::size_t>(found - schema->arguments.begin())];
}

Register Call::operandAt(std::size_t position) const {
    return position < arguments.size() ? arguments[position].tensor() : Register();
}

bool Call::hasEffects() const {
    return random || meaning().inPlace || std::ranges::any_of(arguments, &Argument::written);
}

void Call::renameOperands(const std::function<Register(Register)>& rename) {
    for (Argument& each : arguments) {
        each = withTensors(each, rename);
    }
}

void appendBody(std::vector<Call>& calls, const Body& body, const Call& call,
                const std::function<Register(TypeId)>& fresh) {
    std::vector<Register> outer;
    call.forEachOperand([&](Register operand) { outer.push_back(operand); });
    outer.resize(body.types.size());
    for (std::size_t i = 0; i < body.results.size(); ++i) {
        outer[body.results[i].index()] = call.results[i].to;
    }
    for (Call inner : body.calls) {
        inner.node = call.node;
        inner.region = call.region;
        inner.renameOperands([&](Register operand) { return outer[operand.index()]; });
        for (Call::Result& result : inner.results) {
            Register& known = outer[result.to.index()];
            result.to = known = known ? known : fresh(body.types[result.to.index()]);
        }
        calls.push_back(std::move(inner));
    }
}

} // namespace fusescope
