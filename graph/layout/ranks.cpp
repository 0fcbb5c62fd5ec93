#include "graph/layout/ranks.h"

#include "graph/layout/counting_sort.h"

#include <algorithm>
#include <map>
#include <queue>
#include <ranges>
#include <set>

namespace fusescope {
namespace {

using Kind = Grid::Cell::Kind;

/// A tensor with more readers than this, such as a mask, runs in a lane with taps.
constexpr std::size_t mostReaders = 4;
/// A box with more far sources than this, such as a `stack`, collects them in one lane.
constexpr std::size_t mostFarSources = 8;

class GridMaker {
public:
    explicit GridMaker(const ScopeProblem& problem)
        : problem_(problem), childCount_(problem.children.size()) {}

    Grid run() && {
        grid_.margin = 9;
        addCells();
        rank();
        chooseDetours();
        addHops();
        connections_ = std::vector<Connection>(); // Sorting the hops needs as much memory.
        measurePaths();
        return std::move(grid_);
    }

private:
    using Connection = Grid::Detour;
    static constexpr std::size_t noBundle = std::numeric_limits<std::size_t>::max();

    void addCells() {
        std::size_t ends = 0;
        for (const ScopeProblem::Wire& wire : problem_.wires) {
            ends += wire.to.size();
        }
        connections_.reserve(ends);
        grid_.hops.reserve(ends + mostPassages());
        grid_.cells.reserve(childCount_ + static_cast<std::size_t>(problem_.inPorts + problem_.outPorts) +
                            mostPassages());
        for (const ScopeProblem::Child& child : problem_.children) {
            const Size size = problem_.sideways ? Size{child.size.height, child.size.width} : child.size;
            grid_.cells.push_back({child.inner ? Kind::Frame : Kind::Box, size});
        }
        grid_.cells.resize(childCount_ + static_cast<std::size_t>(problem_.inPorts + problem_.outPorts),
                           {Kind::Port});
        for (std::size_t wire = 0; wire < problem_.wires.size(); ++wire) {
            for (const ScopeProblem::End& end : problem_.wires[wire].to) {
                connections_.push_back(
                    {wire, pin(problem_.wires[wire].from, true), pin(end, false), noBundle});
            }
        }
    }

    [[nodiscard]] Grid::Pin pin(const ScopeProblem::End& end, bool isSource) const {
        if (end.child == ScopeProblem::boundary) {
            return {childCount_ + static_cast<std::size_t>(end.port + (isSource ? 0 : problem_.inPorts))};
        }
        const auto cell = static_cast<std::size_t>(end.child);
        const auto& inner = problem_.children[cell].inner;
        if (!inner) {
            return {cell};
        }
        const ScopeLayout::Port& port =
            (isSource ? inner->outPorts : inner->inPorts)[static_cast<std::size_t>(end.port)];
        return {cell, port.position - (grid_.cells[cell].size.width / 2),
                std::min(port.shortfall, inner->mainLength - 0.5)};
    }

    /// Children in an order in which wires run forward. Layers that threads ran at once can feed each
    /// other, and then the earliest goes first.
    [[nodiscard]] std::vector<std::size_t>
    sorted(const std::vector<std::vector<std::size_t>>& readers) const {
        std::vector<std::size_t> waitingFor(childCount_);
        for (std::size_t cell = 0; cell < childCount_; ++cell) {
            for (const std::size_t reader : readers[cell]) {
                ++waitingFor[reader];
            }
        }
        std::priority_queue<std::size_t, std::vector<std::size_t>, std::greater<>> ready;
        std::vector<bool> queued(childCount_);
        const auto enqueue = [&](std::size_t cell) {
            if (!queued[cell]) {
                queued[cell] = true;
                ready.push(cell);
            }
        };
        for (std::size_t cell = 0; cell < childCount_; ++cell) {
            if (waitingFor[cell] == 0) {
                enqueue(cell);
            }
        }
        std::vector<std::size_t> order;
        for (std::size_t earliest = 0; order.size() < childCount_;) {
            while (ready.empty()) {
                enqueue(earliest++);
            }
            order.push_back(ready.top());
            ready.pop();
            for (const std::size_t reader : readers[order.back()]) {
                if (--waitingFor[reader] == 0) {
                    enqueue(reader);
                }
            }
        }
        return order;
    }

    /// Each child goes as high as it can. Then those that gain by it sink to just above their readers.
    void rank() {
        std::vector<std::vector<std::size_t>> readers(childCount_);
        std::vector<int> pull(childCount_); // Wires out, less wires in.
        std::vector<bool> fed(childCount_); // A path leads to it from an in-port.
        std::vector<bool> leaves(childCount_);
        for (const Connection& connection : connections_) {
            const bool fromChild = connection.from.cell < childCount_;
            if (connection.to.cell >= childCount_) {
                leaves[connection.from.cell] = true;
                continue;
            }
            --pull[connection.to.cell];
            if (fromChild) {
                readers[connection.from.cell].push_back(connection.to.cell);
                ++pull[connection.from.cell];
            } else {
                fed[connection.to.cell] = true;
            }
        }
        const std::vector<std::size_t> order = sorted(readers);
        std::vector<bool> done(childCount_);
        std::size_t last = 0;
        for (const std::size_t cell : order) {
            done[cell] = true;
            std::erase_if(readers[cell], [&](std::size_t reader) { return done[reader]; });
            last = std::max(last, rankOf(cell) = std::max<std::size_t>(rankOf(cell), 1));
            for (const std::size_t reader : readers[cell]) {
                rankOf(reader) = std::max(rankOf(reader), rankOf(cell) + 1);
                fed[reader] = fed[reader] || fed[cell];
            }
        }
        for (const std::size_t cell : order | std::views::reverse) {
            if ((!fed[cell] || pull[cell] > 0) && (!readers[cell].empty() || leaves[cell])) {
                rankOf(cell) = last;
                for (const std::size_t reader : readers[cell]) {
                    rankOf(cell) = std::min(rankOf(cell), rankOf(reader) - 1);
                }
            }
        }
        placeLoners(last);
        grid_.rankCount = last + 2;
        for (std::size_t cell = childCount_ + static_cast<std::size_t>(problem_.inPorts);
             cell < grid_.cells.size(); ++cell) {
            rankOf(cell) = last + 1;
        }
    }

    /// A box without wires goes into the row that has the most room.
    void placeLoners(std::size_t last) {
        std::vector<bool> isWired(grid_.cells.size());
        for (const Connection& connection : connections_) {
            isWired[connection.from.cell] = isWired[connection.to.cell] = true;
        }
        std::vector<double> widths(last + 1);
        for (std::size_t cell = 0; cell < childCount_; ++cell) {
            widths[rankOf(cell)] += isWired[cell] ? grid_.cells[cell].size.width : 0;
        }
        std::set<std::pair<double, std::size_t>> rows;
        for (std::size_t cell = 0; cell < childCount_; ++cell) {
            if (!isWired[cell]) {
                for (std::size_t rank = rows.empty() ? 1 : last + 1; rank <= last; ++rank) {
                    rows.emplace(widths[rank], rank);
                }
                const auto [width, rank] = rows.extract(rows.begin()).value();
                rows.emplace(width + grid_.cells[cell].size.width, rankOf(cell) = rank);
            }
        }
    }

    std::size_t& rankOf(std::size_t cell) { return grid_.cells[cell].rank; }

    [[nodiscard]] std::ptrdiff_t span(const Connection& connection) const {
        return static_cast<std::ptrdiff_t>(grid_.rankOf(connection.to)) -
               static_cast<std::ptrdiff_t>(grid_.rankOf(connection.from));
    }

    void chooseDetours() {
        std::vector<std::size_t> farReaders(problem_.wires.size());
        std::vector<std::size_t> farSources(grid_.cells.size());
        std::vector<std::ptrdiff_t> spans(problem_.wires.size());
        for (const Connection& connection : connections_) {
            farReaders[connection.wire] += span(connection) > 1 ? 1U : 0U;
        }
        for (const Connection& connection : connections_) {
            const bool alone = span(connection) > 1 && farReaders[connection.wire] == 1;
            farSources[connection.to.cell] +=
                alone && grid_.cells[connection.to.cell].kind == Kind::Box ? 1U : 0U;
        }
        std::map<std::pair<bool, std::size_t>, std::size_t> bundles; // By target cell, or by wire.
        const auto divert = [&](Connection& connection, bool byTarget) {
            connection.bundle =
                bundles
                    .try_emplace({byTarget, byTarget ? connection.to.cell : connection.wire}, bundles.size())
                    .first->second;
        };
        for (Connection& connection : connections_) {
            const bool far = span(connection) > 1;
            if (span(connection) < 1 || (far && farReaders[connection.wire] >= mostReaders)) {
                divert(connection, false);
            } else if (far && farReaders[connection.wire] == 1 &&
                       farSources[connection.to.cell] > mostFarSources) {
                divert(connection, true);
            } else {
                spans[connection.wire] = std::max(spans[connection.wire], span(connection));
            }
        }
        // A box that taps the lanes takes all its far sources from them, as in a dense block.
        std::vector<bool> taps(grid_.cells.size());
        for (const Connection& connection : connections_) {
            taps[connection.to.cell] = taps[connection.to.cell] || connection.bundle != noBundle;
        }
        for (Connection& connection : connections_) {
            if (connection.bundle == noBundle && span(connection) > 1 && taps[connection.to.cell] &&
                grid_.cells[connection.to.cell].kind == Kind::Box) {
                divert(connection, false);
            }
        }
        const std::ptrdiff_t longest = longestAffordable(spans);
        for (Connection& connection : connections_) {
            if (connection.bundle == noBundle && span(connection) > longest) {
                divert(connection, false);
            }
        }
        grid_.bundleCount = bundles.size();
    }

    /// A wire costs a cell in every row that it passes, so their total is kept linear in the children.
    [[nodiscard]] std::size_t mostPassages() const { return 1500 + (childCount_ / 2); }

    [[nodiscard]] std::ptrdiff_t longestAffordable(std::vector<std::ptrdiff_t> spans) const {
        std::ranges::sort(spans);
        auto budget = static_cast<std::ptrdiff_t>(mostPassages());
        for (const std::ptrdiff_t length : spans) {
            budget -= std::max<std::ptrdiff_t>(length - 1, 0);
            if (budget < 0) {
                return length - 1;
            }
        }
        return std::numeric_limits<std::ptrdiff_t>::max();
    }

    /// All readers of a wire branch off one trunk.
    void addHops() {
        std::vector<Grid::Pin> trunk;
        for (std::size_t i = 0; i < connections_.size(); ++i) {
            const Connection& connection = connections_[i];
            if (i == 0 || connections_[i - 1].wire != connection.wire) {
                trunk = {connection.from};
            }
            if (connection.bundle != noBundle) {
                grid_.detours.push_back(connection);
                continue;
            }
            const auto length = static_cast<std::size_t>(span(connection));
            while (trunk.size() < length) {
                grid_.cells.push_back({Kind::Passage, {}, grid_.rankOf(trunk.back()) + 1});
                grid_.hops.push_back({connection.wire, trunk.back(), {grid_.cells.size() - 1}});
                trunk.push_back(grid_.hops.back().to);
            }
            grid_.hops.push_back({connection.wire, trunk[length - 1], connection.to});
        }
    }

    void measurePaths() {
        sortByNumber(grid_.hops, grid_.rankCount,
                     [&](const Grid::Hop& hop) { return grid_.rankOf(hop.from); });
        std::vector<double> above(grid_.cells.size());
        std::vector<double> below(grid_.cells.size());
        // A path from an in-port outranks any that starts at a constant, such as a transposed weight.
        constexpr double headStart = 1e9;
        std::fill_n(above.begin() + static_cast<std::ptrdiff_t>(childCount_), problem_.inPorts, headStart);
        std::fill_n(below.begin() + static_cast<std::ptrdiff_t>(childCount_) + problem_.inPorts,
                    problem_.outPorts, headStart / 2);
        const auto length = [&](const Grid::Pin& pin) {
            if (pin.cell >= childCount_) {
                return 0.0;
            }
            const auto& inner = problem_.children[pin.cell].inner;
            return inner ? inner->mainLength : 1;
        };
        const auto shortfall = [](const Grid::Hop& hop) { return hop.from.shortfall + hop.to.shortfall; };
        for (const Grid::Hop& hop : grid_.hops) {
            above[hop.to.cell] =
                std::max(above[hop.to.cell], above[hop.from.cell] + length(hop.from) - shortfall(hop));
        }
        for (const Grid::Hop& hop : grid_.hops | std::views::reverse) {
            below[hop.from.cell] =
                std::max(below[hop.from.cell], below[hop.to.cell] + length(hop.to) - shortfall(hop));
        }
        for (Grid::Hop& hop : grid_.hops) {
            hop.pathLength = above[hop.from.cell] + length(hop.from) + length(hop.to) + below[hop.to.cell] -
                             shortfall(hop);
            grid_.longestPath = std::max(grid_.longestPath, hop.pathLength);
        }
    }

    const ScopeProblem& problem_;
    std::size_t childCount_;
    Grid grid_;
    std::vector<Connection> connections_;
};

} // namespace

Grid makeGrid(const ScopeProblem& problem) {
    return GridMaker(problem).run();
}

} // namespace fusescope
