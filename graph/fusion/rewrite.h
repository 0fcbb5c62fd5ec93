// The ordinary ops that a rule puts in the place of those it matched.
#pragma once

#include "graph/core/graph.h"

#include <string_view>

namespace fusescope {

/// Arguments by their schema names. Those left out take the schema's defaults.
using Arguments = std::vector<std::pair<std::string, Value>>;

inline Value tensorOrNone(NodeId tensor) {
    return tensor ? Value{tensor} : Value{};
}

/// Steps refer to the graph's tensors by their ids, and to each other's results by ids past its end.
class Rewrite {
public:
    struct Step {
        Schema schema;
        std::vector<Value> arguments;
        TensorType result;
        bool folded = false;
    };

    Rewrite() = default;
    explicit Rewrite(const Graph& graph) : graph_(&graph) {}

    /// Arithmetic on constants, done once. `op` is such as "aten::mul.Tensor". The result has the dtype
    /// and device of the first argument, and its shape unless `shape` is given.
    NodeId fold(std::string_view op, Arguments arguments, std::optional<Shape> shape = std::nullopt);
    /// An op that runs in every pass. The last one's result replaces that of the last op matched.
    NodeId run(std::string_view op, Arguments arguments, TensorType result);
    /// Runs the graph's own `op` again, with some of its arguments changed.
    NodeId rerun(NodeId op, const Arguments& changes, TensorType result);

    /// Makes the latest step the fused op, which otherwise the last one is.
    void markMain() { main_ = steps_.size() - 1; }
    [[nodiscard]] const Step& main() const { return steps_[main_.value_or(steps_.size() - 1)]; }

    [[nodiscard]] const TensorType& type(NodeId tensor) const;
    [[nodiscard]] const std::vector<Step>& steps() const { return steps_; }

private:
    NodeId add(Step step);

    const Graph* graph_ = nullptr;
    std::vector<Step> steps_;
    std::optional<std::size_t> main_;
};

} // namespace fusescope
