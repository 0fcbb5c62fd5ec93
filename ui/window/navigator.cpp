#include "ui/window/navigator.h"

#include "graph/api/finding.h"
#include "ui/panels/candidate_details.h"
#include "ui/panels/change_list.h"
#include "ui/panels/details.h"
#include "ui/panels/fusion_panel.h"
#include "ui/panels/inspector.h"
#include "ui/panels/layer_panel.h"
#include "ui/panels/memory_plot.h"
#include "ui/panels/source_code.h"
#include "ui/window/find_bar.h"
#include "ui/window/workspace.h"

#include <QScopedValueRollback>

namespace fusescope {
namespace {

/// The node whose box shows this one: for a tensor without a box, the op that makes or first reads it.
NodeId standInFor(const Picture& picture, const Graph& recording, NodeId node) {
    if (!recording.isTensor(node)) {
        return node;
    }
    const NodeId shown = picture.shown->shownAs[node.index()];
    const BoxId box = shown ? picture.scene.view.boxOf[shown.index()] : BoxId();
    if (box && picture.scene.view[box].node == shown) {
        return node;
    }
    const NodeId producer = recording.tensor(node).producer;
    return producer                            ? producer
           : recording.edgesFrom(node).empty() ? node
                                               : recording.edgesFrom(node).front().to;
}

} // namespace

Navigator::Navigator(Document& document, Workspace& workspace, const Panels& panels, QObject* parent)
    : QObject(parent), document_(document), workspace_(workspace), panels_(panels) {
    connect(&document, &Document::recordingChanged, this, [this](bool again, NodeId selected) {
        const auto& failure = document_.opened()->graph->info().failure;
        arrived_ = again;
        history_.clear();
        tracesUpstream_.reset();
        shownOnly_ = {};
        place_ = {failure && failure->node ? failure->node : selected};
        isTravelling_ = static_cast<bool>(place_.node);
    });
    connect(&document, &Document::pictureChanged, this, &Navigator::onPicture);
    connect(&document, &Document::draftChanged, this, &Navigator::onDraft);
    connect(&document, &Document::obstructed, this,
            [this](NodeId obstacle) { workspace_.canvas().highlight(selectedNodes(), obstacle); });
    for (Canvas* canvas : {&workspace.canvas(), &workspace.twin()}) {
        connect(canvas, &Canvas::selectionChanged, this, [this, canvas] { onSelection(*canvas); });
        connect(canvas, &Canvas::toggled, this,
                [this, canvas](BoxId box, bool deep) { toggle(*canvas, box, deep); });
        connect(canvas, &Canvas::backWanted, this, &Navigator::goBack);
    }
    connect(&workspace.canvas(), &Canvas::linkClicked, this,
            [this](NodeId shown) { follow(Target::Shown, shown.index()); });
    connect(&workspace, &Workspace::crumbClicked, this, &Navigator::goTo);
    connect(&workspace.findBar(), &FindBar::found, this, &Navigator::goTo);
    connect(panels.inspector, &Inspector::followed, this, &Navigator::follow);
    connect(panels.layers, &LayerPanel::layerChosen, this, &Navigator::goTo);
    connect(panels.memory, &MemoryPlot::opChosen, this, &Navigator::goTo);
    connect(panels.fusions, &FusionPanel::candidateChosen, this, &Navigator::goToCandidate);
    connect(panels.changes, &ChangeList::changeChosen, this,
            [this](NodeId before, NodeId after) { go({after, {}, after ? NodeId() : before}); });
}

void Navigator::goTo(NodeId node) {
    if (node) {
        go({node});
    }
}

void Navigator::goToCandidate(std::size_t candidate) {
    if (candidate < document_.draft()->fusions().candidates.size()) {
        go({{}, candidate});
    }
}

void Navigator::goBack() {
    if (!history_.empty()) {
        place_ = history_.back();
        history_.pop_back();
        go(Place(place_));
    }
}

void Navigator::go(const Place& place) {
    arrive(place);
    isTravelling_ = true;
    pursue();
}

void Navigator::arrive(const Place& place) {
    if (place != place_ && place_ != Place()) {
        history_.push_back(place_);
    }
    place_ = place;
    shownOnly_ = {};
    tracesUpstream_.reset();
    retrace();
    describe();
}

NodeId Navigator::onTwin(const Place& place) const {
    const auto& comparison = document_.comparison();
    if (!workspace_.twin().picture() ||
        (workspace_.twin().picture()->scene.view.options.changes == nullptr) != (comparison == nullptr)) {
        return {};
    }
    return !comparison  ? place.node
           : place.node ? comparison->diff->after.counterparts[place.node.index()]
                        : place.before;
}

/// Returns whether it opened any. The box that hides a node may be a copy that the node is folded onto, whose
/// own inner layers are found only once it is open.
bool Navigator::openAround(const Picture& picture, const std::vector<NodeId>& nodes, ViewOptions& view) {
    const Graph& graph = picture.graph();
    const View& drawn = picture.scene.view;
    const ViewOptions before = view;
    for (const NodeId node : nodes) {
        const BoxId box = picture.boxOf(node);
        const NodeId shown = picture.shown->shownAs[node.index()];
        if (!box && shown && graph.parent(shown)) {
            view.only.reset();
        }
        if (!box || !shown || drawn[box].kind != BoxKind::ClosedLayer ||
            graph.depth(shown) <= graph.depth(drawn[box].node)) {
            continue;
        }
        view.opened[keyOf(graph, drawn[box].node)] = true;
        for (NodeId layer = graph.parent(shown);
             commonLayer(graph, layer, drawn[box].node) == drawn[box].node; layer = graph.parent(layer)) {
            view.opened[keyOf(graph, layer)] = true;
        }
    }
    return view != before;
}

void Navigator::pursue() {
    constexpr std::size_t mostShown = 200;
    if (!isTravelling_) {
        return;
    }
    Canvas& canvas = workspace_.canvas();
    Canvas& twin = workspace_.twin();
    const Picture& picture = *canvas.picture();
    std::vector<NodeId> nodes;
    NodeId obstacle;
    if (place_.candidate) {
        const Candidate& candidate = document_.draft()->fusions().candidates[*place_.candidate];
        std::ranges::copy(candidate.ops | std::views::take(mostShown), std::back_inserter(nodes));
        obstacle = candidate.refusal ? candidate.refusal->obstacle : NodeId();
    } else if (place_.node) {
        nodes = {standInFor(picture, *document_.opened()->graph, place_.node)};
    }
    std::vector<NodeId> all = nodes;
    all.insert(all.end(), obstacle ? 1 : 0, obstacle);
    const bool sharesIds = twin.picture() && !twin.picture()->scene.view.options.changes;
    const std::vector<NodeId> twins =
        sharesIds ? all : std::vector<NodeId>(onTwin(place_) ? 1 : 0, onTwin(place_));
    PictureOptions options = document_.options();
    const bool opensHere = openAround(picture, all, options.view);
    if ((twin.picture() && openAround(*twin.picture(), twins, options.view)) || opensHere) {
        document_.setOptions(options);
        return;
    }
    if (options.view.opened != picture.scene.view.options.opened && document_.isBusy()) {
        return; // The picture that opens them is on its way.
    }
    isTravelling_ = false;
    const QScopedValueRollback syncing(isSyncing_, true);
    for (const auto& [side, targets] : {std::pair{&canvas, all}, {&twin, twins}}) {
        if (side->picture()) {
            side->select(place_.candidate || targets.empty() ? BoxId()
                                                             : side->picture()->boxOf(targets.front()));
            side->highlight(place_.candidate && !targets.empty() ? nodes : std::vector<NodeId>(),
                            targets.empty() ? NodeId() : obstacle);
            side->bringIntoView(targets);
        }
    }
}

void Navigator::onPicture() {
    if (document_.twin() && !workspace_.twin().picture() && place_ != Place()) {
        isTravelling_ = true; // The new side goes to the same place.
    }
    {
        const QScopedValueRollback syncing(isSyncing_, true);
        const std::optional<bool> again = std::exchange(arrived_, std::nullopt);
        workspace_.showPictures(again.has_value(), again.value_or(false));
    }
    if (!document_.comparison()) {
        place_.before = {};
        std::erase_if(history_, [](const Place& place) { return static_cast<bool>(place.before); });
    }
    shownOnly_ = {};
    describe();
    retrace();
    pursue();
}

/// The places of candidates are lost when the list is made anew.
void Navigator::onDraft() {
    if (std::exchange(fusions_, document_.draft()->choices.fusions) != fusions_) {
        place_.candidate.reset();
        std::erase_if(history_, [](const Place& place) { return place.candidate.has_value(); });
    }
    if (place_.candidate) {
        describe();
    }
}

void Navigator::onSelection(const Canvas& canvas) {
    if (isSyncing_ || !canvas.picture()) {
        return;
    }
    const Picture& picture = *canvas.picture();
    const NodeId shown = canvas.selection() ? picture.scene.view[canvas.selection()].node : NodeId();
    const bool isMain = &canvas == &workspace_.canvas();
    Place place{picture.recorded(shown)};
    if (!isMain && picture.scene.view.options.changes) {
        const auto& comparison = document_.comparison();
        const NodeId after =
            comparison && place.node ? comparison->diff->before.counterparts[place.node.index()] : NodeId();
        place = {after, {}, after || !comparison ? NodeId() : place.node};
    }
    isTravelling_ = false;
    arrive(place);
    if (isMain && shown && !place.node) {
        shownOnly_ = shown;
        describe();
    }
    Canvas& other = isMain ? workspace_.twin() : workspace_.canvas();
    if (other.picture()) {
        const QScopedValueRollback syncing(isSyncing_, true);
        const NodeId node = isMain ? onTwin(place) : place.node;
        other.select(other.picture()->boxOf(node));
        if (isMain && shown && picture.graph().isOp(shown) && picture.graph().op(shown).fusion &&
            !document_.comparison()) {
            other.highlight(selectedNodes(), {});
        }
        other.bringIntoView({node});
    }
}

void Navigator::follow(Target target, std::size_t number) {
    if (place_.before && target != Target::Editor) { // The links are those of the other recording.
        const NodeId after =
            document_.comparison() ? document_.comparison()->diff->before.counterparts.at(number) : NodeId();
        go({after, {}, after ? NodeId() : NodeId(number)});
    } else if (target == Target::Candidate) {
        goToCandidate(number);
    } else if (target == Target::Editor) {
        editSource();
    } else if (const NodeId node = target == Target::Shown
                                       ? workspace_.canvas().picture()->recorded(NodeId(number))
                                       : NodeId(number)) {
        goTo(node);
    } else {
        shownOnly_ = NodeId(number);
        describe();
    }
}

void Navigator::describe() {
    const std::shared_ptr<const Picture>& picture = workspace_.canvas().picture();
    const Graph& recording = *document_.opened()->graph;
    if (!picture || arrived_) {
        return;
    }
    const NodeId shown = shownOnly_    ? shownOnly_
                         : place_.node ? picture->shown->shownAs[place_.node.index()]
                                       : NodeId();
    NodeId node = place_.node;
    if (place_.candidate && !shownOnly_) {
        const Draft& draft = *document_.draft();
        const Check* check =
            document_.measured()
                ? document_.measured()->proof.checkOf(draft.fusions().candidates[*place_.candidate])
                : nullptr;
        panels_.inspector->showDetails(describeCandidate(recording, draft, *place_.candidate, check));
        panels_.fusions->showCandidate(*place_.candidate);
        node = draft.fusions().candidates[*place_.candidate].ops.front();
    } else if (place_.before && onTwin(place_)) {
        panels_.inspector->showDetails(describeNode(*workspace_.twin().picture()->shown, place_.before));
    } else {
        panels_.inspector->showDetails(shown ? describeNode(*picture->shown, shown)
                                             : describeRecording(*picture->shown));
    }
    workspace_.showPath(node);
    panels_.layers->showLayer(!node || recording.isLayer(node) ? node : recording.parent(node));
    panels_.memory->showOp(node);
    emit placeChanged();
}

std::vector<NodeId> Navigator::selectedNodes() const {
    const Canvas& canvas = workspace_.canvas();
    const Picture& picture = *canvas.picture();
    std::vector<NodeId> nodes;
    for (std::vector<BoxId> pending = canvas.selected(); !pending.empty();) {
        const Box& box = picture.scene.view[pending.back()];
        pending.pop_back();
        if (box.kind == BoxKind::Loop) {
            pending.insert(pending.end(), box.children.begin(), box.children.end());
        } else if (picture.graph().isOp(box.node)) {
            std::ranges::copy(picture.shown->stage.recordedOps({&box.node, 1}), std::back_inserter(nodes));
        } else if (picture.graph().isLayer(box.node)) {
            nodes.push_back(picture.recorded(box.node));
        }
    }
    return nodes;
}

void Navigator::toggleSelected(bool deep) {
    const Canvas& canvas = workspace_.canvas();
    if (const BoxId box = canvas.selection();
        box && canvas.picture()->scene.view[box].node &&
        canvas.picture()->graph().isLayer(canvas.picture()->scene.view[box].node)) {
        toggle(canvas, box, deep);
    }
}

void Navigator::toggle(const Canvas& canvas, BoxId box, bool deep) {
    const View& view = canvas.picture()->scene.view;
    const LayerKey key = keyOf(*view.graph, view[box].node);
    const bool open = view[box].kind == BoxKind::ClosedLayer;
    PictureOptions options = document_.options();
    options.view.opened[key] = open;
    if (deep) {
        std::erase_if(options.view.opened, [&](const auto& entry) {
            return entry.first.first.starts_with(key.first.empty() ? "" : key.first + ".") &&
                   entry.first != key;
        });
        options.view.openedWhole[key] = open;
    }
    document_.setOptions(options);
}

void Navigator::trace(bool upstream) {
    tracesUpstream_ = upstream;
    retrace();
}

void Navigator::retrace() {
    const std::shared_ptr<const Picture> picture = workspace_.canvas().picture();
    std::vector<NodeId> starts;
    for (const BoxId box : workspace_.canvas().selected()) {
        const NodeId node = picture->scene.view[box].node;
        starts.insert(starts.end(), node ? 1 : 0, node);
    }
    if (!tracesUpstream_ || starts.empty()) {
        tracing_.stop();
        workspace_.canvas().setSpotlight(nullptr);
        return;
    }
    tracing_.start([=, this, upstream = *tracesUpstream_](const Job::Channel&) {
        return [this, lit = std::make_shared<const Spotlight>(fusescope::trace(
                          picture->scene.view, starts, upstream))] { workspace_.canvas().setSpotlight(lit); };
    });
}

void Navigator::editSource() {
    const bool isOther = place_.before && document_.comparison();
    const Graph& graph = isOther ? *document_.comparison()->before->graph : *document_.opened()->graph;
    const NodeId op = isOther ? place_.before : place_.node;
    const Site* site = op && graph.isOp(op) ? graph.site(op) : nullptr;
    if (site == nullptr || !isSourceHere(*site)) {
        emit document_.informed(tr("Select an op whose source file is on this machine."));
    } else if (!openInEditor(*site)) {
        emit document_.failed(
            {"No editor was found.", "Set FUSESCOPE_EDITOR to a command such as: code -g {file}:{line}"});
    }
}

} // namespace fusescope
