#include "graph/fusion/match/pattern.h"

#include "graph/analysis/cost.h"

#include <algorithm>

namespace fusescope {
namespace {

/// Tries alternatives depth first. `rest` matches what remains, so that a late mismatch can undo an
/// early choice of operand order. It runs at nearly every op and mostly fails, so it allocates nothing.
class PatternSearch {
public:
    /// Refers to a function that outlives it.
    class Rest {
    public:
        template <class Function>
        Rest(const Function& function) // NOLINT(*-explicit-*): it stands for the function.
            : function_(&function),
              call_([](const void* own) { return (*static_cast<const Function*>(own))(); }) {}
        bool operator()() const { return call_(function_); }

    private:
        const void* function_;
        bool (*call_)(const void*);
    };

    /// One thing that the search took on its way. To undo a choice, it drops the notes made since.
    struct Note {
        enum class Kind : std::uint8_t { Op, Tensor, Number };

        Kind kind = Kind::Op;
        NodeId node; ///< For a number, the op that it was given to.
        std::string_view name;
        double number = 0;
    };

    PatternSearch(const Graph& graph, std::vector<Note>& notes) : graph_(graph), notes_(notes) {
        notes.clear();
    }

    bool atOp(const Pattern& pattern, NodeId op, Rest rest) {
        if (pattern.kind == Pattern::Kind::Either) {
            return std::ranges::any_of(pattern.parts,
                                       [&](const Pattern& each) { return atOp(each, op, rest); });
        }
        if (pattern.kind != Pattern::Kind::Op || !graph_.is(op, pattern.op) ||
            graph_.op(op).arguments.size() < pattern.parts.size()) {
            return false;
        }
        const std::size_t before = notes_.size();
        const auto after = [&] { return isPlainArithmetic(graph_, op) && rest(); };
        for (const bool swapped : {false, true}) {
            notes_.push_back({Note::Kind::Op, op});
            if (operands(pattern, op, 0, swapped, after)) {
                return true;
            }
            notes_.resize(before);
            if (!graph_.meaning(op).has(Trait::Commutes)) {
                break;
            }
        }
        return false;
    }

    [[nodiscard]] Found found() const {
        Found found;
        for (const Note& note : notes_) {
            if (note.kind == Note::Kind::Op) {
                found.ops.push_back(note.node);
            } else if (note.kind == Note::Kind::Tensor) {
                found.tensors[note.name] = note.node;
            } else {
                found.numbers[note.name] = note.number;
                found.withNumbers.push_back(note.node);
            }
        }
        return found;
    }

private:
    /// Null if nothing has that name yet.
    [[nodiscard]] const Note* latest(Note::Kind kind, std::string_view name) const {
        const auto note = std::ranges::find_if(notes_.rbegin(), notes_.rend(), [&](const Note& each) {
            return each.kind == kind && each.name == name;
        });
        return note == notes_.rend() ? nullptr : &*note;
    }

    bool operands(const Pattern& pattern, NodeId op, std::size_t next, bool swapped, Rest rest) {
        if (next == pattern.parts.size()) {
            return rest();
        }
        const Pattern& part = pattern.parts[next];
        const Value& value = graph_.op(op).arguments[swapped ? 1 - next : next];
        const auto after = [&] { return operands(pattern, op, next + 1, swapped, rest); };
        if (part.kind == Pattern::Kind::List) {
            const auto* items = value.as<Value::List>();
            return items != nullptr && items->size() == part.parts.size() &&
                   atItems(part.parts, *items, after);
        }
        if (part.kind != Pattern::Kind::Number) {
            return value.tensor() && atTensor(part, value.tensor(), after);
        }
        const std::optional<double> given = numberIn(graph_, value);
        if (!given) {
            return false;
        }
        const double number = pattern.op == OpKind::Div ? 1 / *given : *given;
        const Note* known = latest(Note::Kind::Number, part.name);
        if ((known != nullptr ? known->number : number) != number) { // So a NaN fits nothing.
            return false;
        }
        notes_.push_back({Note::Kind::Number, op, part.name, number});
        return after();
    }

    bool atItems(std::span<const Pattern> patterns, std::span<const Value> items, Rest rest) {
        return patterns.empty()
                   ? rest()
                   : items.front().tensor() && atTensor(patterns.front(), items.front().tensor(), [&] {
                         return atItems(patterns.subspan(1), items.subspan(1), rest);
                     });
    }

    bool atTensor(const Pattern& pattern, NodeId tensor, Rest rest) {
        if (pattern.kind == Pattern::Kind::Either) {
            return std::ranges::any_of(pattern.parts,
                                       [&](const Pattern& each) { return atTensor(each, tensor, rest); });
        }
        const std::size_t before = notes_.size();
        const bool fits = pattern.kind == Pattern::Kind::Tensor ? capture(pattern.name, tensor) && rest()
                                                                : atProducer(pattern, tensor, rest);
        if (!fits) {
            notes_.resize(before);
        }
        return fits;
    }

    bool capture(std::string_view name, NodeId tensor) {
        const Note* note = latest(Note::Kind::Tensor, name);
        const NodeId known = note != nullptr ? note->node : tensor;
        notes_.push_back({Note::Kind::Tensor, std::max(known, tensor), name});
        return known == tensor || behind(graph_, known) == behind(graph_, tensor);
    }

    bool atProducer(const Pattern& pattern, NodeId tensor, Rest rest) {
        NodeId op = graph_.tensor(tensor).producer;
        for (; op && isNoOp(graph_, op); op = graph_.tensor(tensor).producer) {
            notes_.push_back({Note::Kind::Op, op});
            tensor = graph_.firstOperand(op);
        }
        return op && graph_.op(op).firstResult == tensor && atOp(pattern, op, rest);
    }

    const Graph& graph_;
    std::vector<Note>& notes_;
};

bool keepsRows(const Graph& graph, NodeId op) {
    if (!isFaithfulView(graph, op) || takesSize(graph, op)) {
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
    thread_local std::vector<PatternSearch::Note> notes;
    PatternSearch search(graph, notes);
    return search.atOp(pattern, op, [] { return true; }) ? std::optional(search.found()) : std::nullopt;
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
    if (!op || !isFaithfulView(graph, op) || isNoOp(graph, op) || graph.meaning(op).inPlace) {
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
