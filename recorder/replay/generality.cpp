#include "recorder/replay/generality.h"

#include "graph/analysis/constants.h"
#include "graph/core/node_text.h"
#include "recorder/capture/tensor_facts.h"
#include "recorder/replay/executable.h"

#include <ATen/Context.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/empty.h>

namespace fusescope {
namespace {

/// What the values of an op's operands decide, beyond the values of its results.
enum class Dependence : std::uint8_t { None, Number, Shape, PerhapsShape };

/// An op that runs on tensors without values reads none for its shapes and numbers.
bool runsWithoutValues(const Graph& graph, NodeId op, const KeptPass& kept) {
    Program program;
    Tensors sources;
    try {
        program.calls.push_back(Call::of(graph, op, [&](NodeId tensor) {
            const TensorType& type = graph.type(tensor);
            const Register id = program.addRegister({type, tensor});
            if (graph.tensor(tensor).producer != op) {
                program.sources.push_back(id);
                sources[tensor] = at::empty(type.shape, at::device(c10::kMeta).dtype(dtypeNamed(type.dtype)));
            }
            return id;
        }));
        static_cast<void>(Executable(std::move(program), sources, kept).run());
        return true;
    } catch (const std::exception&) {
        return false;
    }
}

/// A sparse or a nested tensor has sizes that its shape does not give, and that a dense result may have.
bool hidesSizes(const TensorType& type) {
    return type.isSparse() || type.layout == "nested";
}

bool mayShowHiddenSize(const Graph& graph, NodeId op, const Constants& constants) {
    const auto hides = [&](NodeId tensor) { return hidesSizes(graph.type(tensor)); };
    bool readsOne = false;
    graph.op(op).forEachOperand(
        [&](NodeId operand) { readsOne = readsOne || (hides(operand) && !constants.isConstant(operand)); });
    return readsOne && !std::ranges::all_of(graph.results(op), hides);
}

Dependence dependenceOf(const Graph& graph, NodeId op, const Constants& constants, const KeptPass& kept) {
    if (graph.op(op).leak != Leak::None) {
        return Dependence::Number;
    }
    const Schema& schema = graph.schema(op);
    const auto handle = c10::Dispatcher::singleton().findSchema({schema.name, schema.overload});
    if (!handle || schema.meaning.has(Trait::Pointwise) || schema.meaning.kind == OpKind::To) {
        return Dependence::None;
    }
    const auto isNumber = [](const c10::Argument& returned) {
        c10::TypePtr type = returned.type();
        while (type->containedTypeSize() == 1) {
            type = type->containedType(0);
        }
        return type->kind() != c10::TypeKind::TensorType;
    };
    bool takesIntegers = false;
    graph.op(op).forEachOperand([&](NodeId operand) {
        takesIntegers = takesIntegers || (!constants.isConstant(operand) &&
                                          graph.type(operand).dtype.find("float") == std::string::npos);
    });
    // A composite op carries no tag for the ops inside it, which take their sizes from integers.
    const bool isUnknown = takesIntegers || schema.meaning.kind == OpKind::Unlisted;
    const Dependence suspected = handle->hasTag(at::Tag::data_dependent_output) ||
                                         std::ranges::any_of(handle->schema().returns(), isNumber)
                                     ? Dependence::Number
                                 : handle->hasTag(at::Tag::dynamic_output_shape) ? Dependence::Shape
                                 : isUnknown && graph.op(op).resultCount > 0     ? Dependence::PerhapsShape
                                                                                 : Dependence::None;
    if (suspected != Dependence::None && !runsWithoutValues(graph, op, kept)) {
        return suspected;
    }
    return mayShowHiddenSize(graph, op, constants) ? Dependence::PerhapsShape : Dependence::None;
}

bool returnsNothing(const Graph& graph, NodeId op) {
    const Schema& schema = graph.schema(op);
    const auto handle = c10::Dispatcher::singleton().findSchema({schema.name, schema.overload});
    return handle && handle->schema().returns().empty() && !handle->schema().is_mutable();
}

bool drawsFromOwnGenerator(NodeId op, const KeptPass& kept) {
    const auto random = kept.randomness.find(op);
    return random != kept.randomness.end() &&
           random->second.generator !=
               at::globalContext().defaultGenerator(random->second.generator.device());
}

/// By node, whether a random op leads to it.
std::vector<bool> reachedByChance(const Graph& graph) {
    std::vector<bool> reached(graph.size());
    for (const NodeId id : graph.ids()) {
        reached[id.index()] = (graph.isOp(id) && graph.op(id).random) ||
                              std::ranges::any_of(graph.edgesInto(id), [&](const Edge& edge) {
                                  return edge.kind <= EdgeKind::Write && reached[edge.from.index()] &&
                                         (edge.kind != EdgeKind::Data || !graph.isOp(id) ||
                                          readsValuesOf(graph, id, edge.from));
                              });
    }
    return reached;
}

std::string branchText(const Graph& graph, NodeId op, bool isByChance) {
    return std::string("branched on its input's values") + (isByChance ? " and on random numbers" : "") +
           ", through " + mention(graph, op);
}

/// As `mention`, but `numpy()` goes by its own name, and not by that of the op that it runs.
std::string asWritten(const Graph& graph, NodeId op) {
    std::string text = mention(graph, op);
    const Quirk quirk = graph.meaning(op).quirk;
    if (graph.op(op).leak == Leak::Memory && (quirk == Quirk::Resolve || quirk == Quirk::Expose)) {
        text.replace(0, shortName(graph.name(op)).size(), "numpy or tolist");
    }
    return text;
}

} // namespace

Generality generalityOf(const Graph& recording, const KeptPass& kept) {
    const Aliases aliases(recording);
    const Constants constants(recording, aliases);
    const std::vector<bool> byChance = reachedByChance(recording);
    Generality found;
    found.hasHiddenSizes = std::ranges::any_of(recording.ids(), [&](NodeId id) {
        return recording.isTensor(id) && hidesSizes(recording.type(id)) && !constants.isConstant(id);
    });
    for (const NodeId op : recording.ops()) {
        const auto say = [&](std::string& first, const std::string& what) {
            if (first.empty()) {
                first.append(what).append(asWritten(recording, op));
            }
        };
        const auto object = kept.objects.lower_bound({op, 0});
        if (recording.op(op).outcome != Outcome::Returned) {
            say(found.fault, "caught an exception, which other values may not raise, from ");
        } else if (drawsFromOwnGenerator(op, kept)) {
            say(found.fault, "drew from a torch.Generator of its own, in ");
        } else if (object != kept.objects.end() && object->first.first == op) {
            say(found.untraceable, "gave an object, such as a generator or packed weights, to ");
        } else if (kept.autocast.contains(op)) {
            say(found.untraceable, "used autocast for ");
        }

        const NodeId decider = shapeDecider(recording, op);
        if (constants.isConstant(decider ? decider : op)) {
            continue;
        }
        if (recording.op(op).resultCount == 0 && returnsNothing(recording, op)) {
            found.checks.insert(RecordedId(op));
        }
        const Dependence dependence =
            decider ? Dependence::Shape : dependenceOf(recording, op, constants, kept);
        if (dependence == Dependence::PerhapsShape) {
            say(found.shapes[RecordedId(op)], "took a shape from ");
        } else if (dependence != Dependence::None && !constants.dependsOnInput(decider ? decider : op)) {
            say(found.fault, "took its own state or a random number out of torch, through ");
        } else if (dependence == Dependence::Shape) {
            say(found.untraceable, "took a shape from its input's values, through ");
        } else if (dependence == Dependence::Number && kept.truths.contains(op)) {
            found.branches[RecordedId(op)] = {kept.truths.at(op), byChance[op.index()],
                                              branchText(recording, op, byChance[op.index()])};
        } else if (dependence == Dependence::Number) {
            say(found.untraceable, "took values of its input out of torch, through ");
        }
    }
    return found;
}

std::string repeatedDraw(const Graph& recording, const KeptPass& kept) {
    std::set<std::pair<const void*, std::string_view>> seen;
    for (const NodeId op : recording.ops()) {
        if (const auto random = kept.randomness.find(op);
            random != kept.randomness.end() && random->second.hasMoved) {
            const at::Tensor& state = random->second.state;
            const std::string_view bytes(static_cast<const char*>(state.const_data_ptr()), state.nbytes());
            if (!seen.emplace(random->second.generator.unsafeGetGeneratorImpl(), bytes).second) {
                return mention(recording, op);
            }
        }
    }
    return {};
}

} // namespace fusescope
