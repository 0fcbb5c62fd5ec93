// The ordinary ops that a rule puts in the place of those it matched.
#pragma once

#include "graph/core/call.h"

#include <string_view>

namespace fusescope {

/// Arguments by their schema names. Those left out take the schema's defaults.
using Arguments = std::vector<std::pair<std::string, Value>>;

inline Value tensorOrNone(NodeId tensor) {
    return tensor ? Value{tensor} : Value{};
}

/// A composite op needs the calls of its body only if it is to run. They take more memory than its ops did.
enum class Bodies : std::uint8_t { Whole, Empty };

/// A step is the draft of an op, and its results are drafts of tensors: they have the ids that they would get
/// at the end of the graph.
class Rewrite {
public:
    struct Step {
        enum class Kind : std::uint8_t { Run, View, Folded, Literal };

        Kind kind = Kind::Run;
        Schema schema;
        std::vector<Value> arguments;
        std::vector<TensorType> results;
        NodeId firstResult;
        NodeId standsFor; ///< A matched op that it is, in a new place.
        std::shared_ptr<const Numbers> values;
        std::shared_ptr<const Body> body;
        std::shared_ptr<const Kernel> kernel;
    };
    struct Replacement {
        NodeId old;
        NodeId made;
    };

    Rewrite() = default;
    explicit Rewrite(const Graph& graph) : graph_(&graph), next_(graph.size()) {}

    /// Arithmetic on constants, done once.  The result has the dtype
    /// and device of the first tensor among the arguments, and its shape unless `shape` is given.
    NodeId fold(const Callee& op, Arguments arguments, std::optional<Shape> shape = std::nullopt);
    NodeId literal(TensorType type, Numbers values);
    /// An op that runs in every pass.
    NodeId run(const Callee& op, Arguments arguments, TensorType result);
    /// A back end's call, with `operands` for its first registers.
    NodeId run(const Call& call, const std::vector<NodeId>& operands, TensorType result);
    /// Runs the graph's own `op` again, out of place, with some of its arguments changed.
    NodeId rerun(NodeId op, const Arguments& changes, TensorType result);
    /// Looks at the memory of its first argument. Returns the first result; the others follow it.
    NodeId view(const Callee& op, Arguments arguments, std::vector<TensorType> results);
    /// `tensor` in another shape, which is `tensor` itself if it has that shape.
    NodeId reshaped(NodeId tensor, const Shape& shape);
    /// A view of `tensor` with its axes in this order, which is `tensor` itself if they are, or none are
    /// given.
    NodeId permuted(NodeId tensor, const Shape& axes);
    /// A view with one more axis, or one fewer, of size 1.
    NodeId unsqueezed(NodeId tensor, std::int64_t axis);
    NodeId squeezed(NodeId tensor, std::int64_t axis);
    /// `tensor` as a matrix with the same last axis, and however many rows it has in a call.
    NodeId asRows(NodeId tensor);
    /// One op that runs `ops` in order and returns `results`, which it replaces.
    void compose(OpKind kind, const std::vector<NodeId>& ops, const std::vector<NodeId>& results,
                 Bodies bodies);

    /// Makes the latest step the fused op, which otherwise the last that is no view is.
    void markMain() { main_ = steps_.size() - 1; }
    /// Says that the latest step is this matched op, moved.
    void markAs(NodeId matchedOp, bool isView);
    [[nodiscard]] const Step& main() const;

    /// Unless this is called, the last step's result replaces that of the last op matched.
    void replace(NodeId old, NodeId made) { replacements_.push_back({old, made}); }
    [[nodiscard]] const std::vector<Replacement>& replacements() const { return replacements_; }
    /// Says what strides a view of a replaced tensor now has. Empty if they are not known.
    void restride(NodeId tensor, Shape strides) { restrided_.emplace_back(tensor, std::move(strides)); }
    [[nodiscard]] const std::vector<std::pair<NodeId, Shape>>& restrided() const { return restrided_; }

    [[nodiscard]] const Graph& graph() const { return *graph_; }
    [[nodiscard]] const TensorType& type(NodeId tensor) const;
    [[nodiscard]] const std::vector<Step>& steps() const { return steps_; }

private:
    NodeId add(Step step);

    const Graph* graph_ = nullptr;
    std::size_t next_ = 0;
    std::vector<Step> steps_;
    std::optional<std::size_t> main_;
    std::vector<Replacement> replacements_;
    std::vector<std::pair<NodeId, Shape>> restrided_;
};

} // namespace fusescope
