#include "graph/analysis/repeats.h"

#include <algorithm>
#include <array>
#include <bit>
#include <unordered_map>
#include <utility>

namespace fusescope {
namespace {

constexpr std::size_t longestPeriod = 400;
constexpr int periodsTried = 24;

/// Gives equal byte strings equal numbers.
class Interner {
public:
    void add(std::uint64_t number) {
        const auto bytes = std::bit_cast<std::array<char, 8>>(number);
        key_.append(bytes.data(), bytes.size());
    }
    void add(std::string_view text) {
        add(text.size());
        key_ += text;
    }
    std::uint32_t finish() {
        const std::uint32_t number = numbers_.try_emplace(key_, numbers_.size()).first->second;
        key_.clear();
        return number;
    }

private:
    std::string key_;
    std::unordered_map<std::string, std::uint32_t> numbers_;
};

/// Strides are left out: they are not drawn, and differ where a first block gets a transposed input.
void addTensor(Interner& key, const Graph& graph, NodeId tensor) {
    const TensorType& type = graph.type(tensor);
    key.add(type.dtype);
    key.add(type.device);
    key.add(type.shape.size());
    for (const std::int64_t size : type.shape) {
        key.add(static_cast<std::uint64_t>(size));
    }
    key.add(static_cast<std::uint64_t>(graph.kind(tensor)));
}

void addLeaf(Interner& key, const Graph& graph, const Value& leaf) {
    key.add(leaf.data.index());
    if (leaf.tensor()) {
        addTensor(key, graph, leaf.tensor());
    } else if (const auto* integer = leaf.as<std::int64_t>()) {
        key.add(static_cast<std::uint64_t>(*integer));
    } else if (const auto* real = leaf.as<double>()) {
        key.add(std::bit_cast<std::uint64_t>(*real));
    } else if (const auto* number = leaf.as<std::complex<double>>()) {
        key.add(std::bit_cast<std::uint64_t>(number->real()));
        key.add(std::bit_cast<std::uint64_t>(number->imag()));
    } else if (const auto* text = leaf.as<std::string>()) {
        key.add(*text);
    } else if (const auto* symbol = leaf.as<Symbol>()) {
        key.add(symbol->name);
    } else {
        key.add(leaf.isTrue() ? 1 : 0);
    }
}

void addOp(Interner& key, const Graph& graph, NodeId id) {
    const Op& op = graph.op(id);
    key.add(op.schema.index());
    key.add(static_cast<std::uint64_t>(op.outcome));
    key.add(op.fusion ? op.fusion->parts.size() : 0);
    // `x[t]` is the same step of a loop for every t.
    const bool picksStep = graph.is(id, OpKind::Select);
    for (const Value& argument : op.arguments) {
        if (!picksStep || &argument != &op.arguments.back()) {
            argument.forEachLeaf([&](const Value& leaf) { addLeaf(key, graph, leaf); });
        }
        key.add(",");
    }
    for (const NodeId result : graph.results(id)) {
        addTensor(key, graph, result);
    }
}

/// Two layers with several ops are worth folding; flat ops need three copies, and neighbours that
/// do not feed each other four, so that query, key and value stay three boxes.
bool worthFolding(const Repeat& repeat, std::size_t opsPerCopy) {
    if (!repeat.chained) {
        return repeat.count >= 4;
    }
    return repeat.count >= (repeat.period == 1 && opsPerCopy > 1 ? 2U : 3U);
}

} // namespace

Repeats::Repeats(const Graph& graph, std::span<const NodeId> marked)
    : graph_(graph), ranges_(graph.size()), classes_(graph.size()) {
    for (std::size_t position = 0; position < graph.ops().size(); ++position) {
        for (NodeId id = graph.ops()[position]; id; id = graph.parent(id)) {
            OpRange& range = ranges_[id.index()];
            range = {range.end == 0 ? position : range.begin, position + 1};
        }
    }
    classify(marked);
}

void Repeats::classify(std::span<const NodeId> marked) {
    Interner key;
    std::unordered_map<NodeId, std::vector<std::uint32_t>> contents;
    for (const NodeId id : graph_.ids() | std::views::reverse) {
        if (rangeOf(id).end == 0) {
            continue;
        }
        key.add(static_cast<std::uint64_t>(graph_.kind(id)));
        if (graph_.isOp(id)) {
            addOp(key, graph_, id);
            key.add(std::ranges::binary_search(marked, id) ? 1 : 0);
        } else {
            key.add(graph_.module(id).type);
            for (const std::uint32_t inner : contents[id]) {
                key.add(inner);
            }
            contents.erase(id);
        }
        classes_[id.index()] = key.finish();
        contents[graph_.parent(id)].push_back(classes_[id.index()]);
    }
}

std::vector<Repeat> Repeats::among(const std::vector<NodeId>& siblings) const {
    std::vector<std::size_t> nextAlike(siblings.size());
    std::unordered_map<std::uint32_t, std::size_t> latest;
    for (std::size_t i = siblings.size(); i-- > 0;) {
        if (i > 0 && rangeOf(siblings[i - 1]).end != rangeOf(siblings[i]).begin) {
            return {}; // Threads ran these at once.
        }
        nextAlike[i] = std::exchange(
            latest.try_emplace(classes_[siblings[i].index()], siblings.size()).first->second, i);
    }

    std::vector<Repeat> repeats;
    for (std::size_t first = 0; first < siblings.size();) {
        Repeat best{first, 1, 1};
        std::size_t next = nextAlike[first];
        for (int tried = 0; tried < periodsTried && next < siblings.size() && next - first <= longestPeriod &&
                            best.period * best.count <= longestPeriod;
             ++tried, next = nextAlike[next]) {
            const Repeat repeat = measure(siblings, first, next - first);
            const std::size_t ops = rangeOf(siblings[next]).begin - rangeOf(siblings[first]).begin;
            if (worthFolding(repeat, ops) && repeat.period * repeat.count > best.period * best.count) {
                best = repeat;
            }
        }
        if (best.count > 1) {
            repeats.push_back(best);
        }
        first += best.period * best.count;
    }
    return repeats;
}

Repeat Repeats::measure(const std::vector<NodeId>& siblings, std::size_t first, std::size_t period) const {
    const std::size_t start = rangeOf(siblings[first]).begin;
    const std::size_t length = rangeOf(siblings[first + period]).begin - start;
    const auto copyAt = [&](std::size_t copy) {
        return std::span(siblings).subspan(first + (copy * period), period);
    };
    const auto alike = [&](NodeId a, NodeId b) { return classes_[a.index()] == classes_[b.index()]; };
    Repeat repeat{first, period, 1};
    while (first + ((repeat.count + 1) * period) <= siblings.size() &&
           std::ranges::equal(copyAt(0), copyAt(repeat.count), alike) &&
           wiredAlike(start, length, repeat.count, repeat.chained)) {
        ++repeat.count;
    }
    return repeat;
}

/// Compares the operands of copy number `copy` with those of the copy before. Each comes from the
/// same place in its own copy, from the same place in the previous copy, or from outside the run.
bool Repeats::wiredAlike(std::size_t start, std::size_t length, std::size_t copy, bool& chained) const {
    const std::size_t begin = start + (copy * length);
    const auto operandsOf = [&](std::size_t position) {
        std::vector<std::pair<std::optional<std::size_t>, std::uint32_t>> sources;
        graph_.op(graph_.ops()[position]).forEachOperand([&](NodeId operand) {
            const Tensor& tensor = graph_.tensor(operand);
            const bool inRun = tensor.producer && rangeOf(tensor.producer).begin >= start;
            sources.emplace_back(inRun ? std::optional(rangeOf(tensor.producer).begin) : std::nullopt,
                                 tensor.slot);
        });
        return sources;
    };
    bool carries = false;
    for (std::size_t position = begin; position < begin + length; ++position) {
        const auto before = operandsOf(position - length);
        const auto now = operandsOf(position);
        for (std::size_t i = 0; i < now.size(); ++i) {
            const auto& [source, slot] = now[i];
            const auto& [earlierSource, earlierSlot] = before[i];
            if (!source && !earlierSource) {
                continue;
            }
            if (!source || *source + length < begin) {
                return false;
            }
            // The first copy takes from outside what the others take from the copy before.
            const bool isFirstHandover = copy == 1 && *source < begin && !earlierSource;
            if (!isFirstHandover && (earlierSource != *source - length || earlierSlot != slot)) {
                return false;
            }
            carries = carries || *source < begin;
        }
    }
    chained = chained || carries;
    return true;
}

} // namespace fusescope
