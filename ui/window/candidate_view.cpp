#include "ui/window/candidate_view.h"

#include "graph/api/before_after.h"
#include "ui/canvas/painting.h"
#include "ui/panels/candidate_details.h"
#include "ui/panels/inspector.h"
#include "ui/window/fusion_card.h"

namespace fusescope {

CandidateView::CandidateView(Document& document, Canvas& canvas, Inspector& inspector, QObject* parent)
    : QObject(parent), document_(document), canvas_(canvas), inspector_(inspector),
      card_(new FusionCard(document, canvas)) {
    connect(&inspector, &Inspector::drawingOutdated, this, &CandidateView::paint, Qt::QueuedConnection);
}

void CandidateView::show(std::optional<std::size_t> candidate) {
    card_->showCandidate(candidate);
    if (!candidate) {
        return;
    }
    const Draft& draft = *document_.draft();
    if (drawn_ != candidate || fusions_ != draft.choices.fusions) {
        drawn_ = candidate;
        fusions_ = draft.choices.fusions;
        scenes_.reset();
        paint();
        drawing_.start([this, recording = document_.opened()->graph, fusions = fusions_,
                        index = *candidate](const Job::Channel&) {
            return [this, scenes = std::make_shared<const std::vector<Scene>>(
                              beforeAndAfter(recording, *fusions, index))] {
                scenes_ = scenes;
                paint();
            };
        });
    }
    inspector_.showDetails(
        describeCandidate(*document_.index(), draft, *candidate, document_.measured().get()));
}

void CandidateView::paint() {
    Theme theme = canvas_.theme();
    theme.background = inspector_.palette().base().color().rgb() & 0xFFFFFFU;
    theme.font.clear();
    inspector_.setDrawing(
        scenes_ && !scenes_->empty()
            ? renderSequence(*scenes_, theme, inspector_.drawingWidth(), inspector_.devicePixelRatio())
            : QImage());
}

} // namespace fusescope
