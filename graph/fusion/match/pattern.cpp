#include "graph/fusion/match/pattern.h"

#include "graph/analysis/cost.h"

#include <algorithm>
#include <functional>

namespace fusescope {
namespace {

/// Tries alternatives depth first. `rest` matches what remains, so that a late mismatch can undo an
/// early choice of operand order.
class PatternSearch {
public:
    using Rest = std::function<bool()>;

    explicit PatternSearch(const Graph& graph) : graph_(graph) {}

    bool atOp(const Pattern& pattern, NodeId op, const Rest& rest) {
        if (pattern.kind == Pattern::Kind::Either) {
            return std::ranges::any_of(pattern.parts,
                                       [&](const Pattern& each) { return atOp(each, op, rest); });
        }
        const std::vector<Value>& arguments = graph_.op(op).arguments;
        if (pattern.kind != Pattern::Kind::Op || !graph_.is(op, pattern.op) ||
            arguments.size() < pattern.parts.size() || !isPlainArithmetic(graph_, op)) {
            return false;
        }
        const Found before = found;
        for (const bool swapped : {false, true}) {
            found.ops.push_back(op);
            if (operands(pattern, op, 0, swapped, rest)) {
                return true;
            }
            found = before;
            if (!graph_.meaning(op).has(Trait::Commutes)) {
                break;
            }
        }
        return false;
    }

    Found found;

private:
    bool operands(const Pattern& pattern, NodeId op, std::size_t next, bool swapped, const Rest& rest) {
        if (next == pattern.parts.size()) {
            return rest();
        }
        const std::size_t position = swapped ? 1 - next : next;
        const Value& value = graph_.op(op).arguments[position];
        const Rest after = [&] { return operands(pattern, op, next + 1, swapped, rest); };
        if (pattern.parts[next].kind == Pattern::Kind::List) {
            const auto* items = value.as<Value::List>();
            return items != nullptr && items->size() == pattern.parts[next].parts.size() &&
                   atItems(pattern.parts[next].parts, *items, after);
        }
        if (pattern.parts[next].kind != Pattern::Kind::Number) {
            return value.tensor() && atTensor(pattern.parts[next], value.tensor(), after);
        }
        const std::optional<double> given = numberIn(graph_, value);
        if (!given) {
            return false;
        }
        const double number = pattern.op == OpKind::Div ? 1 / *given : *given;
        found.withNumbers.push_back(op);
        return found.numbers.try_emplace(pattern.parts[next].name, number).first->second == number && after();
    }

    bool atItems(std::span<const Pattern> patterns, std::span<const Value> items, const Rest& rest) {
        return patterns.empty()
                   ? rest()
                   : items.front().tensor() && atTensor(patterns.front(), items.front().tensor(), [&] {
                         return atItems(patterns.subspan(1), items.subspan(1), rest);
                     });
    }

    bool atTensor(const Pattern& pattern, NodeId tensor, const Rest& rest) {
        if (pattern.kind == Pattern::Kind::Either) {
            return std::ranges::any_of(pattern.parts,
                                       [&](const Pattern& each) { return atTensor(each, tensor, rest); });
        }
        std::vector<NodeId> noOps;
        const NodeId source = behind(graph_, tensor, Through::NoOps, &noOps);
        const NodeId producer = graph_.tensor(source).producer;
        if (pattern.kind != Pattern::Kind::Tensor &&
            (!producer || graph_.op(producer).firstResult != source)) {
            return false;
        }
        const Found before = found;
        bool fits = false;
        if (pattern.kind == Pattern::Kind::Tensor) {
            NodeId& known = found.tensors.try_emplace(pattern.name, tensor).first->second;
            fits = behind(graph_, known) == source;
            known = std::max(known, tensor);
            fits = fits && rest();
        } else {
            found.ops.insert(found.ops.end(), noOps.begin(), noOps.end());
            fits = atOp(pattern, producer, rest);
        }
        if (!fits) {
            found = before;
        }
        return fits;
    }

    const Graph& graph_;
};

bool keepsRows(const Graph& graph, NodeId op) {
    if (graph.op(op).resultCount != 1 || !isView(graph, op) || graph.meaning(op).quirk == Quirk::Restride ||
        takesSize(graph, op)) {
        return false;
    }
    const TensorType& before = graph.type(graph.firstOperand(op));
    const TensorType& after = graph.type(graph.op(op).firstResult);
    return !before.shape.empty() && !after.shape.empty() && before.shape.back() == after.shape.back() &&
           before.dtype == after.dtype && elementCount(before.shape) == elementCount(after.shape) &&
           !before.strides.empty() && !after.strides.empty() && isContiguous(before) && isContiguous(after);
}

} // namespace

NodeId Found::tensor(std::string_view name) const {
    return tensors.contains(name) ? tensors.at(name) : NodeId();
}

double Found::number(std::string_view name, double otherwise) const {
    return numbers.contains(name) ? numbers.at(name) : otherwise;
}

std::optional<Found> find(const Graph& graph, const Pattern& pattern, NodeId op) {
    PatternSearch search(graph);
    return search.atOp(pattern, op, [] { return true; }) ? std::optional(std::move(search.found))
                                                         : std::nullopt;
}

NodeId behind(const Graph& graph, NodeId tensor, Through through, std::vector<NodeId>* views) {
    for (NodeId op = graph.tensor(tensor).producer;
         op && (isNoOp(graph, op) || (through == Through::Rows && keepsRows(graph, op)));
         op = graph.tensor(tensor).producer) {
        if (views != nullptr) {
            views->push_back(op);
        }
        tensor = graph.firstOperand(op);
    }
    return tensor;
}

std::optional<double> numberIn(const Graph& graph, const Value& value) {
    const NodeId tensor = value.tensor();
    if (tensor && graph.tensor(tensor).values() && graph.type(tensor).shape.empty()) {
        return graph.tensor(tensor).values()->front();
    }
    return value.number();
}

bool transposesMatrices(const Graph& graph, NodeId op) {
    if (!op || graph.op(op).resultCount != 1 || !isView(graph, op) || isNoOp(graph, op) ||
        graph.meaning(op).inPlace || graph.meaning(op).quirk == Quirk::Restride) {
        return false;
    }
    TensorType turned = graph.type(graph.firstOperand(op));
    const TensorType& result = graph.type(graph.op(op).firstResult);
    if (turned.shape.size() < 2 || turned.strides.size() < 2) {
        return false;
    }
    std::swap(turned.shape.rbegin()[0], turned.shape.rbegin()[1]);
    std::swap(turned.strides.rbegin()[0], turned.strides.rbegin()[1]);
    return turned.shape == result.shape && turned.strides == result.strides && turned.dtype == result.dtype;
}

bool isPlainArithmetic(const Graph& graph, NodeId op) {
    return graph.argument(op, "alpha").number().value_or(1) == 1 &&
           graph.argument(op, "rounding_mode").isNone() && graph.argument(op, "out").isNone();
}

namespace patterns {

Pattern tensor(std::string_view name) {
    return {Pattern::Kind::Tensor, name};
}

Pattern number(std::string_view name) {
    return {Pattern::Kind::Number, name};
}

Pattern op(OpKind kind, std::vector<Pattern> operands) {
    return {Pattern::Kind::Op, {}, std::move(operands), kind};
}

Pattern either(std::vector<Pattern> alternatives) {
    return {Pattern::Kind::Either, {}, std::move(alternatives)};
}

Pattern list(std::vector<Pattern> items) {
    return {Pattern::Kind::List, {}, std::move(items)};
}

Pattern operator+(Pattern a, Pattern b) {
    return op(OpKind::Add, {std::move(a), std::move(b)});
}

Pattern operator-(Pattern a, Pattern b) {
    return op(OpKind::Sub, {std::move(a), std::move(b)});
}

Pattern operator*(Pattern a, Pattern b) {
    return op(OpKind::Mul, {std::move(a), std::move(b)});
}

Pattern operator/(Pattern a, Pattern b) {
    return op(OpKind::Div, {std::move(a), std::move(b)});
}

Pattern scaled(const Pattern& a, std::string_view factor) {
    return either({a * number(factor), a / number(factor)});
}

} // namespace patterns
} // namespace fusescope
