#include "graph/analysis/axis_rules.h"

#include "graph/analysis/aliases.h"
#include "graph/analysis/einsum.h"
#include "graph/analysis/traffic.h"
#include "graph/core/convolution.h"

#include <algorithm>
#include <set>
#include <utility>

namespace fusescope {
namespace {

using Results = std::vector<AxisList>;

/// Each rule may throw std::out_of_range for arguments that no real op has.
class Rules {
public:
    Rules(const AxisFlow& flow, NodeId op)
        : flow_(flow), graph_(flow.graph), terms_(flow.terms), op_(op), meaning_(graph_.meaning(op)),
          shape_(graph_.type(graph_.op(op).firstResult).shape), self_(operand(0)) {}

    Results apply() {
        switch (meaning_.axes) {
        case AxisRule::ByTraits:
            break;
        case AxisRule::SameFirst:
            return {self_};
        case AxisRule::Same:
            return same();
        case AxisRule::Broadcast:
            return pointwise();
        case AxisRule::Reduce: // `max` and `min` of two tensors collapse nothing.
            return graph_.argument(op_, "other").tensor() ? pointwise() : reduce();
        case AxisRule::Cut:
            return cut();
        case AxisRule::Drop:
            return drop();
        case AxisRule::Swap:
            return swap();
        case AxisRule::Permute:
            return permute();
        case AxisRule::Move:
            return move();
        case AxisRule::Reshape:
            return reshape();
        case AxisRule::LikeOther:
            return likeOther();
        case AxisRule::Flatten:
            return flatten();
        case AxisRule::Unflatten:
            return unflatten();
        case AxisRule::Squeeze:
            return squeeze();
        case AxisRule::Unsqueeze:
            return unsqueeze();
        case AxisRule::AtLeast:
            return atLeast();
        case AxisRule::Expand:
            return expand();
        case AxisRule::Repeat:
            return repeat();
        case AxisRule::Concatenate:
            return concatenate();
        case AxisRule::Pad:
            return pad();
        case AxisRule::Matmul:
            return matmul();
        case AxisRule::Linear:
            return linear();
        case AxisRule::Einsum:
            return einsum();
        case AxisRule::Attention:
            return attention();
        case AxisRule::Convolution:
            return convolution();
        case AxisRule::Trailing:
            return trailing();
        case AxisRule::Gather:
            return gather();
        case AxisRule::Index:
            return index();
        case AxisRule::Recurrent:
            return recurrent();
        case AxisRule::Loss:
            return loss();
        case AxisRule::BatchOnly:
            return batchOnly();
        case AxisRule::Pool1d:
            return pool(1);
        case AxisRule::Pool2d:
            return pool(2);
        case AxisRule::Pool3d:
            return pool(3);
        }
        return isNoOp(graph_, op_) ? Results{self_} : Results();
    }

private:
    [[nodiscard]] AxisList operand(std::size_t position) const {
        const NodeId tensor = graph_.operandAt(op_, position);
        return tensor ? flow_.axesOf(tensor) : AxisList();
    }
    [[nodiscard]] Shape numbers(std::string_view name) const { return graph_.argument(op_, name).integers(); }
    [[nodiscard]] Results forAll(const AxisList& axes) const {
        return Results(graph_.op(op_).resultCount, axes);
    }

    static std::size_t wrapped(std::int64_t axis, std::size_t rank) {
        const std::size_t position = fromFront(axis, rank);
        return position < rank ? position : throw std::out_of_range("axis");
    }
    [[nodiscard]] std::size_t dim(std::size_t rank, std::string_view name = "dim") const {
        return wrapped(numbers(name).at(0), rank);
    }
    static AxisList::iterator at(AxisList& axes, std::size_t position) {
        return position <= axes.size() ? axes.begin() + static_cast<std::ptrdiff_t>(position)
                                       : throw std::out_of_range("axis");
    }

    /// For axes that must be of one size.
    Axis pair(Axis a, Axis b) {
        if (terms_.clash(a, b)) {
            flow_.clashed(op_, a, b);
        }
        terms_.join(a, b);
        return terms_.isNamed(a) ? a : b;
    }

    /// An axis of size 1 may be one that broadcasts, so it is joined to nothing.
    Axis stretch(Axis a, Axis b) {
        if (!a || !b) {
            return a ? a : b;
        }
        if (terms_.size(a) != 1 && terms_.size(b) != 1) {
            return pair(a, b);
        }
        if (terms_.clash(a, b)) {
            flow_.clashed(op_, a, b);
        }
        if (terms_.size(a) != terms_.size(b)) {
            return terms_.size(a) == 1 ? b : a;
        }
        return terms_.isNamed(a) ? a : terms_.isNamed(b) ? b : Axis();
    }

    AxisList broadcast(AxisList a, const AxisList& b) {
        a.insert(a.begin(), b.size() - std::min(a.size(), b.size()), Axis());
        for (std::size_t back = 1; back <= b.size(); ++back) {
            a[a.size() - back] = stretch(a[a.size() - back], b[b.size() - back]);
        }
        return a;
    }

    /// What a cut or a join makes of an axis.
    Axis resized(Axis axis, std::int64_t size) {
        return flow_.namesGrowth && size > 1 && terms_.isNamed(axis) ? terms_.named(terms_.label(axis), size)
                                                                     : Axis();
    }

    Results same() { return forAll(self_); }
    Results likeOther() { return {operand(1)}; }

    Results pointwise() {
        AxisList axes;
        const NodeId out = graph_.argument(op_, "out").tensor();
        graph_.op(op_).forEachOperand([&](NodeId tensor) {
            if (tensor != out || !overwrittenBy(graph_, op_).contains(out)) {
                axes = broadcast(std::move(axes), flow_.axesOf(tensor));
            }
        });
        return forAll(axes);
    }

    Results reduce() {
        if (meaning_.kind == OpKind::CosineSimilarity) {
            self_ = broadcast(self_, operand(1));
        }
        std::set<std::size_t> gone;
        for (const std::int64_t axis : numbers("dim")) {
            gone.insert(wrapped(axis, self_.size()));
        }
        AxisList axes;
        for (std::size_t axis = 0; axis < self_.size(); ++axis) {
            if (const bool stays = !gone.empty() && !gone.contains(axis);
                stays || shape_.size() == self_.size()) {
                axes.push_back(stays ? self_[axis] : Axis());
            }
        }
        return forAll(axes);
    }

    Results cut() {
        const bool isWhole =
            meaning_.kind == OpKind::Slice && graph_.argument(op_, "start").number().value_or(0) == 0 &&
            graph_.argument(op_, "end").number().value_or(1e18) >= 1e18 && numbers("step") == Shape{1};
        const std::size_t along = dim(self_.size());
        // A few rows are taken to stay few. Any other part may grow, and the larger guess is the safer one.
        const std::int64_t whole = terms_.size(self_[along]);
        const std::int64_t part = shape_.at(along);
        const bool grows = part >= whole / 2 || (part > 0 && whole % part == 0);
        self_[along] = isWhole ? self_[along] : grows ? resized(self_[along], shape_[along]) : Axis();
        return same();
    }

    Results drop() {
        self_.erase(at(self_, dim(self_.size())));
        return same();
    }

    Results swap() {
        Shape two;
        std::ranges::for_each(graph_.op(op_).arguments, [&](const Value& value) {
            std::ranges::copy(value.integers(), std::back_inserter(two));
        });
        if (self_.size() > 1) {
            two = two.empty() ? Shape{-1, -2} : two;
            std::swap(self_[wrapped(two.at(0), self_.size())], self_[wrapped(two.at(1), self_.size())]);
        }
        return same();
    }

    Results permute() {
        AxisList axes(self_.rbegin(), self_.rend());
        const Shape order = numbers("dims");
        for (std::size_t axis = 0; axis < order.size(); ++axis) {
            axes.at(axis) = self_[wrapped(order[axis], self_.size())];
        }
        return {axes};
    }

    Results move() {
        AxisList axes(self_.size());
        const Shape from = numbers("source");
        for (std::size_t i = 0; i < from.size(); ++i) {
            axes[wrapped(numbers("destination").at(i), axes.size())] =
                std::exchange(self_[wrapped(from[i], axes.size())], {});
        }
        std::erase(self_, Axis());
        for (std::size_t axis = 0, next = 0; axis < axes.size(); ++axis) {
            axes[axis] = axes[axis] ? axes[axis] : self_.at(next++);
        }
        return {axes};
    }

    Results reshape() {
        const bool keepsShape =
            std::ranges::equal(self_, shape_, {}, [&](Axis axis) { return terms_.size(axis); });
        if (!graph_.argument(op_, "dtype").isNone() || keepsShape) {
            return same();
        }
        return {regrouped(self_, shape_, numbers("size").empty() ? numbers("shape") : numbers("size"))};
    }

    /// A -1 that comes to 1 may count chunks, and then the size of a chunk does not grow with the axis.
    AxisList regrouped(const AxisList& axes, std::span<const std::int64_t> sizes, const Shape& asked) {
        AxisList parts = terms_.regroup(axes, sizes);
        const auto open = static_cast<std::size_t>(std::ranges::find(asked, -1) - asked.begin());
        if (open < asked.size() && open + 1 < parts.size() && sizes[open] == 1 &&
            !terms_.isNamed(parts[open])) {
            parts[open + 1] = {};
        }
        return parts;
    }

    Results flatten() {
        const std::size_t first = dim(self_.size(), "start_dim");
        const auto end = at(self_, std::max(first, dim(self_.size(), "end_dim")) + 1);
        self_[first] = terms_.product({at(self_, first), end});
        self_.erase(at(self_, first + 1), end);
        return same();
    }

    Results unflatten() {
        const std::size_t axis = dim(self_.size());
        const std::size_t count = shape_.size() + 1 - self_.size();
        const AxisList parts =
            count <= shape_.size() - std::min(axis, shape_.size())
                ? regrouped({self_[axis]}, std::span(shape_).subspan(axis, count), numbers("sizes"))
                : AxisList();
        self_.insert(self_.erase(at(self_, axis)), parts.begin(), parts.end());
        return same();
    }

    Results squeeze() {
        const Shape given = numbers("dim");
        AxisList axes;
        for (std::size_t axis = 0; axis < self_.size(); ++axis) {
            const auto isThis = [&](std::int64_t each) { return wrapped(each, self_.size()) == axis; };
            if (terms_.size(self_[axis]) != 1 || (!given.empty() && std::ranges::none_of(given, isThis))) {
                axes.push_back(self_[axis]);
            }
        }
        return {axes};
    }

    Results unsqueeze() {
        self_.insert(at(self_, dim(shape_.size())), Axis());
        return same();
    }

    Results atLeast() {
        Results results;
        graph_.op(op_).forEachOperand([&](NodeId tensor) {
            AxisList& axes = results.emplace_back(flow_.axesOf(tensor));
            if (axes.size() == 1 && meaning_.kind != OpKind::Atleast1d) {
                axes.insert(axes.begin(), Axis());
            }
            axes.resize(std::max<std::size_t>(axes.size(), meaning_.kind == OpKind::Atleast3d ? 3 : 0));
        });
        return results;
    }

    Results expand() {
        const Shape given = numbers("size");
        self_.insert(self_.begin(), shape_.size() - std::min(shape_.size(), self_.size()), Axis());
        for (std::size_t axis = 0; axis < self_.size(); ++axis) {
            // A 1 that was asked for by number may be a size that is 1 only in this pass.
            if (self_[axis] && given.at(axis) != -1 && terms_.size(self_[axis]) == 1 &&
                !terms_.isNamed(self_[axis])) {
                self_[axis] = {};
            }
        }
        return same();
    }

    Results repeat() {
        const bool interleaves = meaning_.kind == OpKind::RepeatInterleave;
        if (interleaves && (graph_.argument(op_, "repeats").tensor() || numbers("dim").empty())) {
            return numbers("dim").empty() ? Results() : cut();
        }
        self_.insert(self_.begin(), shape_.size() - std::min(shape_.size(), self_.size()), Axis());
        for (std::size_t axis = 0; axis < self_.size(); ++axis) {
            const std::int64_t size = self_[axis] ? terms_.size(self_[axis]) : 0;
            // A count of 1 may be a size that is 1 only in this pass.
            if (size <= 0 ||
                ((size == 1 || (!interleaves && size == shape_.at(axis))) && !terms_.isNamed(self_[axis]))) {
                self_[axis] = {};
            } else if (const Axis count = terms_.fresh(shape_.at(axis) / size); shape_[axis] != size) {
                self_[axis] =
                    terms_.product(interleaves ? AxisList{self_[axis], count} : AxisList{count, self_[axis]});
            }
        }
        return same();
    }

    Results concatenate() {
        const bool stacks = meaning_.kind == OpKind::Stack;
        const std::size_t along = dim(shape_.size());
        AxisList axes;
        graph_.op(op_).arguments.front().forEachTensor([&](NodeId tensor) {
            const AxisList part = flow_.axesOf(tensor);
            if (part.size() + (stacks ? 1 : 0) != shape_.size() ||
                (!stacks && terms_.size(part[along]) == 0)) {
                return; // An empty tensor, as a cache begins with.
            }
            for (std::size_t axis = 0; axis < axes.size(); ++axis) {
                axes[axis] = stacks || axis != along                    ? pair(axes[axis], part[axis])
                             : axes[axis] && terms_.isNamed(part[axis]) ? resized(axes[axis], shape_[axis])
                                                                        : Axis();
            }
            axes = axes.empty() ? part : axes;
        });
        if (stacks) {
            axes.insert(at(axes, along), Axis());
        }
        return {axes};
    }

    Results pad() {
        const Shape sides = numbers("pad");
        for (std::size_t i = 0; i + 1 < sides.size(); i += 2) {
            Axis& axis = self_.at(self_.size() - 1 - (i / 2));
            axis = sides[i] == 0 && sides[i + 1] == 0 ? axis : Axis();
        }
        return same();
    }

    Results matmul() {
        const bool adds = meaning_.roles.bias != Roles::absent;
        AxisList left = operand(meaning_.roles.input);
        AxisList right = operand(meaning_.roles.weight);
        AxisList tail;
        pair(left.at(left.size() - 1), right.at(right.size() - std::min<std::size_t>(right.size(), 2)));
        if (left.size() > 1) {
            tail.push_back(left.rbegin()[1]);
        }
        if (right.size() > 1) {
            tail.push_back(right.back());
        }
        for (AxisList* axes : {&left, &right}) {
            axes->resize(axes->size() - std::min<std::size_t>(axes->size(), 2));
        }
        AxisList axes = broadcast(left, right);
        axes.insert(axes.end(), tail.begin(), tail.end());
        return {adds ? broadcast(axes, self_) : axes};
    }

    Results linear() {
        const AxisList weight = operand(meaning_.roles.weight);
        Axis& features = self_.at(self_.size() - 1);
        if (weight.size() == 2) {
            pair(features, weight.back());
        }
        features = weight.size() == 2 ? weight.front() : Axis();
        return same();
    }

    Results einsum() {
        const std::optional<Einsum> equation = asEinsum(graph_, op_);
        if (!equation) {
            return {};
        }
        std::map<int, Axis> byLabel;
        for (std::size_t i = 0; i < equation->operands.size(); ++i) {
            const AxisList axes = flow_.axesOf(equation->operands[i]);
            for (std::size_t axis = 0; axis < axes.size(); ++axis) {
                Axis& known = byLabel[equation->inputs[i][axis]];
                known = stretch(known, axes[axis]);
            }
        }
        AxisList axes;
        std::ranges::transform(equation->output, std::back_inserter(axes),
                               [&](int label) { return byLabel[label]; });
        return {axes};
    }

    Results attention() {
        const AxisList key = operand(1);
        const AxisList value = operand(2);
        const Axis keys = pair(key.at(key.size() - 2), value.at(value.size() - 2));
        for (std::size_t axis = 0; key.size() == self_.size() && axis + 2 < key.size(); ++axis) {
            const bool sharesHeads = terms_.size(key[axis]) != terms_.size(self_[axis]);
            const Axis both = sharesHeads ? Axis() : stretch(self_[axis], key[axis]);
            self_[axis] = both ? both : self_[axis];
        }
        self_.at(self_.size() - 1) = keys;
        if (const NodeId mask = graph_.argument(op_, "attn_mask").tensor()) {
            broadcast(self_, flow_.axesOf(mask));
        }
        self_.back() = value.back();
        return {self_};
    }

    /// A spatial axis keeps its name only where the op keeps every size along it: one name is one size.
    Results convolution() {
        const std::optional<Convolution> conv = asConvolution(graph_, op_);
        if (!conv) {
            return {};
        }
        const std::size_t first = conv->batched ? 2 : 1;
        self_.at(first - 1) = {};
        for (std::size_t axis = 0; axis < conv->stride.size(); ++axis) {
            self_.at(first + axis) = conv->stride[axis] == 1 ? self_.at(first + axis) : Axis();
        }
        return same();
    }

    Results pool(std::size_t spatialAxes) {
        const Shape stride = numbers("stride");
        const bool slides = !stride.empty() && std::ranges::count(stride, 1) == std::ssize(stride);
        for (std::size_t back = spatialAxes; back > 0 && !slides; --back) {
            self_.at(self_.size() - back) = {};
        }
        return same();
    }

    /// The result is an operand with an axis more, or less, at the end.
    Results trailing() {
        AxisList axes = meaning_.kind == OpKind::Embedding ? operand(1) : self_;
        if (meaning_.kind == OpKind::Unfold) {
            axes[dim(axes.size(), "dimension")] = {};
        }
        axes.resize(shape_.size());
        return {axes};
    }

    Results gather() {
        const AxisList picks = operand(2);
        self_[dim(self_.size())] = picks.empty() ? Axis() : picks.front();
        return {meaning_.kind == OpKind::Gather ? picks : self_};
    }

    /// The index tensors broadcast. Their axes stand where the indexed ones did if those are neighbours,
    /// and otherwise first.
    Results index() {
        const auto* indices = graph_.argument(op_, "indices").as<Value::List>();
        AxisList picked;
        AxisList axes;
        std::set<std::size_t> places;
        std::size_t next = 0;
        for (const Value& item : indices != nullptr ? *indices : Value::List()) {
            if (!item.tensor()) {
                axes.push_back(self_.at(next++));
                continue;
            }
            const TensorType& type = graph_.type(item.tensor());
            const bool isMask = isMaskIndex(type);
            picked = broadcast(picked, isMask ? AxisList(1) : flow_.axesOf(item.tensor()));
            places.insert(axes.size());
            next += isMask ? type.shape.size() : 1;
        }
        axes.insert(axes.end(), at(self_, next), self_.end());
        axes.insert(at(axes, places.size() == 1 ? *places.begin() : 0), picked.begin(), picked.end());
        return {axes};
    }

    Results recurrent() {
        const Axis batch =
            self_.size() == 3 ? self_[graph_.argument(op_, "batch_first").isTrue() ? 0 : 1] : Axis();
        self_.at(self_.size() - 1) = {};
        return {self_, {{}, batch, {}}, {{}, batch, {}}};
    }

    /// Unless it is reduced, a loss has an entry for each of its input's, or lacks only the axis of classes.
    Results loss() {
        if (shape_.empty()) {
            return {};
        }
        if (shape_.size() >= self_.size()) {
            return {broadcast(self_, operand(1))};
        }
        self_.erase(at(self_, 1));
        return same();
    }

    Results batchOnly() {
        AxisList axes(shape_.size());
        axes.at(0) = self_.size() == 3 && meaning_.kind != OpKind::Col2im ? Axis() : self_.at(0);
        return forAll(axes);
    }

    const AxisFlow& flow_;
    const Graph& graph_;
    AxisTerms& terms_;
    NodeId op_;
    const OpMeaning& meaning_;
    const Shape& shape_; ///< Of the first result.
    AxisList self_;      ///< Of the first operand; rules turn it into the result's.
};

} // namespace

std::vector<AxisList> axesAfter(const AxisFlow& flow, NodeId op) {
    try {
        return flow.graph.op(op).resultCount > 0 ? Rules(flow, op).apply() : Results();
    } catch (const std::out_of_range&) {
        return {};
    }
}

} // namespace fusescope
