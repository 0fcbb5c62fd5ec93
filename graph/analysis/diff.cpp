#include "graph/analysis/diff.h"

#include "graph/analysis/aliases.h"
#include "graph/analysis/alignment.h"
#include "graph/analysis/input_pairs.h"
#include "graph/core/node_text.h"
#include "graph/core/text.h"

#include <algorithm>
#include <array>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <set>
#include <unordered_map>

namespace fusescope {
namespace {

std::uint64_t mixed(std::uint64_t seed, std::uint64_t value) {
    return (seed ^ value ^ (seed >> 29U)) * 0x9E3779B97F4A7C15ULL;
}

std::uint64_t hashOf(std::string_view text) {
    return std::hash<std::string_view>()(text);
}

std::string resultsText(const Graph& graph, NodeId op) {
    std::vector<std::string> types;
    for (const NodeId result : graph.results(op)) {
        types.push_back(typeText(graph.type(result)));
    }
    return types.empty() ? "nothing" : join(types, ", ");
}

bool isModels(const Tensor& tensor) {
    return tensor.owner && !tensor.name().empty() && !tensor.producer;
}

/// The name of each of the model's tensors, with the class of its layer.
std::set<std::pair<std::string_view, std::string_view>> weightsOf(const Graph& graph) {
    std::set<std::pair<std::string_view, std::string_view>> weights;
    for (const NodeId id : graph.ids()) {
        if (graph.isTensor(id) && isModels(graph.tensor(id))) {
            weights.emplace(graph.name(id), graph.modules()[graph.tensor(id).owner.index()].type);
        }
    }
    return weights;
}

/// Whether it is a literal in the model's code, or a conversion of one. None may come from `item()`.
bool isWrittenOut(const Graph& graph, NodeId id) {
    if (!graph.tensor(id).values()) {
        return false;
    }
    for (NodeId op; (op = graph.tensor(id).producer); id = graph.firstOperand(op)) {
        if ((!isCast(graph, op) && !isNoOp(graph, op)) || !graph.firstOperand(op)) {
            return false;
        }
    }
    return graph.tensor(id).origin == Origin::Literal && graph.edgesInto(id).empty();
}

/// A parameter or a buffer. Any other tensor that a model holds may be an earlier input, or a copy.
bool isWeight(const Tensor& tensor) {
    return isModels(tensor) && tensor.origin != Origin::Held;
}

/// One recording as a tree of layers and ops, with hashes that guide the alignment.
struct Tree {
    struct Traits {
        std::uint64_t content = 0;
        std::uint64_t kind = 0;  ///< A layer's class, or what an op means.
        std::uint64_t place = 0; ///< A layer's own name, or an op's source line.
    };

    explicit Tree(const Graph& read) : graph(read), traits(read.size()) {
        std::unordered_map<TypeId, std::uint64_t> types;
        const auto hashOfType = [&](NodeId tensor) {
            std::uint64_t& hash = types[graph.tensor(tensor).type];
            return hash = hash != 0 ? hash : hashOf(typeText(graph.type(tensor)));
        };
        for (const NodeId id : graph.ids() | std::views::reverse) {
            Traits& own = traits[id.index()];
            const NodeId parent = graph.parent(id);
            if (graph.isLayer(id)) {
                own.kind = hashOf(graph.module(id).type);
                own.place = hashOf(relativePath(graph.name(id), parent ? graph.name(parent) : ""));
            } else if (graph.isOp(id)) {
                own.kind = hashOf(graph.meaning(id).name);
                own.place = graph.site(id) != nullptr ? graph.site(id)->line : 0;
                for (const Value& argument : graph.op(id).arguments) {
                    argument.forEachLeaf([&](const Value& leaf) {
                        own.content = mixed(own.content, leaf.tensor() ? hashOfType(leaf.tensor())
                                                                       : hashOf(valueText(graph, leaf)));
                    });
                }
                for (const NodeId result : graph.results(id)) {
                    own.content = mixed(own.content, hashOfType(result));
                }
            } else {
                continue;
            }
            own.content = mixed(own.content, own.kind);
            children[parent].push_back(id);
            if (parent) {
                traits[parent.index()].content = mixed(traits[parent.index()].content, own.content);
            }
        }
        for (auto& [layer, list] : children) {
            std::ranges::reverse(list);
        }
    }

    const Graph& graph;
    std::vector<Traits> traits;
    std::unordered_map<NodeId, std::vector<NodeId>> children;
};

class Differ {
public:
    Differ(Diff& diff, const Graph& first, const Graph& second)
        : diff_(diff), first_(first), second_(second),
          hasSameModules_(std::ranges::equal(
              first.modules(), second.modules(),
              [](const Module& a, const Module& b) { return a.path == b.path && a.type == b.type; })),
          hasSameWeights_(hasSameModules_ || weightsOf(first) == weightsOf(second)), inputs_(first, second) {}

    /// For two passes that run the same ops. Where those differ, other outputs are no news.
    void compareOutputs() {
        const Graph& left = first_.graph;
        const Graph& right = second_.graph;
        const auto pairs = outputPairs(left, right);
        const auto changed = std::ranges::find_if(pairs, [&](const auto& pair) {
            return !pair.first || !pair.second || readsOther(pair.first, pair.second);
        });
        if (changed == pairs.end() || right.ops().empty()) {
            return;
        }
        const auto [was, now] = *changed;
        const NodeId made = now ? right.tensor(now).producer : NodeId();
        const NodeId b = made ? made : right.ops().back();
        addChange(diff_.after.counterparts[b.index()], b,
                  !was   ? "the pass also returns " + nameOf(right, now)
                  : !now ? "the pass no longer returns " + nameOf(left, was)
                         : fmt::format("the pass returns {} in place of {}", nameOf(right, now),
                                       nameOf(left, was)));
    }

    void compareInside(NodeId before, NodeId after) {
        const std::vector<NodeId>& left = first_.children[before];
        const std::vector<NodeId>& right = second_.children[after];
        std::size_t nextLeft = 0;
        std::size_t nextRight = 0;
        const auto skipTo = [&](std::size_t leftEnd, std::size_t rightEnd) {
            for (; nextLeft < leftEnd; ++nextLeft) {
                passOver(left[nextLeft], Change::Removed);
            }
            for (; nextRight < rightEnd; ++nextRight) {
                passOver(right[nextRight], Change::Added);
            }
        };
        const Fit fit = [&](std::size_t a, std::size_t b) { return fitOf(left[a], right[b]); };
        for (const auto& [a, b] : align(left.size(), right.size(), fit, perfectFit)) {
            skipTo(a, b);
            compare(left[nextLeft++], right[nextRight++]);
        }
        skipTo(left.size(), right.size());
    }

private:
    static constexpr int perfectFit = 7;

    [[nodiscard]] int fitOf(NodeId a, NodeId b) const {
        const Tree::Traits& left = first_.traits[a.index()];
        const Tree::Traits& right = second_.traits[b.index()];
        const bool isLayer = first_.graph.isLayer(a);
        if (isLayer != second_.graph.isLayer(b) ||
            (left.kind != right.kind && (!isLayer || left.place != right.place))) {
            return 0;
        }
        if (isLayer && hasSameModules_) { // Then a path counts for more than what the layer now does.
            const bool isAlike = left.content == right.content;
            return left.place == right.place ? (isAlike ? perfectFit : 6) : (isAlike ? 4 : 2);
        }
        return (left.content == right.content ? 4 : 0) + (left.kind == right.kind ? 2 : 0) +
               (left.place == right.place ? 1 : 0);
    }

    static void mark(Tree& tree, Diff::Side& side, NodeId id, Change change) {
        if (tree.graph.isOp(id)) {
            side.changes[id.index()] = change;
            return;
        }
        for (const NodeId child : tree.children[id]) {
            mark(tree, side, child, change);
        }
    }

    /// How many of the ops in the children of `wanted` are in children of `layer` that are equal, and then
    /// how many children have only the same name and class.
    static std::pair<std::size_t, std::size_t> overlapOf(Tree& tree, NodeId layer, Tree& other,
                                                         NodeId wanted) {
        std::set<std::uint64_t> contents;
        std::set<std::pair<std::uint64_t, std::uint64_t>> places;
        for (const NodeId child : tree.children[layer]) {
            const Tree::Traits& own = tree.traits[child.index()];
            contents.insert(own.content);
            places.emplace(own.kind, own.place);
        }
        std::pair<std::size_t, std::size_t> overlap;
        for (const NodeId child : other.children[wanted]) {
            const Tree::Traits& own = other.traits[child.index()];
            overlap.first += contents.contains(own.content) ? other.graph.rangeOf(child).size() : 0;
            overlap.second += places.count({own.kind, own.place});
        }
        return overlap;
    }

    /// The layer inside `outer` that has most of its ops, and is more like `wanted` than `outer` is, as the
    /// model in a DataParallel is.
    static NodeId wrappedIn(Tree& tree, NodeId outer, Tree& other, NodeId wanted) {
        for (NodeId layer = outer;;) {
            const std::vector<NodeId>& children = tree.children[layer];
            const auto most = std::ranges::find_if(children, [&](NodeId child) {
                return tree.graph.isLayer(child) &&
                       2 * tree.graph.rangeOf(child).size() > tree.graph.rangeOf(outer).size();
            });
            if (most == children.end()) {
                return {};
            }
            layer = *most;
            if (tree.traits[layer.index()].kind == other.traits[wanted.index()].kind) {
                return overlapOf(tree, layer, other, wanted) > overlapOf(tree, outer, other, wanted)
                           ? layer
                           : NodeId();
            }
        }
    }

    /// What a wrapper runs beside the layer that it wraps.
    void passOverAround(Tree& tree, NodeId outer, NodeId inner, Change change) {
        for (const NodeId child : tree.children[outer]) {
            if (child != inner && commonLayer(tree.graph, child, inner) == child) {
                passOverAround(tree, child, inner, change);
            } else if (child != inner) {
                passOver(child, change);
            }
        }
    }

    void passOver(NodeId id, Change change) {
        const bool isAdded = change == Change::Added;
        diff_.entries.push_back({change, isAdded ? NodeId() : id, isAdded ? id : NodeId()});
        mark(isAdded ? second_ : first_, isAdded ? diff_.after : diff_.before, id, change);
    }

    bool compareUnwrapped(NodeId a, NodeId b) {
        if (const NodeId inner = wrappedIn(second_, b, first_, a)) {
            diff_.entries.push_back(
                {Change::Changed, a, b, "wraps the " + first_.graph.module(a).type + " that was here"});
            compare(a, inner);
            passOverAround(second_, b, inner, Change::Added);
            return true;
        }
        if (const NodeId inner = wrappedIn(first_, a, second_, b)) {
            diff_.entries.push_back(
                {Change::Changed, a, b, "is no longer wrapped in a " + first_.graph.module(a).type});
            compare(inner, b);
            passOverAround(first_, a, inner, Change::Removed);
            return true;
        }
        return false;
    }

    void compare(NodeId a, NodeId b) {
        if (first_.graph.isLayer(a) && !hasSameModules_ && compareUnwrapped(a, b)) {
            return;
        }
        diff_.before.counterparts[a.index()] = b;
        diff_.after.counterparts[b.index()] = a;
        if (first_.graph.isLayer(a)) {
            const std::string& was = first_.graph.module(a).type;
            const std::string& now = second_.graph.module(b).type;
            if (was != now) {
                diff_.entries.push_back({Change::Changed, a, b, fmt::format("class {} → {}", was, now)});
            }
            compareInside(a, b);
        } else if (std::string detail = differenceOf(a, b); !detail.empty()) {
            addChange(a, b, std::move(detail));
        }
    }

    void addChange(NodeId a, NodeId b, std::string detail) {
        diff_.before.changes[a.index()] = Change::Changed;
        if (std::exchange(diff_.after.changes[b.index()], Change::Changed) == Change::Changed) {
            std::ranges::find(diff_.entries, b, &Diff::Entry::after)->detail += "; " + detail;
            return;
        }
        diff_.entries.push_back({Change::Changed, a, b, std::move(detail)});
    }

    [[nodiscard]] std::string differenceOf(NodeId a, NodeId b) {
        const Graph& left = first_.graph;
        const Graph& right = second_.graph;
        std::vector<std::string> parts;
        const auto note = [&](std::string_view what, std::string_view was, std::string_view now) {
            if (was != now) {
                parts.push_back(fmt::format("{} {} → {}", what, was, now));
            }
        };
        note("op", shortName(left.name(a)), shortName(right.name(b)));
        if (first_.traits[a.index()].content != second_.traits[b.index()].content) {
            const bool isSameOp = outOfPlaceName(left.name(a)) == outOfPlaceName(right.name(b));
            const auto isGiven = [](const Value& value) { return !value.isDefault && !value.isNone(); };
            for (const std::string& name : left.schema(a).arguments) {
                if (std::ranges::count(right.schema(b).arguments, name) > 0) {
                    note(name, valueText(left, left.argument(a, name)),
                         valueText(right, right.argument(b, name)));
                } else if (isSameOp && isGiven(left.argument(a, name))) {
                    note(name, valueText(left, left.argument(a, name)), "not given");
                }
            }
            for (const std::string& name : right.schema(b).arguments) { // Another overload has others.
                if (isSameOp && std::ranges::count(left.schema(a).arguments, name) == 0 &&
                    isGiven(right.argument(b, name))) {
                    note(name, "not given", valueText(right, right.argument(b, name)));
                }
            }
            note("result", resultsText(left, a), resultsText(right, b));
        }
        // An operand that now comes from an added op is that op's doing, and no change of this one.
        std::array<std::vector<NodeId>, 2> operands;
        left.op(a).forEachOperand([&](NodeId tensor) { operands[0].push_back(tensor); });
        right.op(b).forEachOperand([&](NodeId tensor) { operands[1].push_back(tensor); });
        for (std::size_t i = 0; i < operands[0].size() && operands[0].size() == operands[1].size(); ++i) {
            if (readsOther(operands[0][i], operands[1][i]) ||
                (left.op(a).phase == Phase::Forward && isSharedOtherwise(operands[0][i], operands[1][i]))) {
                parts.push_back(fmt::format("reads {} in place of {}", nameOf(right, operands[1][i]),
                                            nameOf(left, operands[0][i])));
                break;
            }
        }
        return join(parts, "; ");
    }

    /// Whether these two operands, one of each recording, are known not to be each other's counterparts.
    [[nodiscard]] bool readsOther(NodeId a, NodeId b) {
        const Tensor& one = first_.graph.tensor(a);
        const Tensor& other = second_.graph.tensor(b);
        if (isWrittenOut(first_.graph, a) && isWrittenOut(second_.graph, b) &&
            valuesText(one) != valuesText(other)) {
            return true;
        }
        if (isModels(one) && isModels(other)) { // In another model, another name may be for the same thing.
            return hasSameWeights_ && one.name() != other.name();
        }
        const Source was = sourceOf(first_.graph, diff_.before, a);
        const Source now = sourceOf(second_.graph, diff_.after, b);
        if (isWeight(one) || isWeight(other)) {
            return was.isShared != now.isShared && (isWeight(one) ? now : was).isShared;
        }
        return was.isShared && now.isShared &&
               (was.counterpart != now.op || was.slot != now.slot || (!was.op && !inputs_.pair(a, b)));
    }

    /// Whether one of these weights has been read in the place of a third, as when only one model ties them.
    bool isSharedOtherwise(NodeId a, NodeId b) {
        if (!isWeight(first_.graph.tensor(a)) || !isWeight(second_.graph.tensor(b))) {
            return false;
        }
        const std::string_view was = first_.graph.name(a);
        const std::string_view now = second_.graph.name(b);
        return partners_[0].try_emplace(was, now).first->second != now ||
               partners_[1].try_emplace(now, was).first->second != was;
    }

    struct Source {
        bool isShared = false; ///< An input, or a result of an op that both recordings have.
        NodeId op;
        NodeId counterpart;
        std::uint32_t slot = 0;
    };

    static Source sourceOf(const Graph& graph, const Diff::Side& side, NodeId tensor) {
        if (const NodeId op = makerOf(graph, tensor)) {
            const NodeId counterpart = side.counterparts[op.index()];
            return {static_cast<bool>(counterpart), op, counterpart, graph.tensor(tensor).slot};
        }
        return {graph.tensor(tensor).origin == Origin::Input};
    }

    static std::string valuesText(const Tensor& tensor) {
        return fmt::format("tensor([{}])", fmt::join(*tensor.values(), ", "));
    }

    static std::string nameOf(const Graph& graph, NodeId tensor) {
        const Tensor& own = graph.tensor(tensor);
        if (isWrittenOut(graph, tensor)) {
            return valuesText(own);
        }
        if (const NodeId writer = own.producer ? NodeId() : makerOf(graph, tensor)) {
            return "the target of " + whereText(graph, writer);
        }
        if (!own.producer) {
            return "'" + graph.name(tensor) + "'";
        }
        return (graph.op(own.producer).resultCount > 1 ? fmt::format("result {} of ", own.slot) : "") +
               whereText(graph, own.producer);
    }

    Diff& diff_;
    Tree first_;
    Tree second_;
    bool hasSameModules_;
    bool hasSameWeights_;
    InputPairs inputs_;
    /// For each recording, the other's weight that each of its own has been read in the place of.
    std::array<std::unordered_map<std::string_view, std::string_view>, 2> partners_;
};

/// For each pass, what its outputs go by when they are paired. That is their name, unless a list has as many
/// tensors in both under other indices, as when a None is dropped.
std::array<std::vector<std::string_view>, 2> outputKeys(const Graph& first, const Graph& second) {
    const std::array outputs{&first.info().outputs, &second.info().outputs};
    const auto listOf = [](std::string_view name) { return name.substr(0, name.find('[')); };
    std::map<std::string_view, std::array<std::multiset<std::string_view>, 2>> lists;
    for (const std::size_t side : {0U, 1U}) {
        for (const Terminal& output : *outputs.at(side)) {
            lists[listOf(output.name)].at(side).insert(output.name);
        }
    }
    std::set<std::string_view> shifted;
    for (const auto& [list, names] : lists) {
        if (names[0].size() == names[1].size() && names[0] != names[1]) {
            shifted.insert(list);
        }
    }
    std::array<std::vector<std::string_view>, 2> keys; // Equal ones pair up in order.
    for (const std::size_t side : {0U, 1U}) {
        for (const Terminal& output : *outputs.at(side)) {
            const std::string_view name = output.name;
            keys.at(side).push_back(shifted.contains(listOf(name)) ? listOf(name) : name);
        }
    }
    return keys;
}

} // namespace

std::vector<std::pair<NodeId, NodeId>> outputPairs(const Graph& first, const Graph& second) {
    const std::vector<Terminal>& now = second.info().outputs;
    const auto [wasKeys, nowKeys] = outputKeys(first, second);
    std::multimap<std::string_view, std::size_t> waiting;
    for (std::size_t place = 0; place < now.size(); ++place) {
        waiting.emplace(nowKeys[place], place);
    }
    std::vector<std::pair<NodeId, NodeId>> pairs;
    std::vector<bool> isTaken(now.size());
    for (const std::string_view key : wasKeys) {
        pairs.emplace_back(first.info().outputs[pairs.size()].tensor, NodeId());
        if (const auto same = waiting.lower_bound(key); same != waiting.end() && same->first == key) {
            pairs.back().second = now[same->second].tensor;
            isTaken[same->second] = true;
            waiting.erase(same);
        }
    }
    for (std::size_t place = 0, open = 0; place < now.size(); ++place) {
        while (open < pairs.size() && pairs[open].second) {
            ++open;
        }
        if (!isTaken[place]) {
            (open < pairs.size() ? pairs[open] : pairs.emplace_back()).second = now[place].tensor;
        }
    }
    return pairs;
}

std::string_view changeName(Change change) {
    return std::array{"unchanged", "added", "removed", "changed"}.at(static_cast<std::size_t>(change));
}

Diff::Diff(const Graph& first, const Graph& second)
    : before{std::vector<NodeId>(first.size()), std::vector<Change>(first.size())},
      after{std::vector<NodeId>(second.size()), std::vector<Change>(second.size())} {
    Differ differ(*this, first, second);
    differ.compareInside({}, {});
    const bool hasSameOps =
        std::ranges::all_of(entries, [](const Entry& entry) { return entry.change == Change::Changed; });
    if (hasSameOps && !first.info().failure && !second.info().failure) {
        differ.compareOutputs();
    }
}

} // namespace fusescope
