#include "graph/layout/tags.h"

#include "graph/view/style.h"
#include <utility>

namespace fusescope {
namespace {

constexpr double tagHeight = 9;
constexpr double tagGap = 2;
constexpr double longWire = 130;
constexpr std::size_t mostTaggedLinks = 2000;

/// Whether the box that it starts at shows its type.
bool isToldAtSource(const View& view, const Link& link) {
    const Box& box = view[link.from];
    const NodeId told = box.contents              ? box.contents->result
                        : box.kind == BoxKind::Op ? view.graph->op(box.node).firstResult
                                                  : box.node;
    return link.tensors == 1 &&
           (told == link.node || (told && view.graph->type(told).shape == view.graph->type(link.node).shape &&
                                  view.graph->type(told).dtype == view.graph->type(link.node).dtype));
}

class Tagger {
public:
    explicit Tagger(Scene& scene) : scene_(scene), view_(scene.view), stretches_(view_.links.size()) {
        for (const BoxId id : view_.ids()) {
            if (view_[id].isFrame()) {
                survey(id);
            }
        }
    }

    void run() {
        for (const bool isTold : {false, true}) {
            for (std::size_t link = 0; link < view_.links.size(); ++link) {
                const Link& own = view_.links[link];
                if (own.kind == EdgeKind::Data && isToldAtSource(view_, own) == isTold &&
                    !appearanceOf(view_, own).label) {
                    tag(link, isTold ? longWire : 0);
                }
            }
        }
    }

private:
    /// A straight piece of a wire, along the flow.
    struct Stretch {
        BoxId frame;
        Point start;
        double length = 0;
    };

    void survey(BoxId id) {
        const Scene::Frame& frame = scene_.frames.at(id);
        const Point origin = scene_.rect(id).corner();
        std::vector<Rect>& solids = solids_[id];
        solids.push_back(scene_.titleOf(id));
        for (const BoxId child : view_[id].children) {
            const Rect& rect = scene_.rect(child);
            solids.push_back(rect.united(rect.moved(view_[child].copies > 1 ? Point{6, 6} : Point())));
        }
        for (std::size_t wire = 0; wire < frame.links.size(); ++wire) {
            Point at;
            for (const Segment& segment : frame.layout->routes[wire].path) {
                const Point from = std::exchange(at, segment.to + origin);
                if (segment.kind != Segment::Kind::Move) {
                    solids.push_back(Rect{from.x, from.y}.united({at.x, at.y}).grown(0.5));
                }
                if (segment.kind == Segment::Kind::Line &&
                    (view_.options.sideways ? from.y == at.y : from.x == at.x)) {
                    stretches_[frame.links[wire]].push_back({id, from, at.x - from.x + at.y - from.y});
                }
            }
        }
    }

    void tag(std::size_t link, double leastLength) {
        const std::string text = tooltipOf(view_, view_.links[link]);
        const double width = textWidth(text, tagFont);
        std::ranges::stable_sort(stretches_[link], std::greater(), &Stretch::length);
        for (const auto& [frame, start, length] : stretches_[link]) {
            std::vector<Rect> places;
            const double along = (length - width) / 2;
            for (const double side : {tagGap, -tagGap - tagHeight}) {
                if (length >= std::max(leastLength, width + 16)) {
                    places.push_back(view_.options.sideways
                                         ? Rect{start.x + along, start.y - side - tagHeight, width, tagHeight}
                                         : Rect{start.x + side, start.y + along, tagHeight, width});
                }
            }
            for (const double side : {4.0, -4 - width}) {
                if (leastLength == 0 && !view_.options.sideways && length > tagHeight + 4) {
                    places.push_back(
                        {start.x + side, start.y + ((length - tagHeight) / 2) - 1, width, tagHeight});
                }
            }
            for (const Rect& place : places) {
                if (isFree(frame, place)) {
                    const bool isTurned = place.height != tagHeight;
                    const Point at = place.corner() + (isTurned ? Point{2.2, 0} : Point{0, tagHeight - 1.5});
                    scene_.tags[link] = {
                        frame, {text, at, tagFont, Ink::Muted, Align::Left, isTurned}, place};
                    solids_[frame].push_back(place);
                    return;
                }
            }
        }
    }

    [[nodiscard]] bool isFree(BoxId frame, const Rect& place) const {
        const Rect room = scene_.rect(frame).grown(-2);
        return room.contains(place.corner()) && room.contains({place.right(), place.bottom()}) &&
               std::ranges::none_of(solids_.at(frame),
                                    [&](const Rect& solid) { return solid.intersects(place); });
    }

    Scene& scene_;
    const View& view_;
    std::vector<std::vector<Stretch>> stretches_; ///< By link.
    std::map<BoxId, std::vector<Rect>> solids_;   ///< By frame.
};

} // namespace

void addTags(Scene& scene) {
    const ViewOptions& options = scene.view.options;
    if (scene.view.links.size() <= mostTaggedLinks && !options.tensorNodes &&
        (!options.style || options.style->font.empty())) {
        Tagger(scene).run();
    }
}

} // namespace fusescope
