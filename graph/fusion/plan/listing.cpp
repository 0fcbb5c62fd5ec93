#include "graph/fusion/plan/listing.h"

#include "graph/core/error.h"
#include "graph/core/text.h"

#include <algorithm>
#include <format>

namespace fusescope {
namespace {

class Lister {
public:
    explicit Lister(const Stage& stage) : stage_(stage), graph_(*stage.graph) {
        listing_.registerCount = graph_.size();
    }

    void addOp(NodeId id) {
        const Op& op = graph_.op(id);
        if (graph_.meaning(id).category == Category::Communication) {
            throw Error(
                std::format("The pass cannot be replayed: {} needs the other ranks.", mention(graph_, id)),
                "Verify the model in one process.");
        }
        Instruction call{graph_.schema(id), op.arguments,      {}, id, stage_.recorded[id.index()],
                         op.folded,         isView(graph_, id)};
        for (const NodeId result : graph_.results(id)) {
            call.results.emplace_back(graph_.tensor(result).slot, result);
        }
        add(op, std::move(call));
    }

    /// A tensor that came about without an op is a look at the memory of one that is there.
    void addAlias(NodeId id, const AliasOffsets& offsets) {
        const TensorType& type = graph_.type(id);
        const auto offset = offsets.find(stage_.recorded[id.index()]);
        for (const Edge& edge : graph_.edgesInto(id)) {
            if (graph_.isTensor(edge.from) && graph_.tensor(edge.from).storage == graph_.tensor(id).storage &&
                graph_.type(edge.from).dtype == type.dtype && offset != offsets.end()) {
                listing_.instructions.push_back(
                    {.schema = {"aten::as_strided", "", {"self", "size", "stride", "storage_offset"}},
                     .arguments =
                         {{edge.from}, Value::list(type.shape), Value::list(type.strides), {offset->second}},
                     .results = {{0, id}},
                     .isView = true});
                return;
            }
        }
        throw Error(
            std::format("The pass cannot be replayed: a tensor of {} was put over another's memory from "
                        "outside torch, as DLPack does.",
                        typeText(type)),
            "Make it with torch's own views.");
    }

    void addRewrite(const Rewrite& rewrite) {
        listing_.registerCount =
            rewrite.steps().back().firstResult.index() + rewrite.steps().back().results.size();
        const auto renamed = [&](NodeId made) {
            const auto found = std::ranges::find(rewrite.replacements(), made, &Rewrite::Replacement::made);
            return found != rewrite.replacements().end() ? found->old : made;
        };
        using Kind = Rewrite::Step::Kind;
        for (const Rewrite::Step& step : rewrite.steps()) {
            if (step.kind == Kind::Literal) {
                listing_.literals[step.firstResult] = {step.results.front(), step.values};
                continue;
            }
            Instruction call{
                step.schema, step.arguments, {}, {}, {}, step.kind == Kind::Folded, step.kind == Kind::View};
            renumberTensors(call.arguments, renamed);
            for (std::uint32_t slot = 0; slot < step.results.size(); ++slot) {
                call.results.emplace_back(slot, renamed(NodeId(step.firstResult.index() + slot)));
            }
            noteWrites(call);
            if (step.body) {
                Body body = *step.body;
                std::ranges::transform(body.recorded, body.recorded.begin(),
                                       [&](NodeId op) { return stage_.recorded[op.index()]; });
                addBody(body, call);
            } else {
                listing_.instructions.push_back(std::move(call));
            }
        }
    }

    Listing finish(std::vector<NodeId> outputs) && {
        std::unordered_map<NodeId, bool> known;
        const auto need = [&](NodeId tensor) {
            if (!known.try_emplace(tensor).second || listing_.literals.contains(tensor)) {
                return;
            }
            const Tensor& source = graph_.tensor(tensor);
            if (!source.producer && source.values && !stage_.recorded[tensor.index()]) {
                listing_.literals[tensor] = {graph_.type(tensor), source.values};
                return;
            }
            listing_.sources.push_back(tensor);
            if (written_.contains(source.storage)) {
                listing_.dirty.insert(tensor);
            }
        };
        for (const Instruction& call : listing_.instructions) {
            call.forEachOperand(need);
            for (const auto& [slot, result] : call.results) {
                known.try_emplace(result);
            }
        }
        std::ranges::for_each(outputs, need);
        listing_.outputs = std::move(outputs);
        return std::move(listing_);
    }

private:
    void add(const Op& op, Instruction call) {
        call.random = op.random;
        noteWrites(call);
        if (op.fusion && op.fusion->body) {
            addBody(*op.fusion->body, call);
        } else if (op.outcome == Outcome::Returned && (!call.results.empty() || call.hasEffects())) {
            listing_.instructions.push_back(std::move(call));
        }
    }

    /// An in-place view op, or an observer that is off, changes its operand without being marked as a write.
    void noteWrites(const Instruction& call) {
        const OpMeaning meaning = meaningOf(call.schema.name);
        const bool observes = meaning.quirk == Quirk::Observer;
        for (const Value& argument : call.arguments) {
            const bool isSelf = &argument == &call.arguments.front();
            argument.forEachTensor([&](NodeId tensor) {
                if (tensor.index() < graph_.size() &&
                    (argument.written || (isSelf ? meaning.inPlace : observes))) {
                    written_.insert(graph_.tensor(tensor).storage);
                }
            });
        }
    }

    void addBody(const Body& body, const Instruction& composite) {
        std::vector<NodeId> registers;
        composite.forEachOperand([&](NodeId operand) { registers.push_back(operand); });
        while (registers.size() < body.places.size()) {
            registers.emplace_back(listing_.registerCount++);
        }
        for (std::size_t i = 0; i < body.results.size(); ++i) {
            registers[body.results[i].index()] = composite.results[i].second;
        }
        for (std::size_t i = 0; i < body.ops.size(); ++i) {
            const Op& op = body.ops[i];
            Instruction call{
                graph_.schemas()[op.schema.index()], op.arguments, {}, composite.node, body.recorded[i]};
            renumberTensors(call.arguments, [&](NodeId local) { return registers[local.index()]; });
            for (std::size_t local = op.firstResult.index(); call.results.size() < op.resultCount; ++local) {
                call.results.emplace_back(body.places[local], registers[local]);
            }
            add(op, std::move(call));
        }
    }

    const Stage& stage_;
    const Graph& graph_;
    Listing listing_;
    std::set<StorageId> written_;
};

std::vector<NodeId> replacedBy(const Match& match) {
    std::vector<NodeId> tensors;
    std::ranges::transform(match.rewrite.replacements(), std::back_inserter(tensors),
                           &Rewrite::Replacement::old);
    return tensors;
}

} // namespace

bool Instruction::hasEffects() const {
    return random || schema.name.ends_with('_') || std::ranges::any_of(arguments, &Value::written);
}

Listing listPass(const Stage& stage, const AliasOffsets& offsets) {
    const Graph& graph = *stage.graph;
    Lister lister(stage);
    for (const NodeId id : graph.ids()) {
        if (graph.isOp(id)) {
            lister.addOp(id);
        } else if (graph.isTensor(id) && graph.tensor(id).origin == Origin::Alias) {
            lister.addAlias(id, offsets);
        }
    }
    std::vector<NodeId> outputs;
    std::ranges::transform(graph.info().outputs, std::back_inserter(outputs), &Terminal::tensor);
    return std::move(lister).finish(std::move(outputs));
}

Listing listOps(const Stage& stage, const Match& match) {
    Lister lister(stage);
    for (const NodeId op : match.ops) {
        lister.addOp(op);
    }
    return std::move(lister).finish(replacedBy(match));
}

Listing listRewrite(const Stage& stage, const Match& match) {
    Lister lister(stage);
    lister.addRewrite(match.rewrite);
    return std::move(lister).finish(replacedBy(match));
}

} // namespace fusescope
