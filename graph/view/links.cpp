#include "graph/view/links.h"
#include "graph/core/node_text.h"

#include <algorithm>
#include <set>
#include <unordered_set>
#include <utility>

namespace fusescope {
namespace {

constexpr std::size_t fewestToFold = 4;

/// "cache" for "cache.layers[3].keys".
std::string containerOf(const std::string& name) {
    return name.substr(0, name.find_first_of(".[", 1));
}

class LinkMaker {
public:
    LinkMaker(View& view, const LayerTree& layerTree, const Twins& twins)
        : view_(view), graph_(*view.graph), layerTree_(layerTree), twins_(twins) {}

    void run() {
        if (!view_.options.only || (!view_.options.depth && view_.options.fold)) {
            addTerminals(view_.options.only ? containersEntering() : graph_.info().inputs, BoxKind::Input,
                         [&](NodeId tensor, BoxId box) { tensorBoxes_.try_emplace(tensor, box); });
        }
        connectOps();
        tellInputsApart();
        addTerminals(view_.options.only ? tensorsLeaving() : graph_.info().outputs, BoxKind::Output,
                     [&](NodeId tensor, BoxId box) { connectOutput(tensor, box); });
        view_.tensorBoxes = std::move(tensorBoxes_);
        for (Link& link : view_.links) {
            std::ranges::sort(link.to);
            link.to.erase(std::ranges::unique(link.to).begin(), link.to.end());
        }
        tidyCards();
        if (view_.options.fold) {
            bundle();
        }
    }

private:
    /// Most ops of a large graph add no link, and are passed over without a look at their edges: they read
    /// only what their own box made, or they are wired as the copy before them is.
    void connectOps() {
        for (std::size_t position = 0, boxSince = 0; position < view_.opBoxes.size(); ++position) {
            const BoxId box = view_.opBoxes[position];
            boxSince = box == view_.opBoxes[boxSince] ? boxSince : position;
            if (!box || (!twins_.echoes.empty() && twins_.echoes[position].ofWires) ||
                (position > boxSince && layerTree_.digest.readsOnlySince(position, boxSince)) ||
                layerTree_.digest.traits[position].isFolded || isClosed(box, Card::Kind::Unused)) {
                continue;
            }
            const NodeId op = graph_.ops()[position];
            for (const Edge& edge : graph_.edgesInto(op)) {
                connect(edge.from, edge.kind, box, op);
            }
        }
    }

    [[nodiscard]] BoxId boxOf(NodeId op) const { return op ? view_.boxOf(op) : BoxId(); }
    [[nodiscard]] NodeId twinOf(NodeId op) const { return twins_.of(graph_, op); }
    /// The tensor that is drawn for one of a folded copy.
    [[nodiscard]] NodeId drawnAs(NodeId tensor) const {
        const NodeId twin = twinOf(graph_.tensor(tensor).producer);
        return twin ? NodeId(graph_.op(twin).firstResult.index() + graph_.tensor(tensor).slot) : tensor;
    }
    [[nodiscard]] bool isClosed(BoxId box, Card::Kind kind) const {
        return view_[box].kind == BoxKind::ClosedCard && view_[box].card->kind == kind;
    }

    /// The tensors of a container, such as a cache, go onto one card.
    template <class Use>
    void addTerminals(const std::vector<Terminal>& terminals, BoxKind kind, const Use& use) {
        std::vector<std::pair<std::string, std::vector<Terminal>>> containers;
        std::map<std::string, std::size_t> places;
        for (const Terminal& terminal : terminals) {
            const std::string name = view_.options.depth ? "" : containerOf(terminal.name);
            const auto [place, isNew] = places.try_emplace(name, containers.size());
            (isNew ? containers.emplace_back(name, std::vector<Terminal>()) : containers[place->second])
                .second.push_back(terminal);
        }
        // A longer row of boxes would be wider than the page.
        constexpr std::size_t mostInRow = 7;
        std::size_t boxes = 0;
        for (const auto& members : containers | std::views::values) {
            boxes += members.size() < fewestToFold ? members.size() : 1;
        }
        if (view_.options.isSpare && view_.options.fold && boxes > fewestToFold) {
            containers = {{kind == BoxKind::Input ? "inputs" : "outputs", terminals}};
        }
        for (const auto& [name, members] : containers) {
            BoxId home(0);
            if (!view_.options.depth && view_.options.fold &&
                members.size() >= (boxes > mostInRow ? 2 : fewestToFold)) {
                Card card{Card::Kind::Terminals, {kind == BoxKind::Input ? "input" : "output", 0}};
                std::ranges::transform(members, std::back_inserter(card.members), &Terminal::tensor);
                home = addCard(view_, layerTree_, std::move(card), name, home, false);
            }
            if (view_[home].isFrame()) {
                addEach(members, kind, home, use);
            } else {
                std::ranges::for_each(members, [&](const Terminal& member) { use(member.tensor, home); });
            }
        }
    }

    /// When folding, terminals that differ only in an index and are alike in type share a box.
    template <class Use>
    void addEach(const std::vector<Terminal>& terminals, BoxKind kind, BoxId parent, const Use& use) {
        const auto groupOf = [&](const Terminal& terminal) {
            const TensorType& type = graph_.type(drawnAs(terminal.tensor));
            return std::tuple(withoutIndices(terminal.name), type.shape, type.dtype);
        };
        std::map<std::tuple<std::string, Shape, std::string>, std::pair<std::uint32_t, BoxId>> groups;
        for (const Terminal& terminal : terminals) {
            ++groups[groupOf(terminal)].first;
        }
        for (const Terminal& terminal : terminals) {
            auto& [count, box] = groups[groupOf(terminal)];
            const bool folds = view_.options.fold && count >= fewestToFold;
            if (!folds || !box) {
                box = addBox(view_, kind, terminal.tensor, parent);
                view_.boxes[box.index()].name = folds ? withoutIndices(terminal.name) : terminal.name;
                view_.boxes[box.index()].copies = folds ? count : 1;
                view_.boxes[box.index()].sideBySide = true;
            }
            use(terminal.tensor, box);
        }
    }

    /// A card has no one result if it hands on several, and then its wires say what they carry.
    void tidyCards() {
        for (const Link& link : view_.links) {
            Box& box = view_.boxes[link.from.index()];
            if (box.card && box.contents && link.kind == EdgeKind::Data &&
                link.node != box.contents->result) {
                box.contents->result = {};
            }
        }
    }

    /// Many tensors that go from one box to another, as a cache does, are one wire. So are any that come from
    /// or go to a container, a run, or the ops between calls.
    void bundle() {
        constexpr std::size_t mostApart = 4;
        const auto gathers = [&](BoxId box) {
            return isClosed(box, Card::Kind::Terminals) || isClosed(box, Card::Kind::Between) ||
                   isClosed(box, Card::Kind::Run);
        };
        std::vector<std::size_t> leaving(view_.boxes.size());
        std::ranges::for_each(view_.links, [&](const Link& link) { ++leaving[link.from.index()]; });
        std::map<std::tuple<BoxId, EdgeKind, BoxId>, Link> ways;
        for (const Link& link : view_.links) {
            for (const BoxId to :
                 link.to | std::views::take(leaving[link.from.index()] > 1 ? link.to.size() : 0)) {
                ++ways.try_emplace({link.from, link.kind, to}, Link{link.from, link.node, link.kind, {to}, 0})
                      .first->second.tensors;
            }
        }
        std::erase_if(ways, [&](const auto& entry) {
            const Link& way = entry.second;
            return way.tensors <=
                   (gathers(way.from) || gathers(way.to.front()) || view_[way.from].name == Box::prefill
                        ? 1
                        : mostApart);
        });
        for (Link& link : view_.links) {
            std::erase_if(link.to, [&](BoxId to) { return ways.contains({link.from, link.kind, to}); });
        }
        std::erase_if(view_.links, [](const Link& link) { return link.to.empty(); });
        std::ranges::copy(ways | std::views::values, std::back_inserter(view_.links));
    }

    /// For a view of one layer: the tensors of large containers that it reads. Its other inputs get their
    /// boxes as they are read.
    [[nodiscard]] std::vector<Terminal> containersEntering() const {
        std::map<std::string, std::set<NodeId>> containers;
        for (const NodeId op : graph_.ops(graph_.rangeOf(view_.only))) {
            for (const NodeId tensor : boxOf(op) ? distinctOperands(graph_, op) : std::vector<NodeId>()) {
                const NodeId maker = graph_.tensor(tensor).producer;
                if (!graph_.name(tensor).empty() && !isConstantLeaf(graph_, tensor) &&
                    (maker ? !boxOf(maker) : graph_.edgesInto(tensor).empty())) {
                    containers[containerOf(graph_.name(tensor))].insert(tensor);
                }
            }
        }
        std::vector<Terminal> entering;
        for (const std::set<NodeId>& tensors : containers | std::views::values) {
            for (const NodeId tensor :
                 tensors | std::views::take(tensors.size() >= fewestToFold ? tensors.size() : 0)) {
                entering.push_back({tensor, terminalName(tensor, "")});
            }
        }
        return entering;
    }

    /// Where one layer is drawn and reads several nameless tensors, each goes by the layer or the op that
    /// made it.
    void tellInputsApart() {
        const auto isNameless = [&](const Box& box) {
            return box.kind == BoxKind::Input && graph_.name(box.node).empty() &&
                   graph_.tensor(box.node).producer;
        };
        if (!view_.only || !view_.options.isThisOneCall ||
            std::ranges::count_if(view_.boxes, isNameless) < 2) {
            return;
        }
        for (Box& box : view_.boxes | std::views::filter(isNameless)) {
            NodeId maker = graph_.tensor(box.node).producer;
            const NodeId around = commonLayer(graph_, maker, view_.only);
            while (graph_.parent(maker) != around) {
                maker = graph_.parent(maker);
            }
            box.name = "from " + (graph_.isOp(maker) ? graph_.meaning(maker).name
                                  : graph_.name(maker).empty()
                                      ? calleeText(graph_, maker)
                                      : relativePath(graph_.name(maker), around ? graph_.name(around) : ""));
        }
    }

    [[nodiscard]] std::string terminalName(NodeId tensor, const char* usual) const {
        const std::string& name = graph_.name(tensor);
        return name.empty() ? usual : view_.options.isThisOneCall ? name : withoutIndices(name);
    }

    /// An op such as `x.to(x.dtype)` returns the tensor that it was given, so whoever reads `x` later seems
    /// to read its result. If that op is in another layer, which goes on to use the result itself, the wire
    /// starts where `x` was made: a residual comes from before a norm, not out of it. With a depth, wires are
    /// exactly the edges.
    [[nodiscard]] NodeId beforeNoOps(NodeId tensor, NodeId reader) const {
        for (NodeId op = graph_.tensor(tensor).producer;
             !view_.options.depth && !view_.options.tensorNodes && op && graph_.parent(op) &&
             isNoOp(graph_, op) && graph_.edgesInto(op).size() == 1;
             op = graph_.tensor(tensor).producer) {
            const auto isInside = [&](NodeId id) {
                return commonLayer(graph_, id, graph_.parent(op)) == graph_.parent(op);
            };
            const NodeId given = graph_.firstOperand(op);
            const NodeId maker = graph_.tensor(given).producer;
            const auto readers = graph_.edgesFrom(tensor);
            if (isInside(reader) || (maker && isInside(maker)) || isConstantLeaf(graph_, given) ||
                std::ranges::none_of(readers | std::views::take(8), isInside, &Edge::to)) {
                break;
            }
            tensor = given;
        }
        return tensor;
    }

    /// For a view of one layer: what its ops made for the rest of the model.
    [[nodiscard]] std::vector<Terminal> tensorsLeaving() const {
        std::vector<Terminal> leaving;
        const NodeId layer = view_.only;
        const auto isInside = [&](NodeId id) { return commonLayer(graph_, id, layer) == layer; };
        for (const NodeId op : graph_.ops(graph_.rangeOf(layer))) {
            for (const NodeId result : isInside(op) ? graph_.results(op) : NodeRun()) {
                if (graph_.isOutput(result) ||
                    std::ranges::any_of(graph_.edgesFrom(result), [&](const Edge& edge) {
                        return !isInside(edge.to) &&
                               (!graph_.isOp(edge.to) || beforeNoOps(result, edge.to) == result);
                    })) {
                    leaving.push_back({result, terminalName(result, "output")});
                }
            }
        }
        return leaving;
    }

    void connectOutput(NodeId tensor, BoxId box) {
        if (graph_.tensor(tensor).origin == Origin::Alias && graph_.edgesFrom(tensor).empty()) {
            for (const Edge& edge : graph_.edgesInto(tensor)) { // The output box is the only one it needs.
                connect(edge.from, edge.kind, box, {});
            }
            tensorBoxes_.try_emplace(tensor, box);
        } else {
            connect(tensor, EdgeKind::Data, box, {});
        }
    }

    /// Links `source`, a tensor or an op, to `target`. `reader` is the op there, if it is one.
    void connect(NodeId source, EdgeKind kind, BoxId target, NodeId reader) {
        if (graph_.isTensor(source)) {
            source = throughHiddenViews(view_, reader ? beforeNoOps(source, reader) : source);
        }
        const NodeId maker = graph_.isOp(source) ? source : graph_.tensor(source).producer;
        if (reader && graph_.isTensor(source) && isConstantLeaf(graph_, source) &&
            (!view_.options.tensorNodes || view_[target].kind != BoxKind::Op || twinOf(reader))) {
            return;
        }
        BoxId from = maker && !graph_.op(maker).folded ? boxOf(maker) : BoxId();
        if (from == target || (!from && graph_.isOp(source))) {
            return;
        }
        if (const NodeId twin = twinOf(maker); twin && from) {
            source = source == maker ? twin : drawnAs(source);
        }
        if (from && reader && isBetweenCopies(maker, reader)) {
            return;
        }
        if (from && graph_.isTensor(source) && view_[from].contents && kind == EdgeKind::Data) {
            noteResult(*view_[from].contents, source, reader);
        }
        if (!from || (view_.options.tensorNodes && graph_.isTensor(source) &&
                      view_[target].kind != BoxKind::Output && !isClosed(target, Card::Kind::Terminals))) {
            from = tensorBox(source, from, target);
        }
        // Copies that each read a tensor of their own are drawn reading one.
        const bool isNewPair = pairs_.emplace(from, target, kind).second;
        if (from != target && (isNewPair || (reader ? !twinOf(reader) : view_[target].copies == 1))) {
            add(from, source, kind, target);
        }
    }

    /// What one copy hands to the next is what the fold's count says, and is not drawn.
    [[nodiscard]] bool isBetweenCopies(NodeId maker, NodeId reader) const {
        if (!twins_.steps.empty()) {
            const Twins::Step from = twins_.steps[graph_.positionOf(maker)];
            const Twins::Step to = twins_.steps[graph_.positionOf(reader)];
            if (from.loop != 0 && from.loop == to.loop &&
                (from.number != to.number || from.isBetween != to.isBetween)) {
                return from.number != to.number;
            }
            if (from.loop != to.loop) {
                return false;
            }
        }
        if (!twinOf(reader)) {
            return false;
        }
        return (twinOf(maker) ? twinOf(maker) : maker) >= twinOf(reader);
    }

    /// Prefers what feeds another op to what is only returned, such as a cache.
    void noteResult(Contents& contents, NodeId tensor, NodeId reader) const {
        const NodeId maker = graph_.tensor(tensor).producer;
        const Phase read = reader ? graph_.op(reader).phase : Phase::Forward;
        if (read == Phase::Optimizer ||
            (read != Phase::Forward && maker && graph_.op(maker).phase == Phase::Forward)) {
            return; // A parameter's gradient is not what a layer hands on, nor is what it saves.
        }
        const bool feedsOp = contents.result && !graph_.edgesFrom(contents.result).empty() &&
                             !graph_.isOutput(contents.result);
        if (!contents.result || (reader ? tensor > contents.result : !feedsOp && tensor > contents.result)) {
            contents.result = tensor;
        }
    }

    BoxId tensorBox(NodeId tensor, BoxId maker, BoxId firstReader) {
        if (const auto known = tensorBoxes_.find(tensor); known != tensorBoxes_.end()) {
            return known->second;
        }
        const bool isConstant = isConstantLeaf(graph_, tensor);
        if (view_.options.only && !maker && !isConstant &&
            (graph_.tensor(tensor).producer || graph_.edgesInto(tensor).empty())) {
            const BoxId input = tensorBoxes_[tensor] = addBox(view_, BoxKind::Input, tensor, BoxId(0));
            view_.boxes[input.index()].name = terminalName(tensor, "input");
            return input;
        }
        if (!maker && !isConstant && view_[firstReader].contents) {
            tensorBoxes_[tensor] = firstReader;
        } else {
            const bool isParam =
                graph_.kind(tensor) == NodeKind::Param || (isConstant && graph_.tensor(tensor).producer);
            tensorBoxes_[tensor] = addBox(view_, isParam ? BoxKind::Param : BoxKind::Tensor, tensor,
                                          view_[maker ? maker : firstReader].parent);
        }
        const BoxId box = tensorBoxes_[tensor];
        if (maker) {
            add(maker, tensor, EdgeKind::Data, box);
        } else if (!isConstant) {
            for (const Edge& edge : graph_.edgesInto(tensor)) {
                connect(edge.from, edge.kind, box, {});
            }
        }
        return box;
    }

    void add(BoxId from, NodeId node, EdgeKind kind, BoxId to) {
        const auto [entry, isNew] = linkIndex_.try_emplace({from, node, kind}, view_.links.size());
        if (isNew) {
            view_.links.push_back({from, node, kind, {}});
        }
        view_.links[entry->second].to.push_back(to);
    }

    View& view_;
    const Graph& graph_;
    const LayerTree& layerTree_;
    const Twins& twins_;
    std::unordered_map<NodeId, BoxId> tensorBoxes_;
    std::map<std::tuple<BoxId, NodeId, EdgeKind>, std::size_t> linkIndex_;
    std::set<std::tuple<BoxId, BoxId, EdgeKind>> pairs_;
};

} // namespace

void addLinks(View& view, const LayerTree& layerTree, const Twins& twins) {
    LinkMaker(view, layerTree, twins).run();
}

NodeId throughHiddenViews(const View& view, NodeId tensor) {
    const Graph& graph = *view.graph;
    for (NodeId op = graph.tensor(tensor).producer;
         op && !view.boxOf(op) && isHiddenView(graph, op, view.options); op = graph.tensor(tensor).producer) {
        tensor = graph.firstOperand(op);
    }
    // A view that no recorded op made, such as those that `linear` saves for its backward pass.
    if (graph.tensor(tensor).origin == Origin::Alias && graph.edgesInto(tensor).size() == 1) {
        const NodeId source = graph.edgesInto(tensor).front().from;
        if (graph.isTensor(source) && (isConstantLeaf(graph, source) || !view.options.tensorNodes)) {
            return throughHiddenViews(view, source);
        }
    }
    return tensor;
}

bool isShownAsRow(const View& view, NodeId tensor) {
    return !view.options.tensorNodes && isConstantLeaf(*view.graph, tensor);
}

} // namespace fusescope
