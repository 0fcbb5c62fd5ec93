#include "recorder/replay/sources.h"

#include "graph/analysis/aliases.h"
#include "graph/core/error.h"
#include "graph/core/text.h"
#include "recorder/replay/trial.h"

namespace fusescope {
namespace {

using Items = std::vector<c10::IValue>;

c10::IValue tuple(Items items) {
    return c10::ivalue::Tuple::create(std::move(items));
}

c10::IValue numberOf(NodeId name) {
    return static_cast<std::int64_t>(name.index());
}

c10::IValue describe(const Value& value) {
    return std::visit(
        []<class Data>(const Data& data) -> c10::IValue {
            if constexpr (std::is_same_v<Data, NodeId>) {
                return tuple({"tensor", numberOf(data)});
            } else if constexpr (std::is_same_v<Data, Symbol>) {
                return tuple({"symbol", data.name});
            } else if constexpr (std::is_same_v<Data, Value::List>) {
                Items items{"list"};
                std::ranges::transform(data, std::back_inserter(items),
                                       [](const Value& item) { return describe(item); });
                return tuple(std::move(items));
            } else if constexpr (std::is_same_v<Data, std::complex<double>>) {
                return tuple({"complex", data.real(), data.imag()});
            } else if constexpr (std::is_same_v<Data, std::monostate>) {
                return {};
            } else {
                return data;
            }
        },
        value.data);
}

c10::IValue describe(const Instruction& instruction) {
    Items arguments;
    for (std::size_t i = 0; i < instruction.arguments.size(); ++i) {
        arguments.push_back(tuple({instruction.schema.arguments[i], describe(instruction.arguments[i])}));
    }
    Items results;
    for (const auto& [slot, result] : instruction.results) {
        results.push_back(tuple({std::int64_t{slot}, numberOf(result)}));
    }
    return tuple({instruction.schema.name, instruction.schema.overload, tuple(arguments), tuple(results),
                  instruction.hasEffects()});
}

void requireSavable(const Graph& graph, const Instruction& instruction, const KeptPass& kept) {
    const auto object = kept.objects.lower_bound({instruction.recorded, 0});
    if (object != kept.objects.end() && object->first.first == instruction.recorded) {
        throw Error("The fused model cannot be saved: " + mention(graph, instruction.node) +
                        " takes an object, such as a generator or packed weights.",
                    "Give it tensors and numbers only.");
    }
    if (kept.autocast.contains(instruction.recorded)) {
        throw Error("The fused model cannot be saved: " + mention(graph, instruction.node) +
                        " runs under autocast.",
                    "Convert the model to that dtype instead.");
    }
}

/// As sibling-linear makes them. A caller could not view one as it did the original's result.
bool isPartOfWiderResult(const Graph& graph, NodeId tensor) {
    if (tensor.index() >= graph.size() || isContiguous(graph.type(tensor))) {
        return false;
    }
    return std::ranges::any_of(graph.ops(), [&](NodeId op) {
        return graph.op(op).fusion && graph.op(op).resultCount > 0 &&
               graph.tensor(graph.op(op).firstResult).storage == graph.tensor(tensor).storage;
    });
}

} // namespace

Tensors sourcesFor(const Listing& listing, const Stage& stage, const KeptPass& kept) {
    Tensors sources;
    for (const NodeId source : listing.sources) {
        // Whether a weight requires gradients decides, even without them, which kernel matmul takes.
        sources[source] = kept.sources.at(stage.recorded[source.index()]).detach();
        if (stage.graph->tensor(source).requiresGrad && !sources[source].is_inference()) {
            sources[source].set_requires_grad(true);
        }
    }
    return sources;
}

c10::IValue describeProgram(const Stage& fused, const KeptPass& kept) {
    const Graph& graph = *fused.graph;
    const Listing listing = lowered(listPass(fused, kept.aliasOffsets), Backend::Savable);
    const Program program(listing, sourcesFor(listing, fused, kept), kept, {.foldAhead = true});
    Items inputs;
    std::set<NodeId> known;
    for (const Terminal& input : graph.info().inputs) {
        inputs.push_back(numberOf(input.tensor));
        known.insert(input.tensor);
    }
    Registers registers = program.start();
    bool hasState = false;
    Items constants;
    const auto need = [&](NodeId name) {
        if (known.insert(name).second) {
            const bool isNode = name.index() < graph.size();
            // A literal is made anew in each pass, so what one pass writes to it must not reach the next.
            const bool isFresh = listing.dirty.contains(name) && graph.name(name).empty();
            hasState = hasState || (listing.dirty.contains(name) && !isFresh);
            constants.push_back(
                tuple({numberOf(name), isNode ? graph.name(name) : "", registers[name].detach(), isFresh}));
        }
    };
    Items steps;
    c10::IValue randomState;
    for (const Instruction* instruction : program.instructions()) {
        requireSavable(graph, *instruction, kept);
        instruction->forEachOperand(need);
        for (const auto& [slot, result] : instruction->results) {
            known.insert(result);
        }
        steps.push_back(describe(*instruction));
        if (const auto random = kept.randomness.find(instruction->recorded);
            random != kept.randomness.end() && randomState.isNone()) {
            randomState = random->second.state;
        }
    }
    Items outputs;
    for (const NodeId output : listing.outputs) {
        need(output);
        if (kept.outputs.at(outputs.size()).is_contiguous() && isPartOfWiderResult(graph, output)) {
            steps.push_back(tuple({"aten::contiguous", "", tuple({tuple({"self", describe(Value{output})})}),
                                   tuple({tuple({0, numberOf(output)})}), false}));
        }
        outputs.push_back(numberOf(output));
    }
    return tuple({tuple(inputs), tuple(constants), tuple(steps), tuple(outputs),
                  tuple({kept.outputs.begin(), kept.outputs.end()}), toleranceFor(graph, graph.ops(), true),
                  randomState, hasState});
}

} // namespace fusescope
