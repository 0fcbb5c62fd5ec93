#include "graph/analysis/repeats.h"

#include "graph/analysis/aliases.h"
#include "graph/analysis/constants.h"

#include <algorithm>
#include <array>
#include <bit>
#include <unordered_map>
#include <utility>

namespace fusescope {
namespace {

constexpr std::size_t longestPeriod = 400;
constexpr int periodsTried = 24;
constexpr std::uint64_t argumentEnds = 0xFF; ///< No kind of value has this number.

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

/// By node, whether its sizes may differ between copies.
using FreeSizes = std::vector<bool>;

/// A size that the data decides lasts until its tensor is put into another of a fixed size.
FreeSizes decidedSizes(const Graph& graph) {
    FreeSizes decided(graph.size());
    for (const NodeId op : graph.ops()) {
        const OpMeaning& meaning = graph.meaning(op);
        bool varies = false;
        for (const Edge& edge : graph.edgesInto(op)) {
            varies = varies || (edge.kind == EdgeKind::Escape ? meaning.category == Category::Reshaping
                                                              : decided[edge.from.index()]);
        }
        const NodeId first = graph.firstOperand(op);
        const bool picks = meaning.kind == OpKind::Index || meaning.kind == OpKind::IndexSelect ||
                           meaning.kind == OpKind::Gather || meaning.kind == OpKind::Embedding;
        varies = meaning.category == Category::Lookup && !picks && first ? decided[first.index()] : varies;
        if (varies || shapeDecider(graph, op)) {
            decided[op.index()] = true;
            std::ranges::for_each(graph.results(op), [&](NodeId result) { decided[result.index()] = true; });
        }
    }
    return decided;
}

FreeSizes freeSizes(const Graph& graph, Sizes sizes) {
    FreeSizes free = sizes == Sizes::Undecided ? decidedSizes(graph) : FreeSizes(graph.size());
    for (std::size_t index = 0; sizes == Sizes::None && index < graph.size(); ++index) {
        const Origin origin =
            graph.isTensor(NodeId(index)) ? graph.tensor(NodeId(index)).origin : Origin::Result;
        free[index] = origin == Origin::Result || origin == Origin::Input || origin == Origin::Alias;
    }
    return free;
}

/// Tells which tensors count as alike.
struct Sizing {
    /// Strides are left out, since they differ where a first block gets a transposed input. Only a copy that
    /// they cause is drawn.
    Sizing(const Graph& graph, Sizes sizes) : free(freeSizes(graph, sizes)) {
        Interner key;
        for (std::size_t index = 0; index < graph.typeCount(); ++index) {
            const TensorType& type = graph.type(TypeId(index));
            for (const bool isFree : {false, true}) {
                key.add(type.dtype);
                key.add(type.device);
                for (const std::int64_t size : type.shape) {
                    key.add(isFree ? 0 : static_cast<std::uint64_t>(size));
                }
                types.push_back(key.finish());
            }
        }
    }

    [[nodiscard]] std::uint64_t of(const Graph& graph, NodeId tensor) const {
        const std::uint64_t type =
            types[(2 * graph.tensor(tensor).type.index()) + (free[tensor.index()] ? 1 : 0)];
        return (type << 8U) | static_cast<std::uint64_t>(graph.kind(tensor));
    }

    FreeSizes free;
    std::vector<std::uint32_t> types; ///< By type, its number with its sizes and then without.
};

void addLeaf(Interner& key, const Graph& graph, const Value& leaf, const Sizing& sizing) {
    key.add(leaf.data.index());
    if (leaf.tensor()) {
        key.add(sizing.of(graph, leaf.tensor()));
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

/// Whether the op's whole numbers, other than axes, are sizes or places in a tensor.
bool countsEntries(const Graph& graph, NodeId op) {
    const Category category = graph.meaning(op).category;
    const NodeId result = graph.op(op).firstResult;
    return category == Category::Reshaping || category == Category::Creation ||
           (category == Category::Elementwise && result && !isFloating(graph.type(result)));
}

void addOp(Interner& key, const Graph& graph, NodeId id, const Sizing& sizing) {
    const Op& op = graph.op(id);
    key.add(op.schema.index());
    key.add(static_cast<std::uint64_t>(op.outcome));
    key.add(!sizing.free[id.index()] && copiesToReshape(graph, id) ? 1 : 0);
    key.add(op.fusion ? op.fusion->parts.size() : 0);
    if (op.fusion) {
        key.add(op.fusion->digest);
        std::ranges::for_each(op.fusion->parts,
                              [&](const Fusion::Part& part) { key.add(part.schema.index()); });
    }
    // `x[t]` is the same step of a loop for every t.
    const bool picksStep = graph.is(id, OpKind::Select);
    const bool hasFreeNumbers = sizing.free[id.index()] && countsEntries(graph, id);
    for (std::size_t i = 0; i < op.arguments.size(); ++i) {
        const bool isFree = (picksStep && i + 1 == op.arguments.size()) ||
                            (hasFreeNumbers && !graph.schema(id).arguments[i].starts_with("dim"));
        op.arguments[i].forEachLeaf([&](const Value& leaf) {
            if (!isFree || leaf.as<std::int64_t>() == nullptr) {
                addLeaf(key, graph, leaf, sizing);
            }
        });
        key.add(argumentEnds);
    }
    for (std::size_t slot = 0; slot < op.resultCount; ++slot) {
        key.add(sizing.of(graph, NodeId(op.firstResult.index() + slot)));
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

std::vector<Repeat> splitByMarks(const Repeat& repeat, std::size_t opsPerCopy,
                                 std::span<const std::uint32_t> marks) {
    constexpr std::size_t mostInTurn = 16;
    if (marks.empty()) {
        return {repeat};
    }
    std::vector<Repeat> pieces;
    for (std::size_t copy = 0; copy < repeat.count;) {
        const std::span rest = marks.subspan(copy * opsPerCopy);
        Repeat best{repeat.first + (copy * repeat.period), repeat.period, 1, repeat.chained};
        std::size_t covered = 1;
        for (std::size_t turn = 1;
             turn <= std::min(mostInTurn, (repeat.count - copy) / 2) && covered < 2 * mostInTurn; ++turn) {
            const std::size_t ops = turn * opsPerCopy;
            const auto alike = std::ranges::mismatch(rest, rest.subspan(ops)).in1 - rest.begin();
            const Repeat piece{best.first, turn * repeat.period, 1 + (static_cast<std::size_t>(alike) / ops),
                               repeat.chained};
            if (worthFolding(piece, ops) && turn * piece.count > covered) {
                best = piece;
                covered = turn * piece.count;
            }
        }
        pieces.push_back(best);
        copy += covered;
    }
    return pieces;
}

Repeats::Repeats(const Graph& graph, std::span<const std::uint8_t> marks) : graph_(graph), marks_(marks) {}

const Repeats::Classes& Repeats::classesFor(Sizes sizes) const {
    Classes& classes = classes_.at(
        static_cast<std::size_t>(sizes == Sizes::Undecided && decidesNoSize_ ? Sizes::All : sizes));
    if (!classes.empty()) {
        return classes;
    }
    const Sizing sizing(graph_, sizes);
    if (sizes == Sizes::Undecided && std::ranges::count(sizing.free, true) == 0) {
        decidesNoSize_ = true;
        return classesFor(Sizes::All);
    }
    classes = Classes(graph_);
    Interner key;
    std::unordered_map<NodeId, std::vector<std::uint32_t>> contents;
    for (const NodeId id : graph_.ids() | std::views::reverse) {
        if (graph_.rangeOf(id).end == 0) {
            continue;
        }
        key.add(static_cast<std::uint64_t>(graph_.kind(id)));
        key.add(marks_.empty() ? 0 : marks_[id.index()]);
        if (graph_.isOp(id)) {
            addOp(key, graph_, id, sizing);
        } else {
            key.add(graph_.module(id).type);
            key.add(graph_.layer(id).method.index());
            key.add(sizes == Sizes::None ? graph_.layer(id).module.index() : 0);
            for (const std::uint32_t inner : contents[id]) {
                key.add(inner);
            }
            contents.erase(id);
        }
        classes[id] = key.finish();
        contents[graph_.parent(id)].push_back(classes[id]);
    }
    return classes;
}

bool Repeats::ranInTurn(std::span<const NodeId> siblings) const {
    return std::ranges::adjacent_find(siblings, [&](NodeId a, NodeId b) {
               return graph_.rangeOf(a).end != graph_.rangeOf(b).begin;
           }) == siblings.end();
}

std::vector<Repeat> Repeats::among(std::span<const NodeId> siblings, Sizes sizes) const {
    if (siblings.size() < 2 || !ranInTurn(siblings)) {
        return {};
    }
    const Classes& classes = classesFor(sizes);
    std::vector<std::size_t> nextAlike(siblings.size());
    std::unordered_map<std::uint32_t, std::size_t> latest;
    for (std::size_t i = siblings.size(); i-- > 0;) {
        nextAlike[i] =
            std::exchange(latest.try_emplace(classes[siblings[i]], siblings.size()).first->second, i);
    }

    std::vector<Repeat> repeats;
    for (std::size_t first = 0; first < siblings.size();) {
        Repeat best{first, 1, 1};
        std::size_t next = nextAlike[first];
        for (int tried = 0; tried < periodsTried && next < siblings.size() && next - first <= longestPeriod &&
                            best.period * best.count <= longestPeriod;
             ++tried, next = nextAlike[next]) {
            const Repeat repeat = measure(siblings, classes, first, next - first);
            const std::size_t ops =
                graph_.rangeOf(siblings[next]).begin - graph_.rangeOf(siblings[first]).begin;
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

bool Repeats::areAlike(std::span<const NodeId> a, std::span<const NodeId> b) const {
    const Classes& classes = classesFor(Sizes::None);
    if (!std::ranges::equal(a, b, [&](NodeId x, NodeId y) { return classes[x] == classes[y]; })) {
        return false;
    }
    const OpRange first = a.empty() ? OpRange() : graph_.rangeOf(a);
    const std::size_t second = b.empty() ? 0 : graph_.rangeOf(b).begin;
    for (std::size_t offset = 0; first.begin + offset < first.end; ++offset) {
        if (!std::ranges::equal(sourcesOf(first.begin + offset, first.begin),
                                sourcesOf(second + offset, second), [&](const auto& x, const auto& y) {
                                    return x.first && y.first ? *x.first + second == *y.first + first.begin &&
                                                                    x.second == y.second
                                                              : !x.first && !y.first;
                                })) {
            return false;
        }
    }
    return true;
}

std::vector<std::pair<std::optional<std::size_t>, std::uint32_t>>
Repeats::sourcesOf(std::size_t position, std::size_t start) const {
    std::vector<std::pair<std::optional<std::size_t>, std::uint32_t>> sources;
    graph_.op(graph_.ops()[position]).forEachOperand([&](NodeId operand) {
        const Tensor& tensor = graph_.tensor(operand);
        const bool inRun = tensor.producer && graph_.rangeOf(tensor.producer).begin >= start;
        sources.emplace_back(inRun ? std::optional(graph_.rangeOf(tensor.producer).begin) : std::nullopt,
                             tensor.slot);
    });
    return sources;
}

Repeat Repeats::measure(std::span<const NodeId> siblings, const Classes& classes, std::size_t first,
                        std::size_t period) const {
    const std::size_t start = graph_.rangeOf(siblings[first]).begin;
    const std::size_t length = graph_.rangeOf(siblings[first + period]).begin - start;
    const auto copyAt = [&](std::size_t copy) { return siblings.subspan(first + (copy * period), period); };
    const auto alike = [&](NodeId a, NodeId b) { return classes[a] == classes[b]; };
    Repeat repeat{first, period, 1};
    bool chained = false;
    const auto follows = [&](std::size_t copy) {
        return first + ((copy + 1) * period) <= siblings.size() &&
               std::ranges::equal(copyAt(0), copyAt(copy), alike) &&
               wiredAlike(start, length, copy, chained) && fedAlike(start, length, copy);
    };
    const auto taps = [&](std::size_t copy, bool isFollowed) {
        const std::size_t end = start + ((copy + 1) * length);
        return tapsOf({end - length, end}, end + (isFollowed ? length : 0));
    };
    if (!follows(1)) {
        return repeat;
    }
    // A wire from the fold stands for one from every copy, or from the last of a chain. So a copy that is
    // read from elsewhere, when those before it are not, is the last.
    repeat.chained = chained;
    const auto usual = taps(0, true);
    for (bool goesOn = true; goesOn;) {
        goesOn = follows(repeat.count + 1);
        const auto own = taps(repeat.count, goesOn);
        if (repeat.chained ? !std::ranges::includes(own, usual) : own != usual) {
            break;
        }
        goesOn = goesOn && own == usual;
        ++repeat.count;
    }
    return repeat;
}

std::size_t Repeats::placeOf(NodeId op) const {
    std::size_t hash = graph_.op(op).schema.index() + 1;
    for (const char c : graph_.parent(op) ? std::string_view(graph_.name(graph_.parent(op))) : "") {
        hash = c >= '0' && c <= '9' ? hash : (hash * 131) + static_cast<unsigned char>(c);
    }
    return hash;
}

std::vector<std::array<std::size_t, 3>> Repeats::tapsOf(OpRange copy, std::size_t beyond) const {
    std::vector<std::array<std::size_t, 3>> taps;
    for (std::size_t position = copy.begin; position < copy.end; ++position) {
        for (const Edge& made : graph_.edgesFrom(graph_.ops()[position])) {
            if (made.kind != EdgeKind::Data) {
                continue;
            }
            const std::size_t slot = graph_.tensor(made.to).slot;
            if (graph_.isOutput(made.to)) {
                taps.push_back({position - copy.begin, slot, 0});
            }
            for (const Edge& read : graph_.edgesFrom(made.to)) {
                if (read.kind == EdgeKind::Data && graph_.isOp(read.to) &&
                    graph_.rangeOf(read.to).begin >= beyond) {
                    taps.push_back({position - copy.begin, slot, placeOf(read.to)});
                }
            }
        }
    }
    std::ranges::sort(taps);
    taps.erase(std::ranges::unique(taps).begin(), taps.end());
    return taps;
}

bool Repeats::fedAlike(std::size_t start, std::size_t length, std::size_t copy) const {
    const auto originOf = [&](NodeId tensor) {
        const NodeId producer = graph_.tensor(tensor).producer;
        return producer ? placeOf(producer)
                        : static_cast<std::size_t>(graph_.tensor(tensor).origin == Origin::Input);
    };
    std::array<std::vector<NodeId>, 3> operands; // Of this copy, and of the two before it.
    for (std::size_t position = start + (copy * length); position < start + ((copy + 1) * length);
         ++position) {
        for (std::size_t back = 0; back <= std::min<std::size_t>(copy, 2); ++back) {
            operands.at(back).clear();
            graph_.op(graph_.ops()[position - (back * length)]).forEachOperand([&](NodeId operand) {
                operands.at(back).push_back(operand);
            });
        }
        for (std::size_t i = 0; i < operands[0].size(); ++i) {
            const NodeId now = operands[0][i];
            const NodeId before = operands[1][i];
            const NodeId producer = graph_.tensor(now).producer;
            if ((producer && graph_.rangeOf(producer).begin >= start) ||
                (originOf(now) == 0 && originOf(before) == 0)) {
                continue;
            }
            const bool keepsPattern =
                copy < 2 || (now == before ? before == operands[2][i]
                                           : before != operands[2][i] && now != operands[2][i]);
            if (originOf(now) != originOf(before) || !keepsPattern) {
                return false;
            }
        }
    }
    return true;
}

/// Compares the operands of copy number `copy` with those of the copy before. Each comes from the
/// same place in its own copy, from the same place in the previous copy, or from outside the run.
bool Repeats::wiredAlike(std::size_t start, std::size_t length, std::size_t copy, bool& chained) const {
    const std::size_t begin = start + (copy * length);
    bool carries = false;
    std::map<std::pair<std::size_t, std::uint32_t>, NodeId> standIns; // What the first copy has for each.
    for (std::size_t position = begin; position < begin + length; ++position) {
        const auto before = sourcesOf(position - length, start);
        const auto now = sourcesOf(position, start);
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
            if (isFirstHandover) {
                NodeId outer;
                std::size_t place = 0;
                graph_.op(graph_.ops()[position - length]).forEachOperand([&](NodeId operand) {
                    outer = place++ == i ? operand : outer;
                });
                if (standIns.try_emplace({*source, slot}, outer).first->second != outer) {
                    return false;
                }
            }
            carries = carries || *source < begin;
        }
    }
    chained = chained || carries;
    return true;
}

} // namespace fusescope
