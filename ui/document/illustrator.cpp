#include "ui/document/illustrator.h"

#include "graph/core/text.h"
#include "graph/view/style.h"
#include "ui/document/layout_helper.h"
#include "ui/document/programs.h"

#include <format>

namespace fusescope {

NodeId Picture::recorded(NodeId shown) const {
    if (shown && stage.graph->isOp(shown)) {
        const std::vector<NodeId> ops = stage.recordedOps({&shown, 1});
        return ops.empty() ? NodeId() : ops.front();
    }
    return shown ? stage.recorded[shown.index()] : NodeId();
}

BoxId Picture::boxOf(NodeId recorded) const {
    NodeId id = recorded.index() < shownAs.size() ? shownAs[recorded.index()] : NodeId();
    while (id && !scene.view.boxOf[id.index()]) {
        id = stage.graph->parent(id);
    }
    return id ? scene.view.boxOf[id.index()] : BoxId();
}

std::string Picture::warning() const {
    return scene.fallbacks == 0 ? std::string()
                                : std::format("Graphviz failed on {}, which got a plainer layout.",
                                              plural(scene.fallbacks, "layer"));
}

const Fusions& Illustrator::fusions() {
    std::call_once(found_, [this] { fusions_ = findFusions(recording_, rules_); });
    return fusions_;
}

Picture Illustrator::draw(const PictureOptions& options, const std::stop_token& stop) {
    const std::scoped_lock lock(drawing_);
    if (!stage_.graph || stagePlan_ != options.plan) {
        stage_ =
            options.plan.empty() ? Stage::of(recording_) : applyPlan(recording_, fusions(), options.plan);
        stagePlan_ = options.plan;
    }
    std::vector<NodeId> shown = shownAs(stage_, recording_->size());
    ViewOptions viewOptions = options.view;
    if (viewOptions.style) {
        viewOptions.style = std::make_shared<const Style>(viewOptions.style->renumbered(shown));
    }
    View view = makeView(stage_.graph, viewOptions);
    Marks marks = options.outlines ? markCandidates(view, stage_, fusions(), options.plan) : Marks();
    LayoutHelper engine(helperProgram("fusescope-layout"), stop);
    return {stage_, std::move(shown), layOut(std::move(view), std::move(marks), engine, cache_, stop)};
}

} // namespace fusescope
