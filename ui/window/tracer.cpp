#include "ui/window/tracer.h"

#include "graph/api/finding.h"
#include "ui/canvas/canvas.h"

namespace fusescope {

void Tracer::setDirection(std::optional<bool> upstream) {
    upstream_ = upstream;
    update();
}

void Tracer::update() {
    const std::shared_ptr<const Picture> picture = canvas_.picture();
    std::vector<NodeId> starts;
    for (const BoxId box : canvas_.selected()) {
        const Box& own = picture->scene.view[box];
        if (own.card) {
            starts.insert(starts.end(), own.card->members.begin(), own.card->members.end());
        }
        for (const BoxId part : own.kind == BoxKind::Region ? own.children : std::vector{box}) {
            const NodeId node = picture->scene.view[part].node;
            if (node) {
                starts.push_back(node);
            }
        }
    }
    if (!upstream_ || starts.empty()) {
        job_.stop();
        canvas_.setSpotlight(nullptr);
        return;
    }
    job_.start([=, this, upstream = *upstream_](const Job::Channel&) {
        return [this, lit = std::make_shared<const Spotlight>(trace(picture->scene.view, starts, upstream))] {
            canvas_.setSpotlight(lit);
        };
    });
}

} // namespace fusescope
