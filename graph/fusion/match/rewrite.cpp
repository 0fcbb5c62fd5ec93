#include "graph/fusion/match/rewrite.h"

#include "graph/analysis/aliases.h"
#include "graph/analysis/cost.h"
#include "graph/analysis/flops.h"

#include <algorithm>
#include <set>
#include <utility>

namespace fusescope {
namespace {

using StepKind = Rewrite::Step::Kind;

Rewrite::Step stepOf(StepKind kind, const Callee& op, Arguments arguments, std::vector<TensorType> results) {
    Rewrite::Step step{kind, {op.name, op.overload, {}}};
    for (auto& [name, value] : arguments) {
        step.schema.arguments.push_back(std::move(name));
        step.arguments.push_back({std::move(value.data)});
    }
    step.results = std::move(results);
    return step;
}

} // namespace

NodeId Rewrite::fold(const Callee& op, Arguments arguments, std::optional<Shape> shape) {
    NodeId first;
    arguments.front().second.forEachTensor([&](NodeId tensor) { first = first ? first : tensor; });
    TensorType result = type(first);
    if (shape) {
        result.shape = std::move(*shape);
    }
    result.strides.clear(); // Unknown until it runs.
    return add(stepOf(StepKind::Folded, op, std::move(arguments), {std::move(result)}));
}

NodeId Rewrite::literal(TensorType type, Numbers values) {
    type.strides = contiguousStrides(type.shape);
    return add({.kind = StepKind::Literal,
                .results = {std::move(type)},
                .values = std::make_shared<const Numbers>(std::move(values))});
}

NodeId Rewrite::run(const Callee& op, Arguments arguments, TensorType result) {
    return add(stepOf(StepKind::Run, op, std::move(arguments), {std::move(result)}));
}

NodeId Rewrite::run(const Call& call, const std::vector<NodeId>& operands, TensorType result) {
    Step step{.schema = *call.schema, .results = {std::move(result)}, .kernel = call.kernel};
    for (const Argument& argument : call.arguments) {
        step.arguments.push_back(withTensors(
            argument, [&](Register operand) { return operand ? operands[operand.index()] : NodeId(); }));
    }
    return add(std::move(step));
}

NodeId Rewrite::rerun(NodeId op, const Arguments& changes, TensorType result) {
    Step step{StepKind::Run, graph_->schema(op), graph_->op(op).arguments, {std::move(result)}};
    if (std::exchange(step.arguments.front().written, false)) {
        step.schema = {std::string(outOfPlaceName(graph_->name(op))), step.schema.overload,
                       step.schema.arguments};
    }
    for (const auto& [name, value] : changes) {
        const auto position = std::ranges::find(step.schema.arguments, name) - step.schema.arguments.begin();
        step.arguments.at(static_cast<std::size_t>(position)) = value;
    }
    return add(std::move(step));
}

NodeId Rewrite::view(const Callee& op, Arguments arguments, std::vector<TensorType> results) {
    return add(stepOf(StepKind::View, op, std::move(arguments), std::move(results)));
}

NodeId Rewrite::reshaped(NodeId tensor, const Shape& shape) {
    TensorType result = type(tensor);
    if (result.shape == shape) {
        return tensor;
    }
    const StepKind kind = isContiguous(result) ? StepKind::View : StepKind::Run;
    result.shape = shape;
    result.strides = kind == StepKind::View ? contiguousStrides(shape) : Shape();
    return add(stepOf(kind, OpKind::Reshape, {{"self", {tensor}}, {"shape", Value::list(shape)}}, {result}));
}

NodeId Rewrite::permuted(NodeId tensor, const Shape& axes) {
    if (std::ranges::is_sorted(axes)) {
        return tensor;
    }
    const TensorType old = type(tensor);
    TensorType turned = old;
    for (std::size_t place = 0; const std::int64_t axis : axes) {
        turned.shape.at(place) = old.shape.at(static_cast<std::size_t>(axis));
        if (!old.strides.empty()) {
            turned.strides.at(place) = old.strides.at(static_cast<std::size_t>(axis));
        }
        ++place;
    }
    return view(OpKind::Permute, {{"self", {tensor}}, {"dims", Value::list(axes)}}, {turned});
}

NodeId Rewrite::unsqueezed(NodeId tensor, std::int64_t axis) {
    TensorType wider = type(tensor);
    wider.shape.insert(wider.shape.begin() + axis, 1);
    if (!wider.strides.empty()) {
        wider.strides.insert(wider.strides.begin() + axis, 1);
    }
    return view(OpKind::Unsqueeze, {{"self", {tensor}}, {"dim", {axis}}}, {wider});
}

NodeId Rewrite::squeezed(NodeId tensor, std::int64_t axis) {
    TensorType narrower = type(tensor);
    narrower.shape.erase(narrower.shape.begin() + axis);
    if (!narrower.strides.empty()) {
        narrower.strides.erase(narrower.strides.begin() + axis);
    }
    return view(Callee(OpKind::Squeeze).withOverload("dim"), {{"self", {tensor}}, {"dim", {axis}}},
                {narrower});
}

void Rewrite::compose(OpKind kind, const std::vector<NodeId>& ops, const std::vector<NodeId>& results,
                      Bodies bodies) {
    const Graph& graph = *graph_;
    Step step{StepKind::Run, {Callee(kind).name}};
    Body body{.flops = 0};
    std::unordered_map<NodeId, Register> local;
    const auto registerOf = [&](NodeId tensor) {
        Register& known = local[tensor];
        return known = known ? known : body.addRegister(graph.tensor(tensor).type);
    };
    std::set<StorageId> written;
    for (const NodeId op : ops) {
        for (const Value& argument : graph.op(op).arguments) {
            argument.forEachTensor([&](NodeId operand) {
                if (!local.contains(operand) &&
                    !std::ranges::binary_search(ops, graph.tensor(operand).producer)) {
                    registerOf(operand);
                    step.schema.arguments.push_back("input" + std::to_string(step.arguments.size()));
                    step.arguments.emplace_back().data = operand;
                }
                if (argument.written && graph.tensor(operand).storage) {
                    written.insert(graph.tensor(operand).storage);
                }
            });
        }
    }
    for (Value& argument : step.arguments) {
        argument.written = written.contains(graph.tensor(argument.tensor()).storage);
    }
    for (const NodeId op : ops) {
        std::optional<Call> call = bodies == Bodies::Whole ? callOf(graph, op, registerOf) : std::nullopt;
        if (const auto& inner = graph.op(op).fusion; call && inner && inner->body) {
            appendBody(body.calls, *inner->body, *call, [&](TypeId type) { return body.addRegister(type); });
        } else if (call) {
            body.calls.push_back(std::move(*call));
        }
        const std::optional<double> flops = flopsOf(graph, op);
        body.flops = flops && body.flops ? std::optional(*flops + *body.flops) : std::nullopt;
    }
    for (const NodeId result : results) {
        replace(result, NodeId(next_ + step.results.size()));
        step.results.push_back(graph.type(result));
        body.results.push_back(registerOf(result));
    }
    step.body = std::make_shared<const Body>(std::move(body));
    add(std::move(step));
}

void Rewrite::markAs(NodeId matchedOp, bool isView) {
    steps_.back().standsFor = matchedOp;
    steps_.back().kind = isView ? StepKind::View : StepKind::Run;
}

const Rewrite::Step& Rewrite::main() const {
    return main_ ? steps_[*main_]
                 : *std::ranges::find(steps_ | std::views::reverse, StepKind::Run, &Step::kind);
}

const TensorType& Rewrite::type(NodeId tensor) const {
    if (tensor.index() < graph_->size()) {
        return graph_->type(tensor);
    }
    const Step& step = *std::prev(std::ranges::upper_bound(steps_, tensor, {}, &Step::firstResult));
    return step.results.at(tensor.index() - step.firstResult.index());
}

NodeId Rewrite::asRows(NodeId tensor) {
    const Shape shape = type(tensor).shape;
    const auto rows = static_cast<std::int64_t>(elementCount({shape.begin(), shape.end() - 1}));
    const NodeId matrix = reshaped(tensor, {rows, shape.back()});
    if (matrix != tensor && shape.back() > 0) {
        steps_.back().arguments.back() = Value::list({-1, shape.back()});
    }
    return matrix;
}

NodeId Rewrite::add(Step step) {
    step.firstResult = NodeId(next_);
    next_ += step.results.size();
    return steps_.emplace_back(std::move(step)).firstResult;
}

} // namespace fusescope
