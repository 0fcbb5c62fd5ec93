#include "graph/layout/columns.h"

#include "graph/layout/tags.h"

#include <cmath>
#include <utility>

namespace fusescope {
namespace {

constexpr double turnSpacing = 7;    ///< Between wires that run across, below or above a column.
constexpr double gutterSpacing = 13; ///< Between those that run up beside it.
constexpr double headRoom = 20;      ///< That a frame goes on for, above a cut.
constexpr double footRoom = 8;

Point turned(const Scene& scene, Point point) {
    return scene.view.options.sideways ? Point{point.y, point.x} : point;
}

Rect turned(const Scene& scene, const Rect& rect) {
    return scene.view.options.sideways ? Rect{rect.y, rect.x, rect.height, rect.width} : rect;
}

/// Visits each piece of each wire with its ends, whether it is straight along the flow, and its link.
template <class Visit>
void forEachPiece(const Scene& scene, const Visit& visit) {
    for (const auto& [id, frame] : scene.frames) {
        for (std::size_t wire = 0; wire < frame.links.size(); ++wire) {
            Point at;
            for (const Segment& segment : frame.layout->routes[wire].path) {
                const Point from = std::exchange(at, turned(scene, segment.to + scene.rect(id).corner()));
                if (segment.kind != Segment::Kind::Move) {
                    visit(from, at, std::abs(from.x - at.x) < 0.02 && from.y <= at.y, frame.links[wire]);
                }
            }
        }
    }
}

std::vector<double> freeLines(const Scene& scene) {
    constexpr double hair = 0.02;
    std::vector<std::pair<double, double>> taken;
    for (const BoxId id : scene.view.ids() | std::views::drop(1)) {
        const Box& box = scene.view[id];
        const Rect rect = turned(scene, scene.rect(id));
        const double end = rect.bottom() + (box.copies > 1 ? 6 : 0);
        if (!box.isFrame() || box.kind == BoxKind::Region) {
            taken.emplace_back(rect.y - 7, end);
        } else { // Nor between its edge and its first or last box.
            double first = rect.bottom();
            double last = rect.y;
            for (const BoxId child : box.children) {
                first = std::min(first, turned(scene, scene.rect(child)).y);
                last = std::max(last, turned(scene, scene.rect(child)).bottom());
            }
            taken.emplace_back(rect.y - 2, std::max(first, turned(scene, scene.titleOf(id)).bottom()));
            taken.emplace_back(last - 1, end);
        }
    }
    for (BoxId id :
         scene.view.cutsAfter | std::views::keys) { // A graph break's line and number follow the box.
        id = scene.view[scene.view[id].parent].kind == BoxKind::Region ? scene.view[id].parent : id;
        const double end = turned(scene, scene.rect(id)).bottom();
        taken.emplace_back(end, end + 40);
    }
    forEachPiece(scene, [&](Point from, Point to, bool isStraight, std::size_t) {
        if (!isStraight) {
            taken.emplace_back(std::min(from.y, to.y) + (from.y == to.y ? -1 : hair),
                               std::max(from.y, to.y) + hair);
        }
    });
    std::ranges::sort(taken);
    std::vector<double> lines;
    double reached = taken.empty() ? 0 : taken.front().second;
    for (const auto& [begin, end] : taken) {
        if (begin > reached) {
            lines.push_back((begin + reached) / 2);
        }
        reached = std::max(reached, end);
    }
    return lines;
}

std::vector<Columns::Cut> possibleCuts(const Scene& scene) {
    constexpr std::size_t mostCuts = 300;
    const std::vector<double> lines = freeLines(scene);
    std::vector<Columns::Cut> cuts;
    for (std::size_t i = 0; i < lines.size(); i += 1 + (lines.size() / mostCuts)) {
        cuts.push_back({lines[i]});
    }
    const auto between = [&](double begin, double end) {
        return std::span(std::ranges::lower_bound(cuts, begin, {}, &Columns::Cut::y),
                         std::ranges::lower_bound(cuts, end, {}, &Columns::Cut::y));
    };
    forEachPiece(scene,
                 [&](Point from, Point to, bool, std::size_t link) { // A bend may begin right at a cut.
                     for (Columns::Cut& cut : between(from.y, std::max(from.y, to.y))) {
                         cut.wires.emplace_back(from.x, link);
                     }
                 });
    for (const BoxId id : scene.view.ids() | std::views::drop(1)) {
        const Rect rect = turned(scene, scene.rect(id));
        std::ranges::for_each(between(rect.y, rect.bottom()),
                              [&](Columns::Cut& cut) { cut.frames.push_back(id); });
    }
    for (Columns::Cut& cut : cuts) {
        std::ranges::sort(cut.wires);
        cut.wires.erase(std::ranges::unique(cut.wires).begin(), cut.wires.end());
    }
    return cuts;
}

double turnRoom(const Columns::Cut& cut) {
    return turnSpacing * static_cast<double>(cut.wires.size() + 1);
}

/// A line through `corners`, which are rounded.
Path turnsThrough(const Scene& scene, const std::vector<Point>& corners) {
    const auto near = [&](Point corner, Point other) {
        const double share =
            std::min(0.5, 6 / std::max(std::hypot(other.x - corner.x, other.y - corner.y), 1.0));
        return turned(scene, Point{std::lerp(corner.x, other.x, share), std::lerp(corner.y, other.y, share)});
    };
    Path path{{Segment::Kind::Move, turned(scene, corners.front())}};
    for (std::size_t i = 1; i + 1 < corners.size(); ++i) {
        path.push_back({Segment::Kind::Line, near(corners[i], corners[i - 1])});
        path.push_back({Segment::Kind::Curve, near(corners[i], corners[i + 1]), turned(scene, corners[i]),
                        turned(scene, corners[i])});
    }
    path.push_back({Segment::Kind::Line, turned(scene, corners.back())});
    return path;
}

} // namespace

/// Puts each primitive of a scene into its column, and splits the frames and wires that lie in several.
class ColumnSurface : public Surface {
public:
    ColumnSurface(const Columns& columns, const Scene& scene, Surface& surface)
        : cuts_(columns.cuts_), moves_(columns.moves_), scene_(scene), surface_(surface) {}

    void beginGroup(const std::function<Group()>& describe) override { surface_.beginGroup(describe); }
    void endGroup() override { surface_.endGroup(); }

    void rect(const Rect& rect, double radius, std::optional<Colour> fill,
              std::optional<Stroke> stroke) override {
        const std::size_t first = columnOf(rect.corner());
        const std::size_t last = columnOf({rect.right(), rect.bottom()});
        if (first == last) {
            surface_.rect(rect.moved(moveOf(first)), radius, fill, stroke);
            return;
        }
        const Rect whole = turned(scene_, rect);
        for (std::size_t column = first; column <= last; ++column) { // The end at a cut is left open.
            const double top = column == first ? whole.y : cuts_[column - 1].y - headRoom;
            const double bottom = column == last ? whole.bottom() : cuts_[column].y + footRoom;
            const Rect piece{whole.x, top, whole.width, bottom - top};
            const double openTop = column == first ? radius : 0;
            const double openBottom = column == last ? radius : 0;
            surface_.rect(turned(scene_, piece).moved(moveOf(column)), radius, fill, std::nullopt);
            surface_.rect(
                turned(scene_, Rect{whole.x, top + openTop, whole.width, piece.height - openTop - openBottom})
                    .moved(moveOf(column)),
                0, fill, std::nullopt);
            const double open = column == first ? bottom : top;
            const double closed = column == first ? top : bottom;
            Path sides = turnsThrough(
                scene_, {{whole.x, open}, {whole.x, closed}, {whole.right(), closed}, {whole.right(), open}});
            if (column != first && column != last) {
                sides = turnsThrough(scene_, {{whole.x, top}, {whole.x, bottom}});
                std::ranges::copy(turnsThrough(scene_, {{whole.right(), top}, {whole.right(), bottom}}),
                                  std::back_inserter(sides));
            }
            if (stroke) {
                surface_.path(sides, moveOf(column), *stroke);
            }
        }
    }

    void path(const Path& path, Point origin, const Stroke& stroke) override {
        Path moved;
        std::size_t column = 0;
        Point at;
        for (const Segment& segment : path) {
            const Point to = segment.to + origin;
            for (; segment.kind != Segment::Kind::Move && column < columnOf(to); ++column) {
                const Point cut = turned(scene_, Point{turned(scene_, at).x, cuts_[column].y});
                moved.push_back({Segment::Kind::Line, cut + moveOf(column)});
                moved.push_back({Segment::Kind::Move, cut + moveOf(column + 1)});
            }
            column = columnOf(at = to);
            const Point by = origin + moveOf(column);
            moved.push_back({segment.kind, segment.to + by, segment.first + by, segment.second + by});
        }
        surface_.path(moved, {}, stroke);
    }

    void triangle(const std::array<Point, 3>& corners, Colour fill) override {
        const Point by = moveOf(columnOf(corners[0]));
        surface_.triangle({corners[0] + by, corners[1] + by, corners[2] + by}, fill);
    }

    /// A wire's tag is left out if a cut goes through it, since the wire gets one between the columns.
    void text(const TextRun& run, Point origin, Colour colour) override {
        const Point at = run.at + origin;
        const bool mayBeCut = run.font.size == tagFont.size && run.isTurned != scene_.view.options.sideways;
        if (!mayBeCut ||
            columnOf(at) == columnOf(at + turned(scene_, Point{0, textWidth(run.text, run.font)}))) {
            surface_.text(run, origin + moveOf(columnOf(at)), colour);
        }
    }

private:
    [[nodiscard]] std::size_t columnOf(Point point) const {
        return static_cast<std::size_t>(
            std::ranges::lower_bound(cuts_, turned(scene_, point).y, {}, &Columns::Cut::y) - cuts_.begin());
    }
    [[nodiscard]] Point moveOf(std::size_t column) const { return turned(scene_, moves_[column]); }

    const std::vector<Columns::Cut>& cuts_;
    const std::vector<Point>& moves_;
    const Scene& scene_;
    Surface& surface_;
};

Columns::Columns(const Scene& scene, std::vector<Cut> cuts)
    : cuts_(std::move(cuts)), width_(turned(scene, scene.bounds()).width) {
    double top = 0; // Where each column but the first begins.
    for (const Cut& cut : cuts_) {
        top = std::max(top, turnRoom(cut) + headRoom + 8);
    }
    Point end;
    for (std::size_t column = 0; column < count(); ++column) {
        const Cut* above = column > 0 ? &cuts_[column - 1] : nullptr;
        moves_.push_back(
            above == nullptr
                ? Point()
                : Point{end.x + (gutterSpacing * static_cast<double>(above->wires.size())), top - above->y});
        const double foot = column < cuts_.size() ? cuts_[column].y + footRoom + turnRoom(cuts_[column]) + 10
                                                  : turned(scene, scene.bounds()).height;
        end = {moves_.back().x + width_, std::max(end.y, foot + moves_.back().y)};
    }
    size_ = {turned(scene, end).x, turned(scene, end).y};
}

/// Columns should be of one length, and a cut should go through few frames and wires.
std::vector<Columns> Columns::waysToCut(const Scene& scene, std::size_t most) {
    std::vector<Cut> cuts = possibleCuts(scene);
    const double length = turned(scene, scene.bounds()).height;
    cuts.push_back({length});
    std::vector<Columns> ways{Columns(scene)};
    for (std::size_t count = 2; count <= std::min(most, cuts.size()); ++count) {
        const double even = length / static_cast<double>(count);
        const auto costOf = [&](double begin, const Cut& cut) {
            const auto repeats =
                std::ranges::count_if(cut.frames, [&](BoxId frame) { return scene.view[frame].copies > 1; });
            return (500 * std::pow(std::max(0.0, ((cut.y - begin) / even) - 1), 2)) +
                   (100 * std::pow(((cut.y - begin) / even) - 1, 2)) +
                   (12 * static_cast<double>(cut.frames.size())) + (50 * static_cast<double>(repeats)) +
                   (3 * static_cast<double>(cut.wires.size()));
        };
        // By number of columns and last cut: the least cost, and the cut before.
        std::vector best(count, std::vector<std::pair<double, std::size_t>>(cuts.size(), {HUGE_VAL, 0}));
        for (std::size_t last = 0; last < cuts.size(); ++last) {
            best[0][last].first = costOf(0, cuts[last]);
            for (std::size_t before = 0; before < last; ++before) {
                const double cost = costOf(cuts[before].y, cuts[last]);
                for (std::size_t column = 1; column < count; ++column) {
                    best[column][last] =
                        std::min(best[column][last], {best[column - 1][before].first + cost, before});
                }
            }
        }
        std::vector<Cut> chosen(count - 1);
        for (std::size_t column = count - 1, last = cuts.size() - 1; column > 0; --column) {
            chosen[column - 1] = cuts[last = best[column][last].second];
        }
        ways.emplace_back(scene, std::move(chosen));
    }
    return ways;
}

void Columns::draw(const Scene& scene, const Theme& theme, Surface& surface, double scale) const {
    ColumnSurface split(*this, scene, surface);
    drawScene(scene, theme, cuts_.empty() ? surface : split, {scene.bounds(), scale});
    for (std::size_t column = 0; column < cuts_.size(); ++column) {
        const Cut& cut = cuts_[column];
        const auto at = [&](std::size_t side, double x, double below) {
            return Point{x, cut.y + below} + moves_[column + side];
        };
        for (std::size_t i = 0; i < cut.wires.size(); ++i) { // The rightmost turns first, so that none cross.
            const auto [x, link] = cut.wires[i];
            const auto fromRight = static_cast<double>(cut.wires.size() - 1 - i);
            const double foot = footRoom + (turnSpacing * (fromRight + 1));
            const double head = -headRoom - (turnSpacing * static_cast<double>(i + 1));
            const Point low = at(0, width_ + (gutterSpacing * fromRight), foot);
            const Point high{low.x, at(1, x, head).y};
            const std::string text = tooltipOf(scene.view, scene.view.links[link]);
            surface.beginGroup([&] { return Surface::Group{"", "edge continued", text}; });
            surface.path(
                turnsThrough(scene, {at(0, x, 0), at(0, x, foot), low, high, at(1, x, head), at(1, x, 0)}),
                {}, strokeOf(scene, theme, link));
            if (scene.view.links[link].kind == EdgeKind::Data) {
                const bool sideways = scene.view.options.sideways;
                surface.text({text, turned(scene, Point{low.x + (sideways ? 9.5 : 3), (low.y + high.y) / 2}),
                              tagFont, Ink::Muted, Align::Centre, !sideways},
                             {}, theme.mutedText);
            }
            surface.endGroup();
        }
        if (!cut.frames.empty() && !scene.view.options.sideways) {
            const Label label = labelOf(scene.view, cut.frames.back());
            const Rect& frame = scene.rect(cut.frames.back());
            const auto wire = std::ranges::lower_bound(cut.wires, std::pair{frame.x, std::size_t{0}});
            const std::string name = label.title.left + (label.count.empty() ? "" : " " + label.count);
            const Font font = fontIn(theme, {10.5});
            for (const std::string& text : {name + ", continued", "… " + name}) {
                if (frame.x + 14 + textWidth(text, font) <
                    (wire != cut.wires.end() ? std::min(wire->first, frame.right()) : frame.right())) {
                    surface.text({text, at(1, frame.x + 10, -6), font}, {}, theme.mutedText);
                    break;
                }
            }
        }
    }
}

} // namespace fusescope
