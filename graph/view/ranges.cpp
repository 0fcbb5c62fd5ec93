#include "graph/view/ranges.h"

#include "graph/analysis/axes.h"
#include "graph/core/node_text.h"
#include "graph/core/text.h"
#include "graph/view/links.h"
#include "graph/view/op_text.h"

#include <algorithm>
#include <charconv>
#include <fmt/format.h>

namespace fusescope {
namespace {

/// Texts that are equal but for their whole numbers, as one.
class Spread {
public:
    explicit Spread(std::string first) : first_(std::move(first)), bounds_(numbersOf(first_, words_)) {}

    void add(const std::string& text) {
        std::vector<std::string> words;
        const std::vector<Bounds> numbers = numbersOf(text, words);
        isMixed_ = isMixed_ || words != words_;
        for (std::size_t i = 0; !isMixed_ && i < numbers.size(); ++i) {
            bounds_[i] = {std::min(bounds_[i].first, numbers[i].first),
                          std::max(bounds_[i].second, numbers[i].first)};
        }
    }

    [[nodiscard]] std::string text() const {
        std::string text = words_.front();
        for (std::size_t i = 0; i < bounds_.size(); ++i) {
            const auto [least, most] = bounds_[i];
            text +=
                (least == most ? std::to_string(least) : fmt::format("({}–{})", least, most)) + words_[i + 1];
        }
        return isMixed_ ? first_ + " and others" : text;
    }

private:
    using Bounds = std::pair<std::uint64_t, std::uint64_t>;

    /// Digits after a point, or after a letter as in "int64", belong to the words.
    static std::vector<Bounds> numbersOf(const std::string& text, std::vector<std::string>& words) {
        std::vector<Bounds> numbers;
        words.emplace_back();
        const char* end = std::to_address(text.end());
        for (const char* at = text.data(); at < end;) {
            const auto before = static_cast<unsigned char>(at == text.data() ? ' ' : at[-1]);
            std::uint64_t number = 0;
            const auto [next, problem] = std::from_chars(at, end, number);
            if (problem != std::errc() || std::isalnum(before) != 0 || before == '.' ||
                (*at == '0' && next > at + 1)) {
                words.back() += *at++;
            } else {
                numbers.emplace_back(number, number);
                words.emplace_back();
                at = next;
            }
        }
        return numbers;
    }

    std::string first_;
    std::vector<std::string> words_; ///< Before, between and after the numbers.
    std::vector<Bounds> bounds_;
    bool isMixed_ = false;
};

/// An axis that has a name goes by it. The inputs say how long each is.
std::string ownType(const View& view, NodeId tensor, bool withSizes = false) {
    const TensorType& type = view.graph->type(tensor);
    std::string shape = view.options.axes ? view.options.axes->briefText(*view.graph, tensor, withSizes)
                                          : shapeText(type.shape);
    // Alone, a number would read as a value. Beside the name of a parameter it does not.
    if (type.shape.size() == 1 &&
        (!isConstantLeaf(*view.graph, tensor) || view.graph->tensor(tensor).origin == Origin::Literal)) {
        shape = "[" + shape + "]";
    }
    const bool isStrided = type.layout == "strided";
    return (type.dtype == "float32" && isStrided ? "" : type.dtype + " ") + shape +
           (isStrided ? "" : " " + type.layout);
}

bool hasSameNumbers(const Op& a, const Op& b) {
    return std::ranges::equal(a.arguments, b.arguments,
                              [](const Value& x, const Value& y) { return x.number() == y.number(); });
}

} // namespace

void addRanges(View& view, const Twins& twins) {
    const Graph& graph = *view.graph;
    std::unordered_map<NodeId, Spread> spreads;
    std::set<std::pair<NodeId, TypeId>> seen;
    const auto spreadOf = [&](NodeId id, const auto& text) -> Spread& {
        const auto known = spreads.find(id);
        return known != spreads.end() ? known->second : spreads.try_emplace(id, text(id)).first->second;
    };
    const auto type = [&](NodeId tensor) { return ownType(view, tensor); };
    const auto settings = [&](NodeId op) { return describeOp(graph, op).settings; };
    for (std::size_t position = 0; position < twins.ops.size(); ++position) {
        const NodeId twin = twins.ops[position];
        const BoxId box = view.opBoxes[position];
        if (!twin || !box || twins.echoes[position].ofNumbers) {
            continue;
        }
        const NodeId op = graph.ops()[position];
        bool differs = false;
        for (std::size_t slot = 0; slot < graph.op(op).resultCount; ++slot) {
            const NodeId own = NodeId(graph.op(op).firstResult.index() + slot);
            const NodeId drawn = NodeId(graph.op(twin).firstResult.index() + slot);
            if (graph.type(own).shape != graph.type(drawn).shape &&
                seen.emplace(drawn, graph.tensor(own).type).second) {
                spreadOf(drawn, type).add(type(own));
                differs = true;
            }
        }
        if (view[box].kind == BoxKind::Op && (differs || !hasSameNumbers(graph.op(op), graph.op(twin)))) {
            spreadOf(twin, settings).add(settings(op));
        }
    }
    for (const auto& [node, spread] : spreads) {
        view.ranges[node] = spread.text();
    }
}

std::string typeLabel(const View& view, NodeId tensor, bool withSizes) {
    const auto range = view.ranges.find(tensor);
    return range != view.ranges.end() ? range->second : ownType(view, tensor, withSizes);
}

} // namespace fusescope
