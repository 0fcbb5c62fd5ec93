#include "graph/lower/from_graph.h"

#include "graph/backends/backend.h"
#include "graph/core/error.h"
#include "graph/core/node_text.h"

#include <algorithm>
#include <fmt/format.h>
#include <map>

namespace fusescope {
namespace {

class ProgramBuilder {
public:
    explicit ProgramBuilder(const Stage& stage) : stage_(stage), graph_(*stage.graph) {}

    void addInputs() {
        for (const Terminal& input : graph_.info().inputs) {
            program_.inputs.push_back(registerOf(input.tensor));
        }
    }

    void addOp(NodeId id) {
        if (graph_.meaning(id).category == Category::Communication) {
            throw Error(
                fmt::format("The pass cannot be replayed: {} needs the other ranks.", mention(graph_, id)),
                "Verify the model in one process.");
        }
        if (std::optional<Call> call =
                callOf(graph_, id, [&](NodeId tensor) { return registerOf(tensor); })) {
            const auto& fusion = graph_.op(id).fusion;
            call->recorded = stage_.recorded[id];
            const bool isRegion =
                fusion && (fusion->body ||
                           needsKernel(graph_.meaning(id).kind, graph_.type(graph_.op(id).firstResult)));
            call->region = isRegion ? static_cast<std::uint32_t>(id.index()) + 1 : 0;
            add(std::move(*call), fusion ? fusion->body.get() : nullptr);
        }
    }

    /// A tensor that came about without an op is a look at the memory of one that is there.
    void addAlias(NodeId id, const AliasOffsets& offsets) {
        const TensorType& type = graph_.type(id);
        const auto offset = offsets.find(stage_.recorded[id]);
        for (const Edge& edge : graph_.edgesInto(id)) {
            if (graph_.isTensor(edge.from) && graph_.tensor(edge.from).storage == graph_.tensor(id).storage &&
                graph_.type(edge.from).dtype == type.dtype && offset != offsets.end()) {
                const Register base = registerOf(edge.from);
                program_.calls.push_back(Call::to(OpKind::AsStrided,
                                                  {{"self", {base}},
                                                   {"size", Argument::list(type.shape)},
                                                   {"stride", Argument::list(type.strides)},
                                                   {"storage_offset", {offset->second}}},
                                                  registerOf(id)));
                program_.calls.back().isView = true;
                program_.calls.back().recorded = stage_.recorded[id];
                return;
            }
        }
        throw Error(fmt::format("The pass cannot be replayed: a tensor of {} was put over another's memory "
                                "from outside torch, as DLPack does.",
                                typeText(type)),
                    "Make it with torch's own views.");
    }

    void addRewrite(const Rewrite& rewrite) {
        using Kind = Rewrite::Step::Kind;
        for (const auto& [old, made] : rewrite.replacements()) {
            registers_[made] = registerOf(old);
        }
        for (const Rewrite::Step& step : rewrite.steps()) {
            Call call{.schema = std::make_shared<const Schema>(step.schema),
                      .folded = step.kind == Kind::Folded,
                      .isView = step.kind == Kind::View,
                      .kernel = step.kernel};
            for (const Value& value : step.arguments) {
                call.arguments.push_back(
                    withTensors(value, [&](NodeId tensor) { return registerOf(tensor); }));
            }
            for (std::uint32_t slot = 0; slot < step.results.size(); ++slot) {
                Register& known = registers_[NodeId(step.firstResult.index() + slot)];
                known = known ? known
                              : program_.addRegister({.type = step.results[slot], .literal = step.values});
                call.results.push_back({slot, known});
            }
            if (step.kind != Kind::Literal) {
                const std::optional<Body> body =
                    step.body ? std::optional(stage_.withRecordedOps(*step.body)) : std::nullopt;
                call.region = body || needsKernel(call.meaning().kind, step.results.front()) ? 1 : 0;
                add(std::move(call), body ? &*body : nullptr);
            }
        }
    }

    template <class Items, class Projection>
    Program finish(const Items& outputs, Projection tensorOf) && {
        std::set<StorageId> returned;
        for (const auto& output : outputs) {
            program_.outputs.push_back(registerOf(std::invoke(tensorOf, output)));
            returned.insert(graph_.tensor(std::invoke(tensorOf, output)).storage);
        }
        std::vector<bool> isFilled(program_.registers.size());
        const auto need = [&](Register id) {
            if (!isFilled[id.index()] && !program_[id].literal) {
                isFilled[id.index()] = true;
                program_.sources.push_back(id);
                const Tensor& tensor = graph_.tensor(program_[id].node);
                // The caller may write to a literal that it is given.
                if (written_.contains(tensor.storage) ||
                    (tensor.origin == Origin::Literal && returned.contains(tensor.storage))) {
                    program_.dirty.insert(id);
                }
            }
        };
        for (const Call& call : program_.calls) {
            call.forEachOperand(need);
            for (const Call::Result& result : call.results) {
                isFilled[result.to.index()] = true;
            }
        }
        std::ranges::for_each(program_.outputs, need);
        return std::move(program_);
    }

private:
    Register registerOf(NodeId id) {
        Register& known = registers_[id];
        if (!known) {
            const Tensor& tensor = graph_.tensor(id);
            const RecordedId recorded = stage_.recorded[id];
            const bool isMadeUp = !tensor.producer && !recorded;
            known = program_.addRegister({graph_.type(id), id, recorded, tensor.name(), tensor.requiresGrad,
                                          isMadeUp ? tensor.values() : nullptr,
                                          isMadeUp ? nullptr : tensor.values(),
                                          tensor.origin == Origin::Literal});
        }
        return known;
    }

    void add(Call call, const Body* body) {
        const std::size_t first = program_.calls.size();
        noteWrites(call);
        if (body == nullptr) {
            program_.calls.push_back(std::move(call));
            return;
        }
        appendBody(program_.calls, *body, call,
                   [&](TypeId type) { return program_.addRegister({graph_.type(type)}); });
        for (const Call& inner : program_.calls | std::views::drop(first)) {
            noteWrites(inner);
        }
    }

    /// An in-place view op, or an observer that is off, changes its operand without being marked as a write.
    void noteWrites(const Call& call) {
        for (const Argument& argument : call.arguments) {
            const bool isSelf = &argument == &call.arguments.front();
            const bool changes = argument.written ||
                                 (isSelf ? call.meaning().inPlace : call.meaning().quirk == Quirk::Observer);
            argument.forEachTensor([&](Register operand) {
                if (const NodeId tensor = program_[operand].node; tensor && changes) {
                    written_.insert(graph_.tensor(tensor).storage);
                }
            });
        }
    }

    const Stage& stage_;
    const Graph& graph_;
    Program program_;
    std::map<NodeId, Register> registers_;
    std::set<StorageId> written_;
};

} // namespace

Program programOfPass(const Stage& stage, const AliasOffsets& offsets) {
    const Graph& graph = *stage.graph;
    ProgramBuilder builder(stage);
    builder.addInputs();
    for (const NodeId id : graph.ids()) {
        if (graph.isOp(id)) {
            builder.addOp(id);
        } else if (graph.isTensor(id) && graph.tensor(id).origin == Origin::Alias &&
                   (graph.isOutput(id) ||
                    std::ranges::count(graph.edgesFrom(id), EdgeKind::Data, &Edge::kind) > 0)) {
            builder.addAlias(id, offsets);
        }
    }
    return std::move(builder).finish(graph.info().outputs, &Terminal::tensor);
}

Program programOfOps(const Stage& stage, const Match& match) {
    ProgramBuilder builder(stage);
    for (const NodeId op : match.ops) {
        builder.addOp(op);
    }
    return std::move(builder).finish(match.rewrite.replacements(), &Rewrite::Replacement::old);
}

Program programOfRewrite(const Stage& stage, const Match& match) {
    ProgramBuilder builder(stage);
    builder.addRewrite(match.rewrite);
    return std::move(builder).finish(match.rewrite.replacements(), &Rewrite::Replacement::old);
}

} // namespace fusescope
