#include "tests/graph/geometry_checks.h"

#include "graph/layout/text_layout.h"

#include <cmath>
#include <fmt/format.h>

namespace fusescope::testing {
namespace {

constexpr double slack = 0.05;

bool holds(const Rect& outer, const Rect& inner) {
    return outer.grown(slack).contains(inner.corner()) &&
           outer.grown(slack).contains({inner.right(), inner.bottom()});
}

/// The path as short straight pieces, each as the rectangle around it.
std::vector<Rect> piecesOf(const Path& path, Point origin) {
    std::vector<Rect> pieces;
    Point at;
    const auto lineTo = [&](Point to) {
        pieces.push_back(Rect{at.x, at.y}.united({to.x, to.y}).moved(origin).grown(0.01));
        at = to;
    };
    for (const Segment& segment : path) {
        const Point start = at;
        for (int step = 1; segment.kind == Segment::Kind::Curve && step < 12; ++step) {
            const double t = step / 12.0;
            const auto blend = [&](double Point::* axis) {
                return (std::pow(1 - t, 3) * start.*axis) +
                       (3 * t * (1 - t) * std::lerp(segment.first.*axis, segment.second.*axis, t)) +
                       (t * t * t * segment.to.*axis);
            };
            lineTo({blend(&Point::x), blend(&Point::y)});
        }
        if (segment.kind == Segment::Kind::Move) {
            at = segment.to;
        } else {
            lineTo(segment.to);
        }
    }
    return pieces;
}

class Checker {
public:
    explicit Checker(const Scene& scene) : scene_(scene), view_(scene.view), pieces_(view_.links.size()) {}

    std::vector<std::string> run() && {
        for (const BoxId id : view_.ids()) {
            if (view_[id].kind == BoxKind::Region) {
                checkRegion(id);
            }
            if (view_[id].isFrame()) {
                checkFrame(id);
            } else {
                checkText(id);
            }
        }
        for (std::size_t link = 0; link < view_.links.size(); ++link) {
            checkLink(view_.links[link], pieces_[link]);
        }
        return std::move(faults_);
    }

private:
    void expect(bool condition, std::string_view fault, BoxId box) {
        if (!condition) {
            faults_.push_back(
                fmt::format("{}: box {}, {}", fault, box.index(), labelOf(view_, box).title.left));
        }
    }

    void checkFrame(BoxId id) {
        const Rect& frame = scene_.rect(id);
        const ScopeLayout& layout = *scene_.frames.at(id).layout;
        std::vector<Rect> solids{layout.title.moved(frame.corner())};
        for (const BoxId child : view_[id].children) {
            expect(std::ranges::none_of(
                       solids, [&](const Rect& other) { return other.intersects(scene_.rect(child)); }),
                   "overlap", child);
            solids.push_back(scene_.rect(child));
        }
        expect(id == BoxId(0) || holds(frame, solids.front()), "a title sticks out", id);
        for (const Rect& solid : solids | std::views::drop(1)) {
            expect(holds(frame, solid), "a child sticks out", id);
        }
        for (std::size_t wire = 0; wire < layout.routes.size(); ++wire) {
            for (const Rect& piece : piecesOf(layout.routes[wire].path, frame.corner())) {
                expect(holds(frame, piece), "a wire leaves its frame", id);
                expect(std::ranges::none_of(solids,
                                            [&](const Rect& solid) {
                                                return solid.width > 0 &&
                                                       solid.grown(-slack).intersects(piece);
                                            }),
                       "a wire crosses a box or a title", id);
                pieces_[scene_.frames.at(id).links[wire]].push_back(piece);
            }
        }
    }

    /// Its frame keeps all else out, and its chip is that frame's title, so those are checked as any frame's
    /// are.
    void checkRegion(BoxId id) {
        const Mark& mark = view_.marks.all.at(view_[id].mark);
        const TextLayout chip = layOutTitle(labelOf(view_, id), false);
        expect(holds(scene_.titleOf(id), chip.badge.value().moved(scene_.titleOf(id).corner())),
               "a chip sticks out", id);
        expect(std::ranges::count(mark.frames, id) == 1, "a region is not its mark's", id);
        expect(std::ranges::none_of(view_[id].children, [&](BoxId child) { return view_[child].isFrame(); }),
               "a region holds a frame", id);
    }

    void checkText(BoxId id) {
        const Rect box{0, 0, scene_.rect(id).width, scene_.rect(id).height};
        std::vector<Rect> taken;
        for (const TextRun& run : layOutLabel(labelOf(view_, id)).runs) {
            const double width = textWidth(run.text, run.font);
            const Rect ink{run.at.x - (width * static_cast<int>(run.align) / 2),
                           run.at.y - (run.font.size * 0.75), width, run.font.size};
            expect(holds(box, ink) &&
                       std::ranges::none_of(taken, [&](const Rect& other) { return other.intersects(ink); }),
                   "text does not fit", id);
            taken.push_back(ink);
        }
    }

    /// Follows touching pieces from the source, and expects to arrive at every target.
    void checkLink(const Link& link, std::vector<Rect> pieces) {
        std::vector<Rect> reached{scene_.rect(link.from)};
        for (std::size_t next = 0; next < reached.size(); ++next) {
            const Rect near = reached[next].grown(slack);
            const auto touching =
                std::ranges::partition(pieces, [&](const Rect& piece) { return !piece.intersects(near); });
            reached.insert(reached.end(), touching.begin(), touching.end());
            pieces.erase(touching.begin(), touching.end());
        }
        expect(pieces.empty(), "a wire is broken", link.from);
        const Rect& from = scene_.rect(link.from);
        for (const BoxId target : link.to) {
            const Rect& to = scene_.rect(target);
            expect(std::ranges::any_of(reached | std::views::drop(1),
                                       [&](const Rect& piece) { return piece.intersects(to.grown(2.5)); }),
                   "a wire does not arrive", target);
            expect(view_.options.sideways ? from.right() < to.x : from.bottom() < to.y,
                   "a wire points backward", target);
        }
    }

    const Scene& scene_;
    const View& view_;
    std::vector<std::vector<Rect>> pieces_;
    std::vector<std::string> faults_;
};

} // namespace

std::vector<std::string> faultsOf(const Scene& scene) {
    return Checker(scene).run();
}

} // namespace fusescope::testing
