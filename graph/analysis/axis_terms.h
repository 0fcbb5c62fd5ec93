// What is known about axes: which must have one size, and which are products of others.
#pragma once

#include "graph/core/nodes.h"

#include <span>

namespace fusescope {

using Axis = Id<struct AxisTag>;
using AxisList = std::vector<Axis>;

/// Axes that an op requires to be of one size are joined, as in type inference. So a name also reaches
/// axes that came from numbers, such as that of `arange(n)`, once they meet a named one.
class AxisTerms {
public:
    Axis fresh(std::int64_t size);
    Axis named(const std::string& name, std::int64_t size);
    /// The axis that these make when flattened. All the parts of a split make what was split.
    Axis product(const AxisList& axes);
    /// The axes that `axes` become when they are reshaped to `sizes`.
    AxisList regroup(const AxisList& axes, std::span<const std::int64_t> sizes);

    /// Says that the two are of one size for every input.
    void join(Axis a, Axis b);
    /// True if both have names, and not the same.
    bool clash(Axis a, Axis b);

    [[nodiscard]] std::int64_t size(Axis axis) const { return terms_[axis.index()].size; }
    /// "seq", "batch·seq" or "batch·12". Empty if no part of it has a name.
    std::string label(Axis axis);
    bool isNamed(Axis axis);

private:
    struct Term {
        std::int64_t size = 0;
        Axis same; ///< Toward the term that stands for all that were joined.
        std::int32_t name = -1;
        std::int32_t factors = -1; ///< An index into lists_.
        Axis whole;                ///< What it is a part of.
        std::int32_t parts = -1;   ///< All the parts of that, in lists_.
    };

    Axis root(Axis axis);
    AxisList factorsOf(Axis axis, int depth = 0);
    AxisList divide(const AxisList& factors, std::span<const std::int64_t> sizes);
    AxisList split(Axis axis, const Shape& sizes);
    std::int32_t keep(AxisList list);

    std::vector<Term> terms_;
    std::vector<std::string> names_;
    std::vector<AxisList> lists_;
};

} // namespace fusescope
