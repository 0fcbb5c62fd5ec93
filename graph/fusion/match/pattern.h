// Describes an expression, such as x * sigmoid(x), and finds it behind an op. A pattern looks through
// no-ops, in-place forms, and the order of the operands of `add` and `mul`.
#pragma once

#include "graph/fusion/match/rule.h"

namespace fusescope {

struct Pattern {
    enum class Kind : std::uint8_t { Tensor, Number, Op, Either, List };
    Kind kind = Kind::Tensor;
    std::string_view name; ///< What it captures.
    std::vector<Pattern> parts;
    OpKind op = OpKind::Unlisted;
};

struct Found {
    std::map<std::string_view, NodeId> tensors; ///< A name that occurs twice is the same value both times.
    std::map<std::string_view, double> numbers;
    std::vector<NodeId> ops;         ///< With the no-ops between them. An op may be here twice.
    std::vector<NodeId> withNumbers; ///< Those that the numbers were given to.

    /// No id if the alternative that matched has no such tensor.
    [[nodiscard]] NodeId tensor(std::string_view name) const;
    [[nodiscard]] double number(std::string_view name, double otherwise) const;
};

/// The first way in which `pattern` ends at `op`.
std::optional<Found> find(const Graph& graph, const Pattern& pattern, NodeId op);

enum class Through : std::uint8_t {
    NoOps, ///< Such as `to` the same dtype, and inactive dropout.
    Rows,  ///< Those, and views that only regroup the axes before the last.
};

/// The tensor that `tensor` is but for such views, which are added to `views` if that is given.
NodeId behind(const Graph& graph, NodeId tensor, Through through = Through::NoOps,
              std::vector<NodeId>* views = nullptr);

/// A number, or the value of a tensor without axes that the recording holds, as tracing makes of one.
std::optional<double> numberIn(const Graph& graph, const Value& value);

/// Whether `op` is a view that swaps the last two axes.
bool transposesMatrices(const Graph& graph, NodeId op);

/// False for `add` with an alpha, `div` that rounds, and anything with `out=`.
bool isPlainArithmetic(const Graph& graph, NodeId op);

namespace patterns {

Pattern tensor(std::string_view name);
Pattern number(std::string_view name);
/// `operands` are the op's first arguments.
Pattern op(OpKind kind, std::vector<Pattern> operands);
/// The first alternative that fits.
Pattern either(std::vector<Pattern> alternatives);
/// An argument that is a list of tensors.
Pattern list(std::vector<Pattern> items);
Pattern operator+(Pattern a, Pattern b);
Pattern operator-(Pattern a, Pattern b);
Pattern operator*(Pattern a, Pattern b);
Pattern operator/(Pattern a, Pattern b);
/// `a` times a number, or divided by one, which is captured as its reciprocal.
Pattern scaled(const Pattern& a, std::string_view factor);

} // namespace patterns
} // namespace fusescope
