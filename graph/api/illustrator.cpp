#include "graph/api/illustrator.h"

#include "graph/analysis/axes.h"
#include "graph/api/annotations.h"
#include "graph/api/background.h"
#include "graph/api/index.h"
#include "graph/core/text.h"
#include "graph/fusion/plan/apply.h"
#include "graph/fusion/plan/plan_regions.h"
#include "graph/fusion/plan/rewriter.h"
#include "graph/view/layer_tree.h"
#include "graph/view/style.h"

#include <fmt/format.h>

namespace fusescope {

RecordedId Picture::recorded(NodeId id) const {
    if (id && graph().isOp(id) && graph().op(id).fusion) {
        return graph().op(id).fusion->parts.front().op;
    }
    return id ? shown->stage.recorded[id] : RecordedId();
}

NodeId Picture::shownAs(NodeId recorded) const {
    return recorded.index() < shown->shownAs.size() ? shown->shownAs[recorded] : NodeId();
}

BoxId Picture::boxOf(NodeId recorded) const {
    NodeId id = shownAs(recorded);
    while (id && !scene.view.boxOf(id)) {
        id = graph().parent(id);
    }
    return id ? scene.view.boxOf(id) : BoxId();
}

std::string Picture::warning() const {
    return scene.fallbacks == 0 ? std::string()
                                : fmt::format("Graphviz failed on {}, which got a plainer layout.",
                                              plural(scene.fallbacks, "layer"));
}

std::span<const Picture::Neighbour> Picture::neighbours(BoxId box, bool forward) const {
    return std::ranges::equal_range(joined.at(forward ? 1 : 0), box, {}, &Neighbour::box);
}

std::shared_ptr<Illustrator> Illustrator::forWindow(std::shared_ptr<const Graph> recording,
                                                    CommandLine layoutProgram) {
    std::shared_ptr<Illustrator> illustrator(new Illustrator(std::move(recording), std::move(layoutProgram)),
                                             deleteInBackground<Illustrator>);
    illustrator->forWindow_ = true;
    return illustrator;
}

const FirstPicture& Illustrator::firstChoice(ViewOptions options, Engine& engine,
                                             const std::stop_token& stop) {
    options.axes = plain_->axes;
    options.colourBy = ColourBy::Category;
    options.changes.reset();
    options.heat.reset();
    if (const auto question = std::pair(options.only, options.call); !firstChoices_.contains(question)) {
        std::shared_ptr<const LayerTree> own;
        std::shared_ptr<const LayerTree>* tree = shown_ == plain_ ? &layerTree_ : &own;
        firstChoices_[question] = chooseLayers(*plain_->stage.graph, options, [&](const ViewOptions& tried) {
            return layOut(makeView(plain_->stage.graph, tried, tree), engine, cache_, stop);
        });
    }
    return firstChoices_.at({options.only, options.call});
}

namespace {

std::shared_ptr<const std::map<NodeId, std::string>> remarksOf(const Proof& proof, const Shown& shown) {
    std::map<NodeId, std::string> remarks;
    for (const auto& [op, note] : proof.lowered) {
        const NodeId node = op.index() < shown.shownAs.size() ? shown.shownAs[op] : NodeId();
        // An estimate that did not run was lowered as its ops.
        if (node && shown.stage.graph->isOp(node) &&
            (!shown.stage.graph->op(node).fusion->body || note.ends_with(generatedNote))) {
            remarks[node] = note;
        }
    }
    return std::make_shared<const std::map<NodeId, std::string>>(std::move(remarks));
}

/// If the one layer to show has lost its ops to a fusion, the layer around it is shown.
ViewOptions widenedIfFusedAway(ViewOptions options, const Graph& graph) {
    NodeId layer = onlyLayer(graph, options);
    while (layer && graph.rangeOf(layer).size() == 0 && graph.parent(layer)) {
        layer = graph.parent(layer);
        std::tie(options.only, options.call) = keyOf(graph, layer);
    }
    return options;
}

void listNeighbours(Picture& picture) {
    const std::vector<Link>& links = picture.scene.view.links;
    for (std::uint32_t link = 0; link < links.size(); ++link) {
        for (const BoxId target : links[link].to) {
            picture.joined[0].push_back({target, links[link].from, link});
            picture.joined[1].push_back({links[link].from, target, link});
        }
    }
    for (std::vector<Picture::Neighbour>& neighbours : picture.joined) {
        std::ranges::stable_sort(neighbours, {}, &Picture::Neighbour::box);
    }
}

/// For some phases of a training step. Where several nodes stand for one layer, the first has its id.
std::shared_ptr<const std::vector<RecordedId>> recordedIdsOf(const Stage& stage,
                                                             const Renumbering<NodeId>& shownAs) {
    std::vector<RecordedId> ids(stage.graph->size());
    for (const NodeId id : stage.graph->ids()) {
        if (const RecordedId recorded = stage.recorded[id]; recorded && shownAs[recorded] == id) {
            ids[id.index()] = recorded;
        }
    }
    return std::make_shared<const std::vector<RecordedId>>(std::move(ids));
}

} // namespace

std::shared_ptr<const Shown> Illustrator::show(Stage stage) const {
    Renumbering<NodeId> shownAs = stage.shownAs(recording_->size());
    auto index = stage.graph == recording_ || !forWindow_ ? index_ : freedInBackground(Index(stage.graph));
    auto axes = stage.graph == recording_
                    ? axes_
                    : std::make_shared<const Axes>(axes_->renumbered(*stage.graph, stage.recorded));
    // A fused graph has a JSON export of its own.
    auto exportedIds =
        stage.graph != recording_ && stage.matchCount == 0 ? recordedIdsOf(stage, shownAs) : nullptr;
    return std::make_shared<const Shown>(std::move(stage), std::move(shownAs), std::move(axes),
                                         std::move(index), std::move(exportedIds));
}

void Illustrator::begin() {
    axes_ = std::make_shared<const Axes>(*recording_);
    index_ = forWindow_ ? freedInBackground(Index(recording_)) : nullptr;
    shown_ = plain_ = show(Stage::of(recording_));
    if (recording_->info().compilation) {
        kernels_ = RegionPool::of(compiled_.emplace(*recording_).regions());
    }
}

const Overlay* Illustrator::kernelOverlay() {
    if (!overlay_ || &overlay_->pool != &kernels_) {
        overlay_.emplace(*shown_->stage.graph, kernels_, shown_->shownAs).pick(kernels_.all());
    }
    return &*overlay_;
}

const Overlay* Illustrator::candidateOverlay(const Choices& choices, const Plan& ticked,
                                             const std::shared_ptr<const Proof>& proof) {
    if (outlined_.fusions != choices.fusions || outlinedProof_ != proof) {
        overlay_.reset();
        candidates_ = poolOf(*recording_, *choices.fusions, proof.get());
        outlined_ = {choices.fusions};
        outlinedProof_ = proof;
    }
    const bool isNew = !overlay_ || &overlay_->pool != &candidates_;
    if (isNew) {
        overlay_.emplace(*shown_->stage.graph, candidates_, shown_->shownAs);
    }
    if (isNew || outlined_.plan != choices.plan || ticked_ != ticked) {
        overlay_->pick(picksOf(candidates_, *choices.fusions, ticked, choices.plan));
        outlined_ = choices;
        ticked_ = ticked;
    }
    return &*overlay_;
}

Picture Illustrator::draw(const PictureOptions& options, const Choices& choices,
                          const std::stop_token& stop) {
    const std::scoped_lock lock(drawing_);
    if (!plain_) {
        begin();
    }
    const Phases phases = recording_->isTrainingStep() ? options.view.phases : Phases::Forward;
    const Plan none;
    const Plan& plan = options.fused && phases == Phases::Forward ? choices.plan : none;
    if (plan != applied_.plan || phases != phases_ ||
        (!plan.empty() && (choices.fusions != applied_.fusions || options.times != shown_->stage.times))) {
        layerTree_.reset();
        overlay_.reset();
        applied_ = {};
        phases_ = phases;
        shown_ = phases == Phases::Forward ? plain_ : show(Stage::of(recording_, phases));
        if (!plan.empty()) {
            shown_ = show(withFeedersFolded(applyPlan(recording_, *choices.fusions, plan, allRules(),
                                                      options.times, Bodies::Empty, stop)));
            applied_ = choices;
        }
    }
    const bool showsKernels = options.kernels && compiled_ && plan.empty();
    const ViewOptions asked =
        forWindow_ && !plan.empty() ? widenedIfFusedAway(options.view, *shown_->stage.graph) : options.view;
    ViewOptions viewOptions = asked;
    viewOptions.axes = shown_->axes;
    viewOptions.exportedIds = shown_->exportedIds;
    if (options.proof && !plan.empty() && options.proof->plan == plan) {
        viewOptions.remarks = remarksOf(*options.proof, *shown_);
    }
    if (!viewOptions.heat && viewOptions.colourBy > ColourBy::Dtype) {
        std::shared_ptr<const Heat>& heat = heats_[viewOptions.colourBy];
        viewOptions.heat = heat =
            heat ? heat : std::make_shared<const Heat>(heatOf(*recording_, viewOptions.colourBy));
    }
    addAnnotations(viewOptions, *recording_, showsKernels ? &*compiled_ : nullptr, shown_->shownAs,
                   shown_->stage.graph->size());
    if (viewOptions.style) {
        viewOptions.style = std::make_shared<const Style>(viewOptions.style->renumbered(shown_->shownAs));
    }
    // The window's ticks show on the original too. An export has none but what it draws fused.
    const Overlay* overlay = showsKernels ? kernelOverlay()
                             : options.outlines
                                 ? candidateOverlay(choices, forWindow_ ? choices.plan : plan, options.proof)
                                 : nullptr;
    LayoutHelper engine(layoutProgram_, stop);
    const auto sceneWith = [&](const ViewOptions& wanted) {
        return layOut(makeView(shown_->stage.graph, wanted, &layerTree_, overlay), engine, cache_, stop);
    };
    const auto sceneOf = [&](const FirstPicture& choice) {
        ViewOptions wanted = viewOptions;
        choice.applyTo(wanted);
        openAroundAnnotations(wanted, *shown_->stage.graph);
        return sceneWith(wanted);
    };
    const bool chooses = !viewOptions.depth && !viewOptions.chosen;
    Picture picture{shown_, chooses ? sceneOf(firstChoice(asked, engine, stop)) : sceneWith(viewOptions)};
    // Regions, fused ops and figures take room that the first choice did not allow for.
    const bool hasMore = overlay != nullptr || shown_ != plain_ || viewOptions.colourBy != ColourBy::Category;
    if (chooses && hasMore && viewOptions.paper && !fitsPage(picture.scene)) {
        if (Scene other = sceneOf(chooseLayers(*shown_->stage.graph, viewOptions, sceneWith));
            fitsPage(other)) {
            picture.scene = std::move(other);
        }
    }
    if (forWindow_) {
        listNeighbours(picture);
    }
    return picture;
}

} // namespace fusescope
