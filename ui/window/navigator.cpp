#include "ui/window/navigator.h"

#include "ui/panels/candidate_details.h"
#include "ui/panels/change_list.h"
#include "ui/panels/details.h"
#include "ui/panels/fusion_panel.h"
#include "ui/panels/inspector.h"
#include "ui/panels/layer_panel.h"
#include "ui/panels/memory_plot.h"
#include "ui/panels/source_code.h"
#include "ui/window/find_bar.h"
#include "ui/window/selection.h"
#include "ui/window/workspace.h"

#include "graph/api/index.h"
#include "graph/api/revealing.h"
#include "graph/export/compile_report.h"
#include "graph/export/explaining.h"
#include "ui/window/candidate_view.h"
#include "ui/window/fusion_card.h"
#include <QScopedValueRollback>

namespace fusescope {
namespace {

/// Nothing unless the first of the nodes is an op of a phase that the picture leaves out.
std::optional<Phases> phasesThatShow(const Picture& picture, const Graph& recording,
                                     const std::vector<NodeId>& nodes) {
    if (!recording.isTrainingStep() || nodes.empty() || !recording.isOp(nodes.front()) ||
        picture.shownAs(nodes.front())) {
        return std::nullopt;
    }
    return recording.op(nodes.front()).phase == Phase::Forward ? Phases::Forward : Phases::Backward;
}

} // namespace

Navigator::Navigator(Document& document, Workspace& workspace, const Panels& panels, QObject* parent)
    : QObject(parent), document_(document), workspace_(workspace), panels_(panels),
      candidates_(new CandidateView(document, workspace.canvas(), *panels.inspector, this)),
      tracer_(workspace.canvas()) {
    connect(&document, &Document::recordingChanged, this, [this](bool again, NodeId selected) {
        const auto& failure = document_.opened()->graph->info().failure;
        arrived_ = again;
        history_.clear();
        future_.clear();
        candidates_->show({});
        tracer_.setDirection(std::nullopt);
        shownOnly_ = {};
        place_ = {failure && failure->node ? failure->node : selected};
        isTravelling_ = static_cast<bool>(place_.node);
    });
    connect(&document, &Document::pictureChanged, this, &Navigator::onPicture);
    connect(&document, &Document::optionsChanged, this, &Navigator::onOptions);
    connect(&document, &Document::draftChanged, this, &Navigator::onDraft);
    connect(&document, &Document::obstructed, this,
            [this](NodeId obstacle) { workspace_.canvas().highlight(selectedNodes(), obstacle); });
    for (Canvas* canvas : {&workspace.canvas(), &workspace.twin()}) {
        connect(canvas, &Canvas::selectionChanged, this, [this, canvas] { onSelection(*canvas); });
        connect(canvas, &Canvas::toggled, this,
                [this, canvas](BoxId box, bool deep) { toggle(*canvas, box, deep); });
        connect(canvas, &Canvas::backWanted, this, &Navigator::goBack);
    }
    connect(&workspace.canvas(), &Canvas::linkClicked, this, &Navigator::onLink);
    connect(&workspace.twin(), &Canvas::linkClicked, this, [this](NodeId shown) {
        if (!document_.comparison()) {
            const QScopedValueRollback syncing(isSyncing_, true);
            workspace_.canvas().select({});
            arrive({workspace_.twin().picture()->recorded(shown)});
        }
    });
    connect(&candidates_->card(), &FusionCard::followed, this, &Navigator::follow);
    connect(&candidates_->card(), &FusionCard::stepWanted, this, &Navigator::stepToFusion);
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
        go({unlessFusedAway(*workspace_.canvas().picture(), *document_.opened()->graph, node)});
    }
}

void Navigator::goToCandidate(std::size_t candidate) {
    if (candidate < document_.draft()->fusions().candidates.size()) {
        go({{}, candidate});
    }
}

void Navigator::stepToFusion(bool forward) {
    if (document_.awaitsSearch([this, forward] { stepToFusion(forward); })) {
        return;
    }
    if (const auto next = document_.draft()->catalogue->beside(place_.candidate, forward)) {
        goToCandidate(*next);
    } else {
        emit document_.informed(tr("No fusion was found in this pass."));
    }
}

void Navigator::revisit(std::vector<Place>& from, std::vector<Place>& to) {
    if (!from.empty()) {
        if (place_ != Place()) {
            to.push_back(place_);
        }
        place_ = from.back();
        from.pop_back();
        go(Place(place_));
    }
}

void Navigator::go(const Place& place) {
    isTravelling_ = true;
    arrive(place);
    pursue();
}

void Navigator::arrive(const Place& place) {
    if (place != place_ && place_ != Place()) {
        history_.push_back(place_);
    }
    if (place != place_) {
        future_.clear();
    }
    place_ = place;
    shownOnly_ = {};
    tracer_.setDirection(std::nullopt);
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

NodeId Navigator::shownOfOther() const {
    return place_.before && onTwin(place_) ? workspace_.twin().picture()->shownAs(place_.before) : NodeId();
}

std::vector<NodeId> Navigator::nodesAtPlace() const {
    constexpr std::size_t mostShown = 200;
    std::vector<NodeId> nodes;
    if (place_.candidate) {
        const Candidate& candidate = document_.draft()->fusions().candidates[*place_.candidate];
        std::ranges::copy(candidate.ops | std::views::take(mostShown), std::back_inserter(nodes));
    } else if (place_.launch) {
        std::ranges::copy(document_.index()->findings.compiled.value().launches[*place_.launch].ops |
                              std::views::take(mostShown),
                          std::back_inserter(nodes));
    } else if (place_.node) {
        nodes = {standInFor(*workspace_.canvas().picture(), *document_.opened()->graph, place_.node)};
    }
    return nodes;
}

void Navigator::markPlace() {
    const QScopedValueRollback syncing(isSyncing_, true);
    const std::vector<NodeId> nodes = nodesAtPlace();
    for (Canvas* side : {&workspace_.canvas(), &workspace_.twin()}) {
        const Picture* picture = side->picture().get();
        const bool isOther =
            side == &workspace_.twin() && picture != nullptr && picture->scene.view.options.changes;
        if (picture != nullptr && place_.candidate && !isOther) {
            const auto& refusal = document_.draft()->fusions().candidates[*place_.candidate].refusal;
            const BoxId region = regionOf(*picture, *place_.candidate);
            const View& view = picture->scene.view;
            if (!region || !side->selection() || view[side->selection()].kind != BoxKind::Region ||
                view[side->selection()].mark != view[region].mark) {
                side->select(region);
            }
            side->highlight(nodes, refusal ? refusal->obstacle : NodeId());
        } else if (picture != nullptr && place_.launch && !isOther) {
            side->select(regionOf(*picture, Compiled::firstRegion + *place_.launch));
            side->highlight(nodes, {});
        } else if (picture != nullptr) {
            side->select(picture->boxOf(isOther ? onTwin(place_) : nodes.empty() ? NodeId() : nodes.front()));
        }
    }
}

void Navigator::pursue() {
    if (!isTravelling_) {
        return;
    }
    Canvas& canvas = workspace_.canvas();
    Canvas& twin = workspace_.twin();
    const std::vector<NodeId> nodes = nodesAtPlace();
    const std::vector<NodeId> twins(onTwin(place_) ? 1 : 0, onTwin(place_));
    PictureOptions options = document_.options();
    const Graph& recording = *document_.opened()->graph;
    const bool goesByOther =
        document_.comparison() && twin.picture() && (nodes.empty() || !recording.isTrainingStep());
    if (const std::optional<Phases> wanted =
            goesByOther ? phasesThatShow(*twin.picture(), *document_.comparison()->before->graph, twins)
                        : phasesThatShow(*canvas.picture(), recording, nodes)) {
        if (std::exchange(options.view.phases, *wanted) != *wanted) {
            document_.setOptions(options);
        }
        isTravelling_ = document_.isBusy();
        return;
    }
    const auto open = [&](const Picture& picture) {
        return place_.candidate ? openAroundRegion(picture, *document_.opened()->graph, *place_.candidate,
                                                   nodes, options.view)
                                : openAround(picture, nodes, options.view);
    };
    const bool opensHere = open(*canvas.picture());
    if ((twin.picture() &&
         (twin.picture()->scene.view.options.changes ? openAround(*twin.picture(), twins, options.view)
                                                     : open(*twin.picture()))) ||
        opensHere) {
        document_.setOptions(options);
        return;
    }
    if (options.view.opened != canvas.picture()->scene.view.options.opened && document_.isBusy()) {
        return; // The picture that opens them is on its way.
    }
    isTravelling_ = false;
    markPlace();
    if (!nodes.empty()) {
        canvas.bringIntoView(nodes);
    } else if (twin.picture()) {
        twin.bringIntoView(twins);
    }
    describe();
}

void Navigator::onPicture() {
    Canvas& canvas = workspace_.canvas();
    const bool wasInView = place_.candidate && canvas.picture() && canvas.scale() > 0.5 &&
                           canvas.markedArea().intersects(canvas.rect());
    if (document_.twin() && !workspace_.twin().picture() && place_ != Place()) {
        isTravelling_ = true; // The new side goes to the same place.
    }
    {
        const QScopedValueRollback syncing(isSyncing_, true);
        const std::optional<bool> again = std::exchange(arrived_, std::nullopt);
        workspace_.showPictures(again.has_value(), again.value_or(false));
    }
    if (place_.candidate) {
        markPlace();
        if (wasInView && !QRectF(canvas.rect()).contains(canvas.markedArea())) {
            canvas.bringIntoView(nodesAtPlace());
        }
    }
    shownOnly_ = {};
    describe();
    tracer_.update();
    pursue();
}

/// The places in another recording are lost when the comparison with it ends.
void Navigator::onOptions() {
    if (std::exchange(comparison_, document_.comparison()) != comparison_) {
        place_.before = {};
        for (std::vector<Place>* places : {&history_, &future_}) {
            std::erase_if(*places, [](const Place& place) { return static_cast<bool>(place.before); });
        }
    }
}

/// The places of candidates are lost when the list is made anew.
void Navigator::onDraft() {
    if (std::exchange(fusions_, document_.draft()->choices.fusions) != fusions_) {
        place_.candidate.reset();
        for (std::vector<Place>* places : {&history_, &future_}) {
            std::erase_if(*places, [](const Place& place) { return place.candidate.has_value(); });
        }
    }
    describe();
}

void Navigator::onLink(NodeId shown) {
    const NodeId node = workspace_.canvas().picture()->recorded(shown);
    isTravelling_ = false;
    arrive({node});
    shownOnly_ = node ? NodeId() : shown;
    describe();
}

void Navigator::onSelection(const Canvas& canvas) {
    if (isSyncing_ || !canvas.picture()) {
        return;
    }
    const Picture& picture = *canvas.picture();
    const NodeId shown = canvas.selection() ? picture.scene.view[canvas.selection()].node : NodeId();
    const bool isMain = &canvas == &workspace_.canvas();
    Place place{picture.recorded(shown)};
    if (const View& view = picture.scene.view;
        canvas.selected().size() == 1 && view[canvas.selection()].kind == BoxKind::Region) {
        const std::vector<std::size_t>& ids = view.marks.all[view[canvas.selection()].mark].ids;
        const std::size_t first = std::ranges::min(ids);
        if (const auto& compiled = document_.index()->findings.compiled;
            compiled && (isMain || !document_.comparison()) &&
            first - Compiled::firstRegion < compiled->launches.size()) {
            isTravelling_ = false;
            arrive({.launch = first - Compiled::firstRegion});
            canvas.picture() == workspace_.canvas().picture()
                ? workspace_.canvas().highlight(nodesAtPlace(), {})
                : markPlace();
            return;
        }
        if (first < document_.draft()->fusions().candidates.size()) {
            isTravelling_ = false;
            arrive({{},
                    place_.candidate && std::ranges::count(ids, *place_.candidate) > 0 ? place_.candidate
                                                                                       : first});
            markPlace();
            candidates_->show(place_.candidate);
            return;
        }
    }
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
    }
}

void Navigator::follow(Target target, std::size_t number) {
    if (shownOfOther() && target == Target::Shown) { // The links are those of the other recording.
        if (const NodeId before = workspace_.twin().picture()->recorded(NodeId(number))) {
            const NodeId after = comparison_->diff->before.counterparts.at(before.index());
            go({after, {}, after ? NodeId() : before});
        }
    } else if (target == Target::Candidate) {
        goToCandidate(number);
    } else if (target == Target::Kernel) {
        go({.launch = number});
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

QString Navigator::detailsOf(NodeId shown) const {
    const Canvas& canvas = workspace_.canvas();
    const Picture& picture = *canvas.picture();
    const View& view = picture.scene.view;
    if (const auto several = isTravelling_ ? std::nullopt : describeSeveralSelected(canvas)) {
        return *several;
    }
    if (!shown) {
        return describeRecording(*picture.shown, *document_.index());
    }
    const Graph& recording = *document_.opened()->graph;
    return describeNode(*picture.shown, shown, view.copiesOf(view.boxOf(shown)), [&](Sheet& sheet) {
        if (place_.node && !shownOnly_) {
            sheet.add(explainNode(recording, document_.index()->findings, place_.node));
        }
        if (place_.node && recording.isOp(place_.node) && recording.op(place_.node).phase == Phase::Forward &&
            !shownOnly_ && document_.isSearched()) {
            addFusionsOf(sheet, recording, *document_.draft(), place_.node);
        }
    });
}

void Navigator::describe() {
    const std::shared_ptr<const Picture>& picture = workspace_.canvas().picture();
    const Graph& recording = *document_.opened()->graph;
    if (!picture || arrived_) {
        return;
    }
    const NodeId shown = shownOnly_    ? shownOnly_
                         : place_.node ? picture->shown->shownAs[place_.node]
                                       : NodeId();
    NodeId node = place_.node;
    const std::optional<std::size_t> candidate = shownOnly_ ? std::nullopt : place_.candidate;
    candidates_->show(candidate);
    panels_.fusions->showCandidate(candidate);
    if (candidate) {
        node = document_.draft()->fusions().candidates[*candidate].ops.front();
    } else if (const auto& compiled = document_.index()->findings.compiled; compiled && place_.launch) {
        Sheet sheet(compiled->labelOf(compiled->launches[*place_.launch].ops),
                    compiled->kernelOf(*place_.launch).name);
        sheet.add(kernelSections(*compiled, *place_.launch));
        panels_.inspector->showDetails(sheet.html());
    } else if (const NodeId other = shownOfOther()) {
        panels_.inspector->showDetails(describeNode(*workspace_.twin().picture()->shown, other));
    } else {
        panels_.inspector->showDetails(detailsOf(shown));
    }
    workspace_.showPath(node);
    panels_.layers->showLayer(!node || recording.isLayer(node) ? node : recording.parent(node));
    panels_.memory->showOp(node);
    emit placeChanged();
}

std::vector<NodeId> Navigator::selectedNodes() const {
    return recordedSelection(workspace_.canvas());
}

void Navigator::toggleSelected(bool deep) {
    const Canvas& canvas = workspace_.canvas();
    if (const BoxId box = canvas.selection(); box && canvas.picture()->scene.view[box].opens()) {
        toggle(canvas, box, deep);
    }
}

void Navigator::toggle(const Canvas& canvas, BoxId box, bool deep) {
    PictureOptions options = document_.options();
    toggleBox(canvas.picture()->scene.view, box, deep, options.view);
    document_.setOptions(options);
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
