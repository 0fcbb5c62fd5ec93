#include "graph/layout/placement.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <ranges>
#include <span>
#include <utility>

namespace fusescope {
namespace {

constexpr std::size_t none = std::numeric_limits<std::size_t>::max();

class Placer {
public:
    explicit Placer(Grid& grid) : grid_(grid), place_(grid.cells.size()) {
        for (const std::span<std::size_t> row : grid.rows.each()) {
            for (std::size_t i = 0; i < row.size(); ++i) {
                place_[row[i]] = i;
            }
        }
    }

    void run() {
        align();
        separate();
        const int passes = grid_.cells.size() > 20000 ? 2 : 8; // Nobody sees the last inch of such a frame.
        for (int pass = 0; pass < passes; ++pass) {
            for (std::size_t i = 0; i < order_.size(); ++i) {
                relax(order_[pass % 2 == 0 ? order_.size() - 1 - i : i]);
            }
        }
    }

private:
    /// Cells in successive rows that move as one.
    using Column = std::span<const std::size_t>;

    /// Makes hops straight, the weightiest first, as long as no two straight ones cross or share an end.
    void alignGap(std::span<Grid::Hop> hops) {
        std::ranges::stable_sort(hops, std::greater(), [&](const Grid::Hop& hop) {
            return std::tuple(grid_.weightOf(hop), hop.pathLength,
                              -std::abs(grid_.cells[hop.from.cell].x - grid_.cells[hop.to.cell].x));
        });
        std::map<std::size_t, std::size_t> straight; // Upper place to lower.
        for (Grid::Hop& hop : hops) {
            const std::size_t upper = place_[hop.from.cell];
            const std::size_t lower = place_[hop.to.cell];
            const auto next = straight.lower_bound(upper);
            hop.straight = (next == straight.end() || (next->first > upper && next->second > lower)) &&
                           (next == straight.begin() || std::prev(next)->second < lower);
            if (hop.straight) {
                straight.emplace(upper, lower);
            }
        }
    }

    /// Joins the cells into columns along the straight hops.
    void align() {
        std::ranges::for_each(grid_.hops.each(), [&](std::span<Grid::Hop> hops) { alignGap(hops); });
        std::vector<const Grid::Hop*> down(grid_.cells.size());
        std::vector<bool> hasUp(grid_.cells.size());
        for (const Grid::Hop& hop : grid_.hops.all()) {
            if (hop.straight) {
                hasUp[hop.to.cell] = true;
                down[hop.from.cell] = &hop;
            }
        }

        columnOf_.resize(grid_.cells.size());
        const auto fillColumns = [&](const auto& put) {
            std::size_t column = 0;
            for (std::size_t top = 0; top < grid_.cells.size(); ++top) {
                if (hasUp[top]) {
                    continue;
                }
                put(column, top);
                columnOf_[top] = column;
                for (const Grid::Hop* hop = down[top]; hop != nullptr; hop = down[hop->to.cell]) {
                    put(column, hop->to.cell);
                    columnOf_[hop->to.cell] = column;
                }
                ++column;
            }
        };
        columns_ = {static_cast<std::size_t>(std::count(hasUp.begin(), hasUp.end(), false)), fillColumns};
        for (const Column column : columns_.each()) {
            double drift = 0;
            for (const Grid::Hop* hop = down[column.front()]; hop != nullptr; hop = down[hop->to.cell]) {
                const double x = grid_.xOf(hop->from) - hop->to.offset;
                drift += std::exchange(grid_.cells[hop->to.cell].x, x) - x;
            }
            shift(column, drift / static_cast<double>(column.size()));
        }
        bent_ = {columns_.size(), [&](const auto& put) {
                     for (const Grid::Hop& hop : grid_.hops.all()) {
                         if (columnOf_[hop.from.cell] != columnOf_[hop.to.cell]) {
                             put(columnOf_[hop.from.cell], &hop);
                             put(columnOf_[hop.to.cell], &hop);
                         }
                     }
                 }};
    }

    void shift(Column column, double by) {
        for (const std::size_t cell : column) {
            grid_.cells[cell].x += by;
        }
    }

    [[nodiscard]] std::size_t neighbour(std::size_t cell, bool toRight) const {
        const std::span<const std::size_t> row = grid_.rows[grid_.cells[cell].rank];
        const std::size_t place = toRight ? place_[cell] + 1 : place_[cell] - 1;
        return place < row.size() ? row[place] : none;
    }

    /// How far the column can move to one side. Negative if it overlaps a neighbour there.
    [[nodiscard]] double room(Column column, bool toRight) const {
        double least = std::numeric_limits<double>::infinity();
        for (const std::size_t cell : column) {
            if (const std::size_t other = neighbour(cell, toRight); other != none) {
                const double distance = (grid_.cells[other].x - grid_.cells[cell].x) * (toRight ? 1 : -1);
                least = std::min(least, distance - grid_.halfWidth(cell) - grid_.halfWidth(other));
            }
        }
        return least;
    }

    /// Straight hops never cross, so the columns have an order from left to right.
    void separate() {
        std::vector<std::size_t> toTheLeft(columns_.size());
        for (std::size_t cell = 0; cell < grid_.cells.size(); ++cell) {
            toTheLeft[columnOf_[cell]] += place_[cell] > 0 ? 1U : 0U;
        }
        for (std::size_t column = 0; column < columns_.size(); ++column) {
            if (toTheLeft[column] == 0) {
                order_.push_back(column);
            }
        }
        for (std::size_t next = 0; next < order_.size(); ++next) {
            const Column column = columns_[order_[next]];
            shift(column, std::max(0.0, -room(column, false)));
            for (const std::size_t cell : column) {
                if (const std::size_t right = neighbour(cell, true);
                    right != none && --toTheLeft[columnOf_[right]] == 0) {
                    order_.push_back(columnOf_[right]);
                }
            }
        }
    }

    /// Moves a column toward the median of what it is joined to, as far as there is room.
    void relax(std::size_t index) {
        const Column column = columns_[index];
        std::vector<double> wishes;
        for (const Grid::Hop* hop : bent_[index]) {
            const bool isSource = columnOf_[hop->from.cell] == index;
            wishes.push_back((grid_.xOf(hop->to) - grid_.xOf(hop->from)) * (isSource ? 1 : -1));
        }
        if (wishes.empty()) { // Joined to nothing, it closes up to a neighbour.
            const double left = room(column, false);
            wishes.push_back(std::isfinite(left) ? -left : room(column, true));
        }
        std::ranges::sort(wishes);
        const double wish = std::midpoint(wishes[(wishes.size() - 1) / 2], wishes[wishes.size() / 2]);
        if (std::isfinite(wish)) {
            shift(column,
                  wish > 0 ? std::min(wish, room(column, true)) : -std::min(-wish, room(column, false)));
        }
    }

    Grid& grid_;
    std::vector<std::size_t> place_; ///< By cell, its position in its row.
    Buckets<std::size_t> columns_;
    Buckets<const Grid::Hop*> bent_; ///< By column, the hops that join it to others.
    std::vector<std::size_t> columnOf_;
    std::vector<std::size_t> order_;
};

} // namespace

void placeCells(Grid& grid) {
    Placer(grid).run();
}

void tuckEnds(Grid& grid) {
    double left = HUGE_VAL;
    double right = -HUGE_VAL;
    for (std::size_t cell = 0; cell < grid.cells.size(); ++cell) {
        if (grid.cells[cell].kind == Grid::Cell::Kind::Frame) {
            left = std::min(left, grid.cells[cell].x - grid.halfWidth(cell));
            right = std::max(right, grid.cells[cell].x + grid.halfWidth(cell));
        }
    }
    if (left > right) {
        return;
    }
    for (const std::size_t rank : {std::size_t{1}, grid.rankCount - 2}) {
        const std::span<const std::size_t> row = grid.rows[rank];
        if (!std::ranges::all_of(
                row, [&](std::size_t cell) { return grid.cells[cell].kind == Grid::Cell::Kind::Box; })) {
            continue;
        }
        double width = 0;
        std::ranges::for_each(row, [&](std::size_t cell) { width += 2 * grid.halfWidth(cell); });
        // A little overhang is better than a bend.
        const double overhang = std::max(20.0, (width - (right - left)) / 2);
        double edge = right + overhang;
        for (const std::size_t cell : row | std::views::reverse) {
            grid.cells[cell].x = std::min(grid.cells[cell].x, edge - grid.halfWidth(cell));
            edge = grid.cells[cell].x - grid.halfWidth(cell);
        }
        edge = left - overhang;
        for (const std::size_t cell : row) {
            grid.cells[cell].x = std::max(grid.cells[cell].x, edge + grid.halfWidth(cell));
            edge = grid.cells[cell].x + grid.halfWidth(cell);
        }
    }
    for (Grid::Hop& hop : grid.hops.all()) {
        hop.straight = hop.straight && std::abs(grid.xOf(hop.from) - grid.xOf(hop.to)) < 0.01;
    }
}

} // namespace fusescope
