// The second step of a scope's layout: an engine orders each row, and then the main path and the
// long wires are made straight. The engine is not told where a frame's ports are, which would make
// its pictures much wider, so straightening is also what lines the ports up.
#include "graph/layout/grid.h"

#include <cmath>
#include <map>
#include <numeric>
#include <ranges>
#include <utility>

namespace fusescope {
namespace {

using Kind = Grid::Cell::Kind;
constexpr std::size_t none = std::numeric_limits<std::size_t>::max();

/// dot's time grows much faster than its input. Beyond this it takes longer than a user would wait.
constexpr std::size_t mostCellsForEngine = 700;

bool isThin(const Grid::Cell& cell) {
    return cell.kind == Kind::Port || cell.kind == Kind::Passage;
}

class Placer {
public:
    Placer(Grid& grid, bool roomy) : grid_(grid), margin_(roomy ? 17 : 9), rows_(grid.rankCount) {
        for (std::size_t cell = 0; cell < grid.cells.size(); ++cell) {
            rows_[grid.cells[cell].rank].push_back(cell);
        }
        for (const Grid::Hop& hop : grid.hops) {
            longest_ = std::max(longest_, hop.pathLength);
        }
    }

    bool run(Engine& engine) {
        const bool worked = order(engine);
        align();
        separate();
        for (int pass = 0; pass < 8; ++pass) {
            for (std::size_t i = 0; i < order_.size(); ++i) {
                relax(columns_[order_[pass % 2 == 0 ? order_.size() - 1 - i : i]]);
            }
        }
        return worked;
    }

private:
    /// Cells in successive rows that move as one.
    struct Column {
        std::vector<std::size_t> cells;
        std::vector<const Grid::Hop*> bent; ///< The hops that join it to other columns.
    };

    [[nodiscard]] double halfWidth(std::size_t cell) const {
        return isThin(grid_.cells[cell]) ? 6 : (grid_.cells[cell].size.width / 2) + margin_;
    }

    [[nodiscard]] int weightOf(const Grid::Hop& hop) const {
        if (hop.pathLength >= longest_) {
            return 16;
        }
        return isThin(grid_.cells[hop.from.cell]) && isThin(grid_.cells[hop.to.cell]) ? 4 : 1;
    }

    bool order(Engine& engine) {
        LayeredGraph layered;
        for (std::size_t cell = 0; cell < grid_.cells.size(); ++cell) {
            // Wider boxes overflow dot's arithmetic, and only their order is needed.
            layered.vertices.push_back({static_cast<int>(std::min(2 * halfWidth(cell), 20000.0)),
                                        static_cast<int>(grid_.cells[cell].rank)});
        }
        for (const Grid::Hop& hop : grid_.hops) {
            layered.arcs.push_back({hop.from.cell, hop.to.cell, weightOf(hop)});
        }
        const bool hasChoices = std::ranges::any_of(rows_, [](const auto& row) { return row.size() > 1; });
        const bool asks = hasChoices && grid_.cells.size() <= mostCellsForEngine;
        const auto answer = asks ? engine.place(layered) : std::nullopt;
        const std::vector<double> x =
            answer ? *answer : PlainEngine().place(layered).value_or(std::vector<double>());

        // A picture and its mirror image are equally good to dot. Choose the one whose skips run on
        // the right, away from the titles.
        double lean = 0;
        for (const Grid::Hop& hop : grid_.hops) {
            if (!isThin(grid_.cells[hop.to.cell]) && grid_.cells[hop.from.cell].kind == Kind::Passage) {
                lean += x[hop.from.cell] > x[hop.to.cell] ? 1 : -1;
            }
        }
        for (std::size_t cell = 0; cell < x.size(); ++cell) {
            grid_.cells[cell].x = lean < 0 ? -x[cell] : x[cell];
        }
        place_.resize(x.size());
        for (std::vector<std::size_t>& row : rows_) {
            std::ranges::stable_sort(row, {}, [&](std::size_t cell) { return grid_.cells[cell].x; });
            number(row);
        }
        untangleAtPorts();
        return answer || !asks;
    }

    void number(const std::vector<std::size_t>& row) {
        for (std::size_t i = 0; i < row.size(); ++i) {
            place_[row[i]] = i;
        }
    }

    /// The engine does not know the order of a frame's ports. Where several cells do nothing but
    /// meet one frame, they swap places to match it.
    void untangleAtPorts() {
        std::vector<int> hopsUp(grid_.cells.size());
        std::vector<int> hopsDown(grid_.cells.size());
        for (const Grid::Hop& hop : grid_.hops) {
            ++hopsDown[hop.from.cell];
            ++hopsUp[hop.to.cell];
        }
        for (const bool below : {true, false}) {
            const auto near = below ? &Grid::Hop::from : &Grid::Hop::to;
            const auto far = below ? &Grid::Hop::to : &Grid::Hop::from;
            std::vector<double> key(grid_.cells.size()); // The offset of the port that a cell leads from.
            std::vector<std::size_t> frameOf(grid_.cells.size(), none);
            std::map<std::pair<std::size_t, std::size_t>, std::vector<std::size_t>> groups;
            for (std::size_t i = 0; i < grid_.hops.size(); ++i) {
                const Grid::Hop& hop = grid_.hops[below ? i : grid_.hops.size() - 1 - i];
                const std::size_t from = (hop.*near).cell;
                const std::size_t to = (hop.*far).cell;
                const bool atFrame = grid_.cells[from].kind == Kind::Frame;
                if ((below ? hopsUp : hopsDown)[to] == 1 &&
                    (atFrame || (frameOf[from] != none && isThin(grid_.cells[from])))) {
                    frameOf[to] = atFrame ? from : frameOf[from];
                    key[to] = atFrame ? (hop.*near).offset : key[from];
                    groups[{frameOf[to], grid_.cells[to].rank}].push_back(to);
                }
            }
            for (auto& [where, cells] : groups) {
                std::ranges::sort(cells, {}, [&](std::size_t cell) { return place_[cell]; });
                std::vector<std::pair<std::size_t, double>> slots;
                for (const std::size_t cell : cells) {
                    slots.emplace_back(place_[cell], grid_.cells[cell].x);
                }
                std::ranges::stable_sort(cells, {}, [&](std::size_t cell) { return key[cell]; });
                for (std::size_t i = 0; i < cells.size(); ++i) {
                    std::tie(place_[cells[i]], grid_.cells[cells[i]].x) = slots[i];
                    rows_[where.second][slots[i].first] = cells[i];
                }
            }
        }
    }

    /// Makes hops straight, the weightiest first, as long as no two straight ones cross or share an end.
    void align() {
        std::vector<Grid::Hop*> hops(grid_.hops.size());
        std::ranges::transform(grid_.hops, hops.begin(), [](Grid::Hop& hop) { return &hop; });
        std::ranges::stable_sort(hops, std::greater(), [&](const Grid::Hop* hop) {
            return std::tuple(weightOf(*hop), hop->pathLength,
                              -std::abs(grid_.cells[hop->from.cell].x - grid_.cells[hop->to.cell].x));
        });
        std::vector<std::map<std::size_t, std::size_t>> straight(grid_.rankCount); // Upper place to lower.
        std::vector<const Grid::Hop*> down(grid_.cells.size());
        std::vector<bool> hasUp(grid_.cells.size());
        for (Grid::Hop* hop : hops) {
            auto& gap = straight[grid_.rankOf(hop->from)];
            const std::size_t upper = place_[hop->from.cell];
            const std::size_t lower = place_[hop->to.cell];
            const auto next = gap.lower_bound(upper);
            if ((next == gap.end() || (next->first > upper && next->second > lower)) &&
                (next == gap.begin() || std::prev(next)->second < lower)) {
                gap.emplace(upper, lower);
                hop->straight = hasUp[hop->to.cell] = true;
                down[hop->from.cell] = hop;
            }
        }

        columnOf_.resize(grid_.cells.size());
        for (std::size_t top = 0; top < grid_.cells.size(); ++top) {
            if (hasUp[top]) {
                continue;
            }
            Column& column = columns_.emplace_back(Column{{top}});
            double drift = 0;
            for (const Grid::Hop* hop = down[top]; hop != nullptr; hop = down[hop->to.cell]) {
                const double x = grid_.xOf(hop->from) - hop->to.offset;
                drift += std::exchange(grid_.cells[hop->to.cell].x, x) - x;
                column.cells.push_back(hop->to.cell);
            }
            shift(column, drift / static_cast<double>(column.cells.size()));
            for (const std::size_t cell : column.cells) {
                columnOf_[cell] = columns_.size() - 1;
            }
        }
        for (const Grid::Hop& hop : grid_.hops) {
            if (columnOf_[hop.from.cell] != columnOf_[hop.to.cell]) {
                columns_[columnOf_[hop.from.cell]].bent.push_back(&hop);
                columns_[columnOf_[hop.to.cell]].bent.push_back(&hop);
            }
        }
    }

    void shift(const Column& column, double by) {
        for (const std::size_t cell : column.cells) {
            grid_.cells[cell].x += by;
        }
    }

    [[nodiscard]] std::size_t neighbour(std::size_t cell, bool toRight) const {
        const std::vector<std::size_t>& row = rows_[grid_.cells[cell].rank];
        const std::size_t place = toRight ? place_[cell] + 1 : place_[cell] - 1;
        return place < row.size() ? row[place] : none;
    }

    /// How far the column can move to one side. Negative if it overlaps a neighbour there.
    [[nodiscard]] double room(const Column& column, bool toRight) const {
        double least = std::numeric_limits<double>::infinity();
        for (const std::size_t cell : column.cells) {
            if (const std::size_t other = neighbour(cell, toRight); other != none) {
                const double distance = (grid_.cells[other].x - grid_.cells[cell].x) * (toRight ? 1 : -1);
                least = std::min(least, distance - halfWidth(cell) - halfWidth(other));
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
            const Column& column = columns_[order_[next]];
            shift(column, std::max(0.0, -room(column, false)));
            for (const std::size_t cell : column.cells) {
                if (const std::size_t right = neighbour(cell, true);
                    right != none && --toTheLeft[columnOf_[right]] == 0) {
                    order_.push_back(columnOf_[right]);
                }
            }
        }
    }

    /// Moves a column toward the median of what it is joined to, as far as there is room.
    void relax(const Column& column) {
        std::vector<double> wishes;
        for (const Grid::Hop* hop : column.bent) {
            const bool isSource = columnOf_[hop->from.cell] == columnOf_[column.cells.front()];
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
    double margin_;
    double longest_ = 0;
    std::vector<std::vector<std::size_t>> rows_;
    std::vector<std::size_t> place_; ///< By cell, its position in its row.
    std::vector<Column> columns_;
    std::vector<std::size_t> columnOf_;
    std::vector<std::size_t> order_;
};

} // namespace

bool placeCells(Grid& grid, Engine& engine, bool roomy) {
    return Placer(grid, roomy).run(engine);
}

} // namespace fusescope
