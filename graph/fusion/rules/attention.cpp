// attention: softmax(q @ kᵀ * scale + mask) @ v as scaled_dot_product_attention.
#include "graph/analysis/cost.h"
#include "graph/core/node_text.h"
#include "graph/fusion/match/attention_mask.h"

#include <algorithm>
#include <numeric>
#include <set>

namespace fusescope::rules::attention {
namespace {

using Operand = WrittenAttention::Operand;

/// An operand of the first product, with the ops that only scale or turn it for that product.
struct Factor {
    NodeId tensor;
    double scale = 1;
    bool turned = false;
};

Factor takeFactor(const Context& context, Matcher& matcher, NodeId tensor, bool mayTurn) {
    const Graph& graph = context.graph;
    Factor factor{tensor};
    for (NodeId op; (op = graph.tensor(factor.tensor).producer);) {
        if (graph.edgesFrom(factor.tensor).size() != 1 || graph.isOutput(factor.tensor) ||
            writes(graph, op) ||
            context.aliases.writerBetween(graph.firstOperand(op) ? graph.firstOperand(op) : tensor, op,
                                          matcher.ops().back()) ||
            !graph.firstOperand(op) || graph.type(graph.firstOperand(op)).dtype != graph.type(tensor).dtype) {
            break;
        }

        const bool isArithmetic = (graph.is(op, OpKind::Mul) || graph.is(op, OpKind::Div)) &&
                                  isPlainArithmetic(graph, op) && graph.op(op).arguments.size() > 1;
        const std::optional<double> number =
            isArithmetic ? numberIn(graph, graph.op(op).arguments[1]) : std::nullopt;
        if (number && *number > 0 && !matcher.requireFixedNumbers({op})) {
            factor.scale *= graph.is(op, OpKind::Mul) ? *number : 1 / *number;
        } else if (mayTurn && !factor.turned && transposesMatrices(graph, op)) {
            factor.turned = true;
        } else {
            break;
        }
        matcher.take(factor.tensor);
        factor.tensor = graph.firstOperand(op);
    }
    return factor;
}

/// An operand's sizes in the order that `matmul` would take them.
Shape shapeOf(const Graph& graph, const Operand& operand) {
    Shape shape = graph.type(operand.tensor).shape;
    std::ranges::transform(operand.axes, shape.begin(), [&](std::int64_t axis) {
        return graph.type(operand.tensor).shape[static_cast<std::size_t>(axis)];
    });
    return shape;
}

Shape leadingOf(const Shape& shape) {
    return {shape.begin(), shape.end() - std::min<std::ptrdiff_t>(2, std::ssize(shape))};
}

/// Keys or values before each head was repeated for a group of queries.
struct Repeated {
    NodeId tensor; ///< It has an axis of size 1 after the heads, unless `repeat_interleave` did it.
    std::vector<NodeId> ops;
    std::size_t axis =
        1; ///< Of the heads. It is 2 if they were repeated before they changed places with the keys.
};

bool swapsHeadsAndKeys(const Graph& graph, NodeId op) {
    const auto axis = [&](const char* name) {
        return fromFront(static_cast<std::int64_t>(graph.argument(op, name).number().value_or(0)), 4);
    };
    return graph.is(op, OpKind::Transpose) && !graph.meaning(op).inPlace &&
           std::set{axis("dim0"), axis("dim1")} == std::set<std::size_t>{1, 2};
}

std::optional<Repeated> unrepeated(const Context& context, NodeId tensor, NodeId last) {
    const Graph& graph = context.graph;
    Repeated heads{tensor};
    const auto take = [&](OpKind kind) {
        const NodeId op = graph.tensor(heads.tensor).producer;
        if (!graph.is(op, kind) || !graph.firstOperand(op) || graph.edgesFrom(heads.tensor).size() != 1 ||
            graph.isOutput(heads.tensor) || context.teamOf(op) != context.teamOf(last) ||
            takesSize(graph, op) || context.aliases.writerBetween(graph.firstOperand(op), op, last)) {
            return false;
        }
        heads.tensor = graph.firstOperand(op);
        heads.ops.push_back(op);
        return true;
    };
    const auto now = [&]() -> const Shape& { return graph.type(heads.tensor).shape; };
    if (now().size() != 4) {
        return std::nullopt;
    }
    heads.axis = swapsHeadsAndKeys(graph, graph.tensor(tensor).producer) && take(OpKind::Transpose) ? 2 : 1;
    const Shape& all = now();
    Shape wanted = all;
    if (take(OpKind::RepeatInterleave)) {
        const bool byNumber = graph.argument(heads.ops.back(), "repeats").number().has_value();
        wanted[heads.axis] = now().size() == 4 ? now()[heads.axis] : 0;
        return byNumber && now() == wanted ? std::optional(heads) : std::nullopt;
    }
    if (!(take(OpKind::Reshape) || take(OpKind::Flatten)) || now().size() != 5) {
        return std::nullopt;
    }
    wanted[heads.axis] = now()[heads.axis];
    wanted.insert(wanted.begin() + static_cast<std::ptrdiff_t>(heads.axis) + 1, now()[heads.axis + 1]);
    if (now() != wanted) {
        return std::nullopt;
    }
    wanted[heads.axis + 1] = 1;
    return take(OpKind::Expand) && now() == wanted ? std::optional(heads) : std::nullopt;
}

class Fuser {
public:
    Fuser(const Context& context, const WrittenAttention& read)
        : context_(context), graph_(context.graph), read_(read), matcher_(context, read.ops),
          rewrite_(graph_) {}

    Match fuse(bool mayBeCausal) && {
        if (read_.refusal) {
            return matcher_.refuse(*read_.refusal);
        }
        query_ = takeFactor(context_, matcher_, read_.query.tensor, false);
        keys_ = takeFactor(context_, matcher_, read_.keys.tensor, read_.keys.axes.empty());
        causal_ = mayBeCausal && isCausal(context_, read_);
        if (auto refusal = firstRefusal({checkShapes(), checkSteps(graph_, read_), checkOperands()})) {
            return matcher_.refuse(std::move(*refusal));
        }
        rewrite();
        return matcher_.accept(std::move(rewrite_),
                               {.caveat = maskCaveat(graph_, read_, causal_), .holdsSizes = holdsSizes_});
    }

private:
    /// The fused op lets a group of query heads share one of keys and values, but not with a mask on a GPU.
    [[nodiscard]] bool mayGroup() const {
        return causal_ || !matcher_.resultType().isOnAccelerator() ||
               std::ranges::none_of(read_.steps,
                                    [](const auto& step) { return static_cast<bool>(step.mask); });
    }

    std::optional<Refusal> checkShapes() {
        const Shape q = shapeOf(graph_, read_.query);
        const Shape k = shapeOf(graph_, read_.keys);
        const Shape v = shapeOf(graph_, read_.values);
        const Shape weights = graph_.type(read_.weights).shape;
        const bool areMatrices =
            q.size() > 1 && k.size() == q.size() && weights.size() > 1 && v.size() == weights.size();
        grouped_ = areMatrices && q.size() == 4 && q[1] > 1 && leadingOf(k) == Shape{q[0], 1} &&
                   leadingOf(v) == leadingOf(k) && leadingOf(weights) == leadingOf(q) && mayGroup();
        if (!areMatrices || q.back() != k.rbegin()[1] || weights.back() != v.rbegin()[1] ||
            (!grouped_ && (leadingOf(k) != leadingOf(q) || leadingOf(v) != leadingOf(weights)))) {
            return Refusal{"the query, key and value of " + mention(graph_, read_.last) +
                               " differ in their leading axes; expand them first",
                           read_.last};
        }
        frame_ = q;
        frame_.back() = k.back();
        if (elementCount(weights) != elementCount(frame_) ||
            !std::equal(frame_.end() - 2, frame_.end(), weights.end() - 2)) {
            return Refusal{"the mask before " + mention(graph_, read_.softmax) + " is larger than the scores",
                           read_.softmax};
        }
        // A mask that has leading axes fits one grouping of the scores' own.
        for (const WrittenAttention::Step& step : read_.steps) {
            if (step.mask && !causal_ && graph_.type(step.mask).shape.size() > 2 &&
                frameOf(graph_, step) != frame_) {
                holdsSizes_ = true;
                frame_ = frameOf(graph_, step).size() > frame_.size() && !grouped_ ? frameOf(graph_, step)
                                                                                   : frame_;
            }
        }
        holdsSizes_ = holdsSizes_ || leadingOf(weights) != leadingOf(q);
        return std::nullopt;
    }

    std::optional<Refusal> checkOperands() {
        takeRepeats();
        std::vector operands{query_.tensor, keys_.tensor, values_};
        std::vector<NodeId> anyDtype;
        std::vector<NodeId> withNumbers;
        for (const WrittenAttention::Step& step : read_.steps) {
            const bool adds = step.kind == WrittenAttention::Step::Kind::Add;
            operands.push_back(step.mask ? step.mask : values_);
            if (adds && !causal_ && graph_.type(step.mask).shape.empty() &&
                graph_.type(step.mask).dtype != matcher_.resultType().dtype &&
                graph_.type(step.mask).dtype != "float32") {
                return Refusal{mention(graph_, step.op) +
                                   " adds one number of another dtype, which changes no weight; leave it out",
                               step.op};
            }
            anyDtype.push_back(adds && !causal_ ? NodeId() : step.mask);
            if (!adds) {
                withNumbers.push_back(step.op);
                graph_.op(step.op).forEachOperand(
                    [&](NodeId each) { anyDtype.push_back(numberIn(graph_, {each}) ? each : NodeId()); });
            }
        }
        // In half precision the softmax is often taken in float32, as the fused op takes it too.
        std::ranges::copy_if(read_.between, std::back_inserter(anyDtype), [&](NodeId tensor) {
            const std::string& dtype = graph_.type(tensor).dtype;
            return dtype == "bool" ||
                   (dtype == "float32" && matcher_.resultType().dtype.ends_with("float16"));
        });
        return firstRefusal({matcher_.requireOutside(operands), matcher_.obstacle(),
                             matcher_.requireFixedNumbers(withNumbers), matcher_.requireOneDtype(anyDtype)});
    }

    void takeRepeats() {
        values_ = read_.values.tensor;
        const auto keys = keys_.turned ? unrepeated(context_, keys_.tensor, read_.last) : std::nullopt;
        const auto values =
            keys && read_.values.axes.empty() ? unrepeated(context_, values_, read_.last) : std::nullopt;
        if (!keys || !values || holdsSizes_ || grouped_ || !mayGroup() || keys->axis != values->axis ||
            graph_.type(keys->tensor).shape[keys->axis] != graph_.type(values->tensor).shape[keys->axis]) {
            return;
        }
        for (const Repeated* each : {&*keys, &*values}) {
            for (const NodeId op : each->ops) {
                matcher_.take(graph_.op(op).firstResult);
            }
        }
        keys_.tensor = keys->tensor;
        values_ = values->tensor;
        headAxis_ = static_cast<std::int64_t>(keys->axis);
        grouped_ = true;
    }

    /// Keys or values whose repeats were taken, with the axes that the repeated ones had.
    NodeId withHeadsFirst(NodeId tensor) {
        if (grouped_ && rewrite_.type(tensor).shape.size() == 5) {
            tensor = rewrite_.squeezed(tensor, headAxis_ + 1);
        }
        return headAxis_ == 2 ? rewrite_.permuted(tensor, {0, 2, 1, 3}) : tensor;
    }

    /// The fused kernels take four axes, with no gaps along the last. Anything else is run op by op.
    NodeId fitted(NodeId tensor) {
        if (!grouped_) {
            Shape shape = frame_;
            std::copy(rewrite_.type(tensor).shape.end() - 2, rewrite_.type(tensor).shape.end(),
                      shape.end() - 2);
            tensor = rewrite_.reshaped(tensor, shape);
        }
        if (TensorType type = rewrite_.type(tensor);
            !type.strides.empty() && type.strides.back() != 1 && type.shape.back() > 1) {
            type.strides = contiguousStrides(type.shape);
            tensor = rewrite_.run(OpKind::Contiguous, {{"self", {tensor}}}, type);
        }
        return withFourAxes(tensor);
    }

    NodeId withFourAxes(NodeId tensor) {
        while (rewrite_.type(tensor).shape.size() < 4) {
            tensor = rewrite_.unsqueezed(tensor, 0);
        }
        return tensor;
    }

    void rewrite() {
        Shape keyAxes = read_.keys.axes;
        if (keyAxes.empty()) {
            keyAxes.resize(graph_.type(keys_.tensor).shape.size());
            std::iota(keyAxes.begin(), keyAxes.end(), 0);
        }
        if (!keys_.turned) {
            std::swap(keyAxes.rbegin()[0], keyAxes.rbegin()[1]);
        }
        const NodeId query = fitted(rewrite_.permuted(query_.tensor, read_.query.axes));
        const NodeId key = fitted(withHeadsFirst(rewrite_.permuted(keys_.tensor, keyAxes)));
        const NodeId value = fitted(withHeadsFirst(rewrite_.permuted(values_, read_.values.axes)));
        NodeId mask = causal_ ? NodeId() : fusedMask(rewrite_, read_, frame_);
        mask = mask && rewrite_.type(mask).shape.size() != 2 ? withFourAxes(mask) : mask;
        double scale = query_.scale * keys_.scale;
        for (const WrittenAttention::Step& step : read_.steps) {
            scale *= step.kind == WrittenAttention::Step::Kind::Scale ? step.number : 1;
        }
        Arguments arguments{{"query", {query}},
                            {"key", {key}},
                            {"value", {value}},
                            {"attn_mask", tensorOrNone(mask)},
                            {"scale", {scale}}};
        if (causal_) {
            arguments.emplace_back("is_causal", Value{true});
        }
        if (grouped_) {
            arguments.emplace_back("enable_gqa", Value{true});
        }
        TensorType type = matcher_.resultType();
        type.shape = rewrite_.type(query).shape;
        type.shape.back() = rewrite_.type(value).shape.back();
        type.strides = contiguousStrides(type.shape);
        NodeId result = rewrite_.run(OpKind::Attention, std::move(arguments), type);
        rewrite_.markMain();
        while (rewrite_.type(result).shape.size() > frame_.size()) {
            result = rewrite_.squeezed(result, 0);
        }
        layOut(result);
    }

    /// The op lays its result out as the query is, and a later view may need what the product gave.
    void layOut(NodeId result) {
        const auto copy = [&](NodeId tensor) {
            TensorType type = rewrite_.type(tensor);
            type.strides = contiguousStrides(type.shape);
            return rewrite_.run(OpKind::Contiguous, {{"self", {tensor}}}, type);
        };
        Shape shape = graph_.type(read_.weights).shape;
        shape.back() = rewrite_.type(result).shape.back();
        result = rewrite_.type(result).shape == shape ? result : rewrite_.reshaped(copy(result), shape);
        const TensorType& wanted = matcher_.resultType();
        Shape order(shape.size());
        std::iota(order.begin(), order.end(), 0);
        Shape back = order;
        if (!isContiguous(wanted) && wanted.strides.size() == order.size()) {
            std::ranges::stable_sort(order, std::greater(), [&](std::int64_t axis) {
                return wanted.strides[static_cast<std::size_t>(axis)];
            });
            std::ranges::sort(back, {},
                              [&](std::int64_t axis) { return order[static_cast<std::size_t>(axis)]; });
        }
        for (std::int64_t& axis : order) {
            axis = read_.resultAxes.empty() ? axis : read_.resultAxes[static_cast<std::size_t>(axis)];
        }
        rewrite_.permuted(copy(rewrite_.permuted(result, order)), back);
    }

    const Context& context_;
    const Graph& graph_;
    const WrittenAttention& read_;
    Matcher matcher_;
    Rewrite rewrite_;
    Factor query_;
    Factor keys_;
    NodeId values_;
    Shape frame_;               ///< Of the scores, with their leading axes grouped as the fused op has them.
    std::int64_t headAxis_ = 1; ///< In `keys_` and `values_`.
    bool causal_ = false;
    bool grouped_ = false;
    bool holdsSizes_ = false;
};

std::optional<Match> matchAround(const Context& context, NodeId softmax) {
    const std::optional<WrittenAttention> read = writtenAttentionAt(context, softmax);
    if (!read) {
        return std::nullopt;
    }
    Match match = Fuser(context, *read).fuse(true);
    // A mask that the layer is given may be another in another call.
    if (!match.refusal && isCausal(context, *read) && !makesItsOwnMask(context.graph, *read)) {
        match.forSource = std::make_shared<const Rewrite>(Fuser(context, *read).fuse(false).rewrite);
    }
    return match;
}

std::vector<Match> find(const Context& context, std::span<const NodeId> /*ops*/) {
    std::vector<Match> matches;
    for (Match& match : atEachOp(matchAround)(context, context.graph.ops())) {
        // Two softmaxes that are mixed before one product are one blocked candidate.
        if (Match* earlier = matches.empty() ? nullptr : &matches.back();
            earlier != nullptr && earlier->refusal && match.refusal &&
            earlier->ops.back() == match.ops.back()) {
            match.ops.insert(match.ops.end(), earlier->ops.begin(), earlier->ops.end());
            earlier->ops = Matcher(context, match.ops).ops();
        } else {
            matches.push_back(std::move(match));
        }
    }
    return matches;
}

} // namespace

Rule rule() {
    return {.name = "attention",
            .summary = "Replaces attention written out with scaled_dot_product_attention",
            .find = find,
            .after = {"rms-norm"},
            .isOneFunction = true};
}

} // namespace fusescope::rules::attention
