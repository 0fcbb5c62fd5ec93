#include "graph/layout/ordering.h"

#include <cmath>
#include <ranges>
#include <span>

namespace fusescope {
namespace {

using Rows = Buckets<std::size_t>;

/// dot's time grows much faster than its input. Beyond this it takes longer than a user would wait.
constexpr std::size_t mostCellsForEngine = 700;
constexpr std::size_t mostHopsToMend = 3000;

LayeredGraph layeredGraphOf(const Grid& grid) {
    LayeredGraph layered;
    layered.vertices.reserve(grid.cells.size());
    layered.arcs.reserve(grid.hops.all().size());
    for (std::size_t cell = 0; cell < grid.cells.size(); ++cell) {
        // Wider boxes overflow dot's arithmetic, and only their order is needed.
        layered.vertices.push_back({static_cast<int>(std::min(2 * grid.halfWidth(cell), 20000.0)),
                                    static_cast<int>(grid.cells[cell].rank)});
    }
    for (const Grid::Hop& hop : grid.hops.all()) {
        layered.arcs.push_back({hop.from.cell, hop.to.cell, grid.weightOf(hop)});
    }
    return layered;
}

void mirror(Grid& grid) {
    for (Grid::Cell& cell : grid.cells) {
        cell.x = -cell.x;
    }
    std::ranges::for_each(grid.rows.each(), std::ranges::reverse);
}

/// Positive if more wires pass on the right of the main path than on the left, where the titles are. Of
/// paths that are as long, the first to run is the main one, so that they read from left to right.
double leanOf(const Grid& grid) {
    double lean = 0;
    std::vector<std::optional<std::size_t>> mainCell(grid.rankCount);
    for (const Grid::Hop& hop : grid.hops.all()) {
        if (auto& main = mainCell[grid.rankOf(hop.to)]; hop.pathLength >= grid.longestPath) {
            main = std::min(main.value_or(hop.to.cell), hop.to.cell);
        }
    }
    for (const Grid::Cell& cell : grid.cells) {
        if (const auto& main = mainCell[cell.rank]; main && cell.x != grid.cells[*main].x) {
            lean += std::copysign(cell.isThin() ? 1.0 : 0.1, cell.x - grid.cells[*main].x);
        }
    }
    return lean;
}

/// Tries barycentre sweeps that know of ports, and keeps the order with the fewest crossings.
class Mender {
public:
    explicit Mender(Grid& grid) : grid_(grid), place_(grid.cells.size()) {}

    void run() {
        std::size_t fewest = std::numeric_limits<std::size_t>::max();
        Grid best;
        for (int side = 0; side < 2; ++side, mirror(grid_)) {
            for (const bool downFirst : {true, false}) {
                Rows rows = grid_.rows;
                std::ranges::for_each(rows.each(), [&](const auto& row) { number(row); });
                for (int pass = 0; pass < 4 && fewest > 0; sweep(rows, (pass++ % 2 == 0) == downFirst)) {
                    if (const std::size_t count = crossings(); count < fewest) {
                        fewest = count;
                        best = {.cells = grid_.cells, .rows = rows};
                        takePlaces(best);
                    }
                }
            }
        }
        grid_.cells = std::move(best.cells);
        grid_.rows = std::move(best.rows);
        orderEnds(fewest);
    }

private:
    /// Boxes that no wire leaves, such as outputs, go in their own order if that costs no crossing.
    void orderEnds(std::size_t fewest) {
        std::vector<bool> goesOn(place_.size());
        std::ranges::for_each(grid_.hops.all(), [&](const Grid::Hop& hop) { goesOn[hop.from.cell] = true; });
        std::ranges::for_each(grid_.detours,
                              [&](const Grid::Detour& each) { goesOn[each.from.cell] = true; });
        Grid tidy{.cells = grid_.cells, .rows = grid_.rows};
        for (const std::span<std::size_t> row : tidy.rows.each()) {
            auto ends = row | std::views::filter([&](std::size_t cell) {
                            return !goesOn[cell] && !grid_.cells[cell].isThin();
                        });
            std::vector<std::size_t> sorted(ends.begin(), ends.end());
            std::ranges::sort(sorted);
            std::ranges::copy(sorted, ends.begin());
            number(row);
        }
        if (tidy.rows != grid_.rows) {
            sweep(tidy.rows, false);
            if (crossings() <= fewest) {
                takePlaces(tidy);
                grid_.cells = std::move(tidy.cells);
                grid_.rows = std::move(tidy.rows);
            }
        }
    }

    /// Each cell gets the x of the one that the engine had in its place.
    void takePlaces(Grid& result) const {
        for (std::size_t rank = 0; rank < grid_.rankCount; ++rank) {
            for (std::size_t i = 0; i < grid_.rows[rank].size(); ++i) {
                result.cells[result.rows[rank][i]].x = grid_.cells[grid_.rows[rank][i]].x;
            }
        }
    }

    void number(std::span<const std::size_t> row) {
        for (std::size_t i = 0; i < row.size(); ++i) {
            place_[row[i]] = static_cast<double>(i);
        }
    }

    [[nodiscard]] double placeOf(const Grid::Pin& pin) const {
        return place_[pin.cell] + (pin.offset / (grid_.cells[pin.cell].size.width + 1));
    }

    [[nodiscard]] std::size_t crossings() const {
        std::size_t count = 0;
        for (const std::span<Grid::Hop> hops : grid_.hops.each()) {
            for (std::size_t i = 0; i < hops.size(); ++i) {
                for (const Grid::Hop& other : hops.first(i)) {
                    const double above = placeOf(hops[i].from) - placeOf(other.from);
                    count += above * (placeOf(hops[i].to) - placeOf(other.to)) < 0 ? 1U : 0U;
                }
            }
        }
        return count;
    }

    void sweep(Rows& rows, bool downward) {
        std::vector<double> sum(place_.size());
        std::vector<double> count(place_.size());
        for (std::size_t step = 1; step < rows.size(); ++step) {
            const std::size_t rank = downward ? step : rows.size() - 1 - step;
            for (const Grid::Hop& hop : grid_.hops[downward ? rank - 1 : rank]) {
                const std::size_t cell = (downward ? hop.to : hop.from).cell;
                sum[cell] += placeOf(downward ? hop.from : hop.to);
                ++count[cell];
            }
            // Cells with nothing on that side keep their places, and the others are sorted around them.
            std::vector<std::size_t> movable;
            std::ranges::copy_if(rows[rank], std::back_inserter(movable),
                                 [&](std::size_t cell) { return count[cell] > 0; });
            std::ranges::stable_sort(movable, {}, [&](std::size_t cell) { return sum[cell] / count[cell]; });
            auto next = movable.begin();
            for (std::size_t& cell : rows[rank]) {
                cell = count[cell] > 0 ? *next++ : cell;
            }
            number(rows[rank]);
        }
    }

    Grid& grid_;
    std::vector<double> place_;
};

} // namespace

bool orderRows(Grid& grid, Engine& engine) {
    grid.rows = {grid.rankCount, [&](const auto& put) {
                     for (std::size_t cell = 0; cell < grid.cells.size(); ++cell) {
                         put(grid.cells[cell].rank, cell);
                     }
                 }};
    if (std::ranges::all_of(grid.rows.each(), [](const auto& row) { return row.size() <= 1; })) {
        return true;
    }
    const LayeredGraph layered = layeredGraphOf(grid);
    const bool asks = grid.cells.size() <= mostCellsForEngine;
    const auto answer = asks ? engine.place(layered) : std::nullopt;
    const std::vector<double> x = answer ? *answer : *PlainEngine().place(layered);
    for (std::size_t cell = 0; cell < x.size(); ++cell) {
        grid.cells[cell].x = x[cell];
    }
    for (const std::span<std::size_t> row : grid.rows.each()) {
        std::ranges::stable_sort(row, {}, [&](std::size_t cell) { return x[cell]; });
    }
    if (leanOf(grid) < 0) { // A picture and its mirror image are equally good to the engine.
        mirror(grid);
    }
    if (grid.hops.all().size() <= mostHopsToMend) {
        Mender(grid).run();
    }
    return answer || !asks;
}

} // namespace fusescope
