#include "graph/layout/picking.h"

#include "graph/layout/chips.h"
#include <cmath>

namespace fusescope {
namespace {

double distanceTo(Point point, Point a, Point b) {
    const Point along{b.x - a.x, b.y - a.y};
    const double length = (along.x * along.x) + (along.y * along.y);
    const double share =
        length > 0
            ? std::clamp((((point.x - a.x) * along.x) + ((point.y - a.y) * along.y)) / length, 0.0, 1.0)
            : 0;
    return std::hypot(a.x + (share * along.x) - point.x, a.y + (share * along.y) - point.y);
}

double distanceTo(Point point, const Path& path) {
    constexpr int pieces = 8;
    double least = HUGE_VAL;
    Point at;
    for (const Segment& segment : path) {
        const Point start = at;
        for (int piece = 1; segment.kind == Segment::Kind::Curve && piece < pieces; ++piece) {
            const double t = static_cast<double>(piece) / pieces;
            const auto cubic = [&](double Point::* axis) {
                const double middle = std::lerp(segment.first.*axis, segment.second.*axis, t);
                return std::lerp(std::lerp(std::lerp(start.*axis, segment.first.*axis, t), middle, t),
                                 std::lerp(middle, std::lerp(segment.second.*axis, segment.to.*axis, t), t),
                                 t);
            };
            const Point next{cubic(&Point::x), cubic(&Point::y)};
            least = std::min(least, distanceTo(point, at, next));
            at = next;
        }
        least =
            segment.kind == Segment::Kind::Move ? least : std::min(least, distanceTo(point, at, segment.to));
        at = segment.to;
    }
    return least;
}

} // namespace

std::vector<BoxId> childrenIn(const Scene& scene, BoxId frame, const Rect& area, std::size_t most) {
    std::vector<BoxId> found;
    if (scene.view[frame].isFrame()) {
        scene.frames.at(frame).layout->childTree.visit(
            area.moved({-scene.rect(frame).x, -scene.rect(frame).y}),
            [&](std::size_t i) {
                if (const BoxId child = scene.view[frame].children[i];
                    found.size() < most && scene.rect(child).intersects(area)) {
                    found.push_back(child);
                }
            },
            [&](const Rect&) { return found.size() >= most; });
    }
    return found;
}

BoxId boxAt(const Scene& scene, Point point) {
    BoxId found;
    for (std::vector<BoxId> hits;
         !(hits = childrenIn(scene, found ? found : BoxId(0), Rect{point.x, point.y}.grown(0.01), 1))
              .empty();) {
        found = hits.front();
    }
    return found;
}

std::optional<Rect> rectOf(const Scene& scene, Control control) {
    const Box& box = scene.view[control.box];
    const Rect& rect = scene.rect(control.box);
    const auto inScene = [](const std::optional<Rect>& part, Point corner) {
        return part ? std::optional(part->moved(corner)) : part;
    };
    if (control.kind == Control::Kind::Opener) {
        return box.opens() ? std::optional(openerOf(rect)) : std::nullopt;
    }
    if (control.kind == Control::Kind::Count) {
        return box.contents ? inScene(layOutLabel(labelOf(scene.view, control.box)).note, rect.corner())
                            : std::nullopt;
    }
    if (box.kind != BoxKind::Region) {
        return std::nullopt;
    }
    const Rect title = scene.titleOf(control.box);
    if (control.kind == Control::Kind::Chip) {
        return title;
    }
    const bool ticks = scene.view.marks.all[box.mark].region.state < RegionState::Blocked;
    return ticks ? std::optional(signOf(title.corner())) : std::nullopt;
}

std::optional<Control> controlAt(const Scene& scene, Point point) {
    using enum Control::Kind;
    // An opener stands out from its box, on the top right corner.
    for (const BoxId box : {boxAt(scene, point), boxAt(scene, point + Point{-7, 7})}) {
        for (const Control::Kind kind : {Opener, Count, Tick, Chip}) {
            if (const auto rect = box ? rectOf(scene, {kind, box}) : std::nullopt;
                rect && rect->contains(point)) {
                return Control{kind, box};
            }
        }
    }
    return std::nullopt;
}

std::optional<std::size_t> linkNear(const Scene& scene, Point point, double reach) {
    const BoxId box = boxAt(scene, point);
    const BoxId id = box ? box : BoxId(0);
    if (!scene.view[id].isFrame()) {
        return std::nullopt;
    }
    const Scene::Frame& frame = scene.frames.at(id);
    const Point local{point.x - scene.rect(id).x, point.y - scene.rect(id).y};
    std::optional<std::size_t> nearest;
    frame.layout->routeTree.visit(Rect{local.x, local.y}.grown(reach), [&](std::size_t wire) {
        const ScopeLayout::Route& route = frame.layout->routes[wire];
        if (const double distance =
                route.bounds.grown(reach).contains(local) ? distanceTo(local, route.path) : reach;
            distance < reach) {
            reach = distance;
            nearest = frame.links[wire];
        }
    });
    return nearest;
}

} // namespace fusescope
