#include "graph/layout/routes.h"

#include "graph/core/indirect.h"

#include <cmath>
#include <map>
#include <numeric>
#include <set>
#include <span>
#include <utility>

namespace fusescope {
namespace {

using Kind = Grid::Cell::Kind;
using Step = Segment::Kind;

constexpr double laneSpacing = 12;
constexpr double tapSpacing = 6;
constexpr std::size_t mostOwnLevels = 6;
constexpr double cornerRadius = 6;
/// A wire's last stretch is straight, so that its arrowhead sits on it.
constexpr double approach = 7;

/// Draws a line through `points` with its corners rounded.
void appendRounded(Path& path, const std::vector<Point>& points) {
    const auto toward = [](Point from, Point to) {
        const double length = std::hypot(to.x - from.x, to.y - from.y);
        const double share = length > 0 ? std::min(cornerRadius, length / 2) / length : 0;
        return Point{std::lerp(from.x, to.x, share), std::lerp(from.y, to.y, share)};
    };
    path.push_back({Step::Move, points.front()});
    for (std::size_t i = 1; i + 1 < points.size(); ++i) {
        path.push_back({Step::Line, toward(points[i], points[i - 1])});
        path.push_back({Step::Curve, toward(points[i], points[i + 1]), points[i], points[i]});
    }
    path.push_back({Step::Line, points.back()});
}

void appendLine(Path& path, Point to) {
    if (path.back().to == to) {
        return;
    }
    if (path.size() > 1 && path.back().kind == Step::Line && path.rbegin()[1].to.x == to.x &&
        path.back().to.x == to.x) {
        path.pop_back();
    }
    path.push_back({Step::Line, to});
}

class Router {
public:
    Router(const ScopeProblem& problem, Grid grid)
        : problem_(problem), grid_(std::move(grid)), padding_(problem.tight ? 9 : 14),
          titleInset_(problem.tight ? 6 : 10), gaps_(grid_.rankCount) {}

    ScopeLayout run() && {
        spreadPins();
        assignLanes();
        shareLevels();
        sizeAcross();
        sizeAlong();
        layout_.children.reserve(problem_.children.size());
        std::vector<double> lengths(grid_.cells.size()); // Of the longest path through each cell.
        for (const Grid::Hop& hop : grid_.hops.all()) {
            for (const std::size_t cell : {hop.from.cell, hop.to.cell}) {
                lengths[cell] = std::max(lengths[cell], hop.pathLength);
            }
        }
        for (std::size_t cell = 0;
             cell < problem_.children.size() + static_cast<std::size_t>(problem_.inPorts + problem_.outPorts);
             ++cell) {
            if (cell < problem_.children.size()) {
                layout_.children.push_back(rectOf(cell));
            } else {
                (grid_.cells[cell].rank == 0 ? layout_.inPorts : layout_.outPorts)
                    .push_back({grid_.cells[cell].x, grid_.longestPath - lengths[cell]});
            }
        }
        std::vector<double> rowLengths(grid_.rankCount);
        for (std::size_t cell = 0; cell < problem_.children.size(); ++cell) {
            const auto& inner = problem_.children[cell].inner;
            double& length = rowLengths[grid_.cells[cell].rank];
            length = std::max(length, inner ? inner->mainLength : 1);
        }
        layout_.mainLength = std::reduce(rowLengths.begin(), rowLengths.end());
        layout_.routes.resize(problem_.wires.size());
        for (const bool isTrunk : {true, false}) { // Trunks first, so that each is one unbroken line.
            for (const Grid::Hop& hop : grid_.hops.all()) {
                if ((grid_.cells[hop.to.cell].kind == Kind::Passage) == isTrunk) {
                    draw(hop);
                }
            }
        }
        drawDetours();
        finish();
        return std::move(layout_);
    }

private:
    /// The space below a row.
    struct Gap {
        double top = 0;
        double bottom = 0;
        double widestHop = 0;
        Indirect<std::map<std::pair<std::size_t, double>, std::size_t>> taps; ///< By pin, its level.

        std::size_t levels = 0;

        void tap(const Grid::Pin& pin) {
            taps.edit().try_emplace({pin.cell, pin.offset}, levels);
            levels = taps.get().size();
        }
        [[nodiscard]] double tapHeight() const { return tapSpacing * static_cast<double>(levels); }
    };

    struct Meeting {
        Grid::Pin* pin = nullptr;
        std::size_t wire = 0;
        double toward = 0; ///< The x of the other end.
        bool straight = false;
    };

    /// Wires meet a box at separate points, in the order of where they go, with the straight one in
    /// the middle. One wire's branches leave together. Those from the lanes arrive together only if they are
    /// many.
    void spreadPins() {
        constexpr double farRight = std::numeric_limits<double>::max();
        constexpr std::size_t lanes = std::numeric_limits<std::size_t>::max();
        constexpr std::size_t mostApart = 5;
        std::vector<std::uint32_t> fromLanes(grid_.cells.size());
        std::ranges::for_each(grid_.detours,
                              [&](const Grid::Detour& detour) { ++fromLanes[detour.to.cell]; });
        for (const bool isSource : {true, false}) {
            Buckets<Meeting> sides(grid_.cells.size(), [&](const auto& put) {
                const auto meet = [&](const Meeting& meeting) {
                    if (grid_.cells[meeting.pin->cell].kind == Kind::Box) {
                        put(meeting.pin->cell, meeting);
                    }
                };
                for (Grid::Hop& hop : grid_.hops.all()) {
                    meet({isSource ? &hop.from : &hop.to, hop.wire, grid_.xOf(isSource ? hop.to : hop.from),
                          hop.straight});
                }
                for (Grid::Detour& detour : grid_.detours) {
                    meet({isSource ? &detour.from : &detour.to,
                          isSource || fromLanes[detour.to.cell] <= mostApart ? detour.wire : lanes, farRight,
                          false});
                }
            });
            for (const std::span<Meeting> side : sides.each()) {
                if (side.size() > 1) {
                    std::ranges::stable_sort(
                        side, {}, [](const Meeting& each) { return std::pair(each.wire, !each.straight); });
                    spreadAlongSide(side);
                }
            }
        }
    }

    /// `side` is ordered by wire, and a wire's first meeting speaks for the rest.
    void spreadAlongSide(std::span<const Meeting> side) {
        std::vector<std::span<const Meeting>> wires;
        for (std::size_t i = 0; i < side.size(); ++i) {
            if (i == 0 || side[i].wire != side[i - 1].wire) {
                wires.push_back(side.subspan(i, 0));
            }
            wires.back() = {wires.back().data(), wires.back().size() + 1};
        }
        std::ranges::stable_sort(wires, {}, [](const auto& wire) { return wire.front().toward; });
        const auto straight =
            std::ranges::find_if(wires, [](const auto& wire) { return wire.front().straight; });
        const auto last = static_cast<double>(wires.size() - 1);
        const double middle =
            straight != wires.end() ? static_cast<double>(straight - wires.begin()) : last / 2;
        const double reach = std::max((grid_.cells[side.front().pin->cell].size.width / 2) - 8, 2.0);
        const double spacing = std::min(16.0, reach / std::max({middle, last - middle, 1.0}));
        for (std::size_t i = 0; i < wires.size(); ++i) {
            for (const Meeting& meeting : wires[i]) {
                meeting.pin->offset = (static_cast<double>(i) - middle) * spacing;
            }
        }
    }

    /// Bundles whose rows do not overlap share a lane.
    void assignLanes() {
        struct Extent {
            std::size_t first = std::numeric_limits<std::size_t>::max();
            std::size_t last = 0;
            std::size_t bundle = 0;
        };
        std::vector<Extent> extents(grid_.bundleCount);
        for (const Grid::Detour& detour : grid_.detours) {
            const std::size_t out = grid_.rankOf(detour.from);
            const std::size_t back = grid_.rankOf(detour.to) - 1;
            Extent& extent = extents[detour.bundle];
            extent = {std::min({extent.first, out, back}), std::max({extent.last, out, back}), detour.bundle};
            gaps_[out].tap(detour.from);
        }
        for (const Grid::Detour& detour : grid_.detours) { // Below those that go out.
            gaps_[grid_.rankOf(detour.to) - 1].tap(detour.to);
        }
        std::ranges::stable_sort(extents, {}, &Extent::first);
        std::set<std::pair<std::size_t, std::size_t>> busy; // Until a gap, a lane.
        std::set<std::size_t> free;
        laneOf_.resize(grid_.bundleCount);
        for (const Extent& extent : extents) {
            for (; !busy.empty() && busy.begin()->first < extent.first; busy.erase(busy.begin())) {
                free.insert(busy.begin()->second);
            }
            laneOf_[extent.bundle] = free.empty() ? laneCount_++ : free.extract(free.begin()).value();
            busy.emplace(extent.last, laneOf_[extent.bundle]);
        }
    }

    /// In a crowded gap, taps share a line if they all go out to the same lanes, or all come back from them.
    void shareLevels() {
        using Lanes = std::pair<bool, std::set<std::size_t>>;
        std::map<std::size_t, std::vector<Lanes>> crowded; // By gap, then by level.
        for (const Grid::Detour& detour : grid_.detours) {
            for (const bool isBack : {false, true}) {
                const Grid::Pin& pin = isBack ? detour.to : detour.from;
                const std::size_t rank = grid_.rankOf(pin) - (isBack ? 1 : 0);
                if (const Gap& gap = gaps_[rank]; gap.levels > mostOwnLevels) {
                    Lanes& lanes = crowded.try_emplace(rank, gap.levels)
                                       .first->second[gap.taps.get().at({pin.cell, pin.offset})];
                    lanes.first = isBack;
                    lanes.second.insert(detour.bundle);
                }
            }
        }
        for (const auto& [rank, lanes] : crowded) {
            std::map<Lanes, std::size_t> shared;
            std::ranges::for_each(lanes, [&](const Lanes& each) { shared.try_emplace(each, shared.size()); });
            for (std::size_t& level : gaps_[rank].taps.edit() | std::views::values) {
                level = shared.at(lanes[level]);
            }
            gaps_[rank].levels = shared.size();
        }
    }

    void sizeAcross() {
        double left = grid_.cells.empty() ? 0 : std::numeric_limits<double>::max();
        double right = -left;
        double firstPort = std::numeric_limits<double>::infinity();
        double lastPort = -firstPort;
        for (const Grid::Cell& cell : grid_.cells) {
            left = std::min(left, cell.x - (cell.size.width / 2));
            right = std::max(right, cell.x + (cell.size.width / 2));
            if (cell.rank == 0) {
                firstPort = std::min(firstPort, cell.x);
                lastPort = std::max(lastPort, cell.x);
            }
        }
        firstLane_ = right + padding_ + 2;
        right = (laneCount_ > 0 ? firstLane_ + (laneSpacing * static_cast<double>(laneCount_ - 1)) : right) +
                padding_;
        left -= padding_;

        // The title goes left of the in-ports, on two lines if one is too wide, and the frame grows if need
        // be.
        Size title = problem_.title;
        if (problem_.sideways) {
            left -= title.height;
        } else if (title.width > 0) {
            const double room = std::min(firstPort, right) - left - (2 * titleInset_);
            layout_.titleStacked = title.width > room && problem_.stackedTitle.width < title.width;
            title = layout_.titleStacked ? problem_.stackedTitle : title;
            const double missing = std::max(0.0, title.width - room);
            left -= std::isfinite(firstPort) ? missing : missing / 2;
            right += std::isfinite(firstPort) ? 0 : missing / 2;
        }
        layout_.title = {titleInset_, 6, title.width, title.height};
        for (Grid::Cell& cell : grid_.cells) {
            cell.x -= left;
        }
        firstLane_ -= left;
        layout_.size.width = right - left;
    }

    void sizeAlong() {
        std::vector<double> heights(grid_.rankCount);
        for (const Grid::Cell& cell : grid_.cells) {
            heights[cell.rank] = std::max(heights[cell.rank], cell.size.height);
        }
        heights.front() = problem_.sideways || layout_.title.height == 0 ? 0 : layout_.title.bottom() - 4;
        for (const Grid::Hop& hop : grid_.hops.all()) {
            double& widest = gaps_[grid_.rankOf(hop.from)].widestHop;
            widest = std::max(widest, std::abs(grid_.xOf(hop.to) - grid_.xOf(hop.from)));
        }
        double y = 0;
        for (std::size_t rank = 0; rank + 1 < grid_.rankCount; ++rank) {
            Gap& gap = gaps_[rank];
            const bool atBoundary = rank == 0 || rank + 2 == grid_.rankCount;
            const double least = !atBoundary ? 20 : problem_.tight ? 9 : 13;
            const double forCurves = gap.widestHop > 1 ? std::min(20 + (gap.widestHop / 7), 72.0) : 0;
            gap.top = y + heights[rank];
            y = gap.bottom = gap.top + std::ceil(std::max(least, forCurves) + gap.tapHeight());
        }
        if (problem_.sideways) {
            y = std::max(y, layout_.title.right() + titleInset_);
        }
        layout_.size.height = gaps_.back().top = y;
    }

    /// Boxes sit in the middle of their row; ports are on the frame.
    [[nodiscard]] Rect rectOf(std::size_t index) const {
        const Grid::Cell& cell = grid_.cells[index];
        if (cell.kind == Kind::Port) {
            return {cell.x, cell.rank == 0 ? 0 : layout_.size.height, 0, 0};
        }
        const double middle = (gaps_[cell.rank - 1].bottom + gaps_[cell.rank].top) / 2;
        return {cell.x - (cell.size.width / 2), middle - (cell.size.height / 2), cell.size.width,
                cell.size.height};
    }

    [[nodiscard]] Point exitAt(const Grid::Pin& pin) const {
        return {grid_.xOf(pin), rectOf(pin.cell).bottom()};
    }

    /// Adds an arrowhead if the pin is a box's, and returns where the line ends.
    Point arriveAt(const Grid::Pin& pin, ScopeLayout::Route& route) const {
        const Point tip{grid_.xOf(pin), rectOf(pin.cell).y};
        if (grid_.cells[pin.cell].kind != Kind::Box) {
            return tip;
        }
        route.arrows.push_back(tip);
        return {tip.x, tip.y - 2};
    }

    void draw(const Grid::Hop& hop) {
        ScopeLayout::Route& route = layout_.routes[hop.wire];
        const Point from = exitAt(hop.from);
        Point to = arriveAt(hop.to, route);
        if (route.path.empty() || route.path.back().to != from) {
            route.path.push_back({Step::Move, from});
        }
        if (std::abs(from.x - to.x) > 0.01) {
            const Gap& gap = gaps_[grid_.rankOf(hop.from)];
            const double end = gap.bottom - (grid_.cells[hop.to.cell].kind == Kind::Box ? approach : 0);
            const double middle = (gap.top + end) / 2;
            appendLine(route.path, {from.x, gap.top});
            route.path.push_back({Step::Curve, {to.x, end}, {from.x, middle + 2}, {to.x, middle - 2}});
        }
        appendLine(route.path, to);
    }

    [[nodiscard]] double tapY(std::size_t rank, const Grid::Pin& pin) const {
        const Gap& gap = gaps_[rank];
        const auto level = static_cast<double>(gap.taps.get().at({pin.cell, pin.offset}));
        return ((gap.top + gap.bottom - approach - gap.tapHeight() + tapSpacing) / 2) + (level * tapSpacing);
    }

    /// Each stretch of a lane is drawn once for each wire, however many taps that has.
    void drawDetours() {
        std::ranges::stable_sort(grid_.detours, {}, [&](const Grid::Detour& detour) {
            return std::tuple(detour.wire, detour.bundle, grid_.rankOf(detour.to));
        });
        const Grid::Detour* previous = nullptr;
        double previousY = 0;
        for (const Grid::Detour& detour : grid_.detours) {
            ScopeLayout::Route& route = layout_.routes[detour.wire];
            const double lane = firstLane_ + (laneSpacing * static_cast<double>(laneOf_[detour.bundle]));
            const Point from = exitAt(detour.from);
            const Point to = arriveAt(detour.to, route);
            const double out = tapY(grid_.rankOf(detour.from), detour.from);
            const double back = tapY(grid_.rankOf(detour.to) - 1, detour.to);
            if (previous != nullptr && previous->wire == detour.wire && previous->bundle == detour.bundle &&
                previousY > out + (2 * cornerRadius)) {
                appendRounded(
                    route.path,
                    {{lane, std::min(previousY, back) - (2 * cornerRadius)}, {lane, back}, {to.x, back}, to});
            } else {
                appendRounded(route.path, {from, {from.x, out}, {lane, out}, {lane, back}, {to.x, back}, to});
            }
            previous = &detour;
            previousY = back;
        }
    }

    void finish() {
        const auto turn = [&](Point& point) { point = problem_.sideways ? Point{point.y, point.x} : point; };
        for (ScopeLayout::Route& route : layout_.routes) {
            for (Segment& segment : route.path) {
                turn(segment.to);
                turn(segment.first);
                turn(segment.second);
                const Rect around = Rect{segment.to.x, segment.to.y}.grown(approach);
                route.bounds = &segment == route.path.data() ? around : route.bounds.united(around);
            }
            route.path.shrink_to_fit();
            std::ranges::for_each(route.arrows, turn);
        }
        if (problem_.sideways) {
            std::swap(layout_.size.width, layout_.size.height);
            for (Rect& rect : layout_.children) {
                rect = {rect.y, rect.x, rect.height, rect.width};
            }
        }
    }

    const ScopeProblem& problem_;
    Grid grid_;
    double padding_;
    double titleInset_;
    std::vector<Gap> gaps_;
    std::vector<std::size_t> laneOf_;
    std::size_t laneCount_ = 0;
    double firstLane_ = 0;
    ScopeLayout layout_;
};

} // namespace

ScopeLayout route(const ScopeProblem& problem, Grid grid) {
    return Router(problem, std::move(grid)).run();
}

} // namespace fusescope
