#include "ui/window/navigator.h"

#include "ui/panels/details.h"

#include <QHeaderView>
#include <QScopedValueRollback>
#include <QTreeView>

namespace fusescope {

Navigator::Navigator(Document& document, Canvas& canvas, Inspector& inspector, QTreeView& layers,
                     QObject* parent)
    : QObject(parent), document_(document), canvas_(canvas), inspector_(inspector), layers_(layers) {
    layers_.setModel(&layerModel_);
    layers_.header()->resizeSection(0, 130);
    connect(&document, &Document::recordingChanged, this, &Navigator::onRecording);
    connect(&document, &Document::pictureChanged, this, &Navigator::onPicture);
    connect(&canvas, &Canvas::selectionChanged, this, &Navigator::onSelection);
    connect(&canvas, &Canvas::toggled, this, &Navigator::toggle);
    connect(&inspector, &Inspector::nodeClicked, this, [this](NodeId shown) {
        const std::shared_ptr<const Picture> picture = document_.picture();
        if (picture->stage.graph->isTensor(shown) || !picture->recorded(shown)) {
            inspector_.showDetails(describeNode(*picture->stage.graph, shown));
        } else {
            goal_ = {{picture->recorded(shown)}};
            pursue();
        }
    });
    connect(layers_.selectionModel(), &QItemSelectionModel::currentRowChanged, this,
            [this](const QModelIndex& index) {
                if (!isSyncing_ && index.isValid()) {
                    goal_ = {{LayerModel::layerAt(index)}};
                    pursue();
                }
            });
}

void Navigator::goToCandidate(std::size_t candidate) {
    const Candidate& chosen = document_.fusions()->candidates[candidate];
    goal_ = {chosen.ops, chosen.refusal ? chosen.refusal->obstacle : NodeId(), true};
    candidate_ = candidate;
    pursue();
}

void Navigator::onRecording() {
    const QScopedValueRollback syncing(isSyncing_, true);
    const std::shared_ptr<const Graph>& graph = document_.opened()->graph;
    layerModel_.setGraph(graph);
    if (layerModel_.rowCount() == 1) {
        layers_.expand(layerModel_.index(0, 0));
    }
    isNewRecording_ = true;
    candidate_.reset();
    goal_.reset();
    if (const auto& failure = graph->info().failure; failure && failure->node) {
        goal_ = {{failure->node}};
    }
}

void Navigator::onPicture() {
    {
        const QScopedValueRollback syncing(isSyncing_, true);
        if (std::exchange(isNewRecording_, false)) {
            canvas_.reset(document_.picture());
        } else {
            canvas_.replace(document_.picture());
        }
    }
    pursue();
}

void Navigator::onSelection() {
    if (!isSyncing_) {
        candidate_.reset();
        goal_.reset();
    }
    const std::shared_ptr<const Picture> picture = document_.picture();
    if (!picture) {
        return;
    }
    const Graph& recording = *document_.opened()->graph;
    if (candidate_) {
        inspector_.showDetails(
            describeCandidate(recording, document_.fusions()->candidates[*candidate_], picture->shownAs));
        return;
    }
    const NodeId node = canvas_.selection() ? picture->scene.view[canvas_.selection()].node : NodeId();
    inspector_.showDetails(node ? describeNode(*picture->stage.graph, node)
                                : describeRecording(*picture->stage.graph));
    if (!isSyncing_) {
        const QScopedValueRollback syncing(isSyncing_, true);
        const NodeId recorded = picture->recorded(node);
        layers_.setCurrentIndex(layerModel_.indexOf(
            !recorded || recording.isLayer(recorded) ? recorded : recording.parent(recorded)));
    }
}

void Navigator::toggle(BoxId box, bool deep) {
    const View& view = document_.picture()->scene.view;
    const Graph& graph = *view.graph;
    const NodeId layer = view[box].node;
    const bool open = view[box].kind == BoxKind::ClosedLayer;
    PictureOptions options = document_.options();
    options.view.opened[keyOf(graph, layer)] = open;
    for (const NodeId id : graph.ids() | std::views::take(deep ? graph.size() : 0)) {
        if (graph.isLayer(id) && commonLayer(graph, id, layer) == layer) {
            options.view.opened[keyOf(graph, id)] = open;
        }
    }
    document_.setOptions(options);
}

/// Opens one level at a time, because the box that hides a node may be the copy that it is folded onto.
void Navigator::pursue() {
    if (!goal_) {
        return;
    }
    const std::shared_ptr<const Picture> picture = document_.picture();
    const Graph& graph = *picture->stage.graph;
    const View& view = picture->scene.view;
    PictureOptions options = document_.options();
    bool waits = false;
    for (const NodeId node : goal_->nodes) {
        const BoxId box = picture->boxOf(node);
        if (box && view[box].kind == BoxKind::ClosedLayer &&
            graph.depth(picture->shownAs[node.index()]) > graph.depth(view[box].node)) {
            options.view.opened[keyOf(graph, view[box].node)] = waits = true;
        }
    }
    if (waits) {
        document_.setOptions(options);
        return;
    }
    const Goal goal = std::move(*goal_);
    goal_.reset();
    const QScopedValueRollback syncing(isSyncing_, true);
    if (goal.isCandidate) {
        canvas_.select({});
        canvas_.highlight(goal.nodes, goal.obstacle);
    } else {
        candidate_.reset();
        canvas_.select(picture->boxOf(goal.nodes.front()));
        if (const NodeId shown =
                picture->shownAs[goal.nodes.front().index()]) { // It may have no box of its own.
            inspector_.showDetails(describeNode(graph, shown));
        }
    }
    canvas_.bringIntoView(goal.nodes);
}

} // namespace fusescope
