// A call of an operator on registers: what programs, and the bodies of composite ops, are made of.
#pragma once

#include "graph/core/graph.h"

#include <functional>
#include <memory>
#include <optional>
#include <vector>

namespace fusescope {

using Argument = BasicValue<Register>;
/// By their names in the schema. Those left out take its defaults.
using NamedArguments = std::vector<std::pair<std::string, Argument>>;

struct Call {
    struct Result {
        std::uint32_t slot = 0; ///< Its place among the operator's flattened returns.
        Register to;
    };

    std::shared_ptr<const Schema> schema; ///< Arguments that it leaves out take their defaults.
    std::vector<Argument> arguments;
    std::vector<Result> results;
    NodeId node;         ///< The op of the graph that it is, or is a part of.
    RecordedId recorded; ///< The recording's op if it is exactly that, or its tensor if no op made that.
    bool folded = false; ///< Arithmetic on constants, which may be done once.
    bool isView = false;
    bool random = false;
    /// It gives no tensor and writes none, as an assertion does. A replay leaves it out, since its inputs are
    /// made up.
    bool isSilent = false;
    std::shared_ptr<const Kernel> kernel;

    // Only lowering reads or sets these.
    std::uint32_t region = 0;         ///< Shared by the calls that one generated kernel could run, or 0.
    std::shared_ptr<const Body> body; ///< If it is such a kernel, the calls that it is made of.
    bool packs = false; ///< oneDNN may keep it prepared, and its weight reordered, from run to run.
    std::string work;   ///< Shared by the calls that one timing decides for.

    /// With one result.
    static Call to(const Callee& callee, NamedArguments arguments, Register result);
    /// An op of a graph. `registerOf` is asked for its operands, and then for its results.
    static Call of(const Graph& graph, NodeId op, const std::function<Register(NodeId)>& registerOf);

    [[nodiscard]] const OpMeaning& meaning() const { return schema->meaning; }
    /// None if it leaves that argument out.
    [[nodiscard]] const Argument& argument(std::string_view name) const;
    /// No id unless there is a tensor at this position.
    [[nodiscard]] Register operandAt(std::size_t position) const;
    /// Whether it matters even if nothing reads its results.
    [[nodiscard]] bool hasEffects() const;
    void renameOperands(const std::function<Register(Register)>& rename);

    template <class Visit>
    void forEachOperand(const Visit& visit) const {
        for (const Argument& each : arguments) {
            each.forEachTensor(visit);
        }
    }
};

/// The calls that one op stands for. Its first registers are that op's operands, in order.
struct Body {
    std::vector<Call> calls;
    std::vector<TypeId> types;     ///< By register. No id where it is not known.
    std::vector<Register> results; ///< What the op returns.
    std::optional<double> flops;

    Register addRegister(TypeId type = {}) {
        types.push_back(type);
        return Register(types.size() - 1);
    }
};

/// Appends the calls of `body` in the place of `call`. `fresh` makes a register for each of the body's own.
void appendBody(std::vector<Call>& calls, const Body& body, const Call& call,
                const std::function<Register(TypeId)>& fresh);

} // namespace fusescope
