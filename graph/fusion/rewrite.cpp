#include "graph/fusion/rewrite.h"

#include <algorithm>

namespace fusescope {
namespace {

Rewrite::Step stepOf(std::string_view op, Arguments arguments, TensorType result) {
    const std::size_t dot = std::min(op.find('.'), op.size());
    Rewrite::Step step{
        {std::string(op.substr(0, dot)), std::string(op.substr(std::min(dot + 1, op.size()))), {}}};
    for (auto& [name, value] : arguments) {
        step.schema.arguments.push_back(std::move(name));
        step.arguments.push_back({std::move(value.data)});
    }
    step.result = std::move(result);
    return step;
}

} // namespace

NodeId Rewrite::fold(std::string_view op, Arguments arguments, std::optional<Shape> shape) {
    TensorType result = type(arguments.front().second.tensor());
    if (shape) {
        result.shape = std::move(*shape);
    }
    result.strides.clear(); // Unknown until it runs.
    Step step = stepOf(op, std::move(arguments), std::move(result));
    step.folded = true;
    return add(std::move(step));
}

NodeId Rewrite::run(std::string_view op, Arguments arguments, TensorType result) {
    return add(stepOf(op, std::move(arguments), std::move(result)));
}

NodeId Rewrite::rerun(NodeId op, const Arguments& changes, TensorType result) {
    Step step{graph_->schema(op), graph_->op(op).arguments, std::move(result)};
    for (const auto& [name, value] : changes) {
        const auto position = std::ranges::find(step.schema.arguments, name) - step.schema.arguments.begin();
        step.arguments.at(static_cast<std::size_t>(position)) = value;
    }
    return add(std::move(step));
}

const TensorType& Rewrite::type(NodeId tensor) const {
    return tensor.index() < graph_->size() ? graph_->type(tensor)
                                           : steps_.at(tensor.index() - graph_->size()).result;
}

NodeId Rewrite::add(Step step) {
    steps_.push_back(std::move(step));
    return NodeId(graph_->size() + steps_.size() - 1);
}

} // namespace fusescope
