#include "graph/layout/ranks.h"

#include <algorithm>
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
        measurePaths();
        return std::move(grid_);
    }

private:
    struct Connection : Grid::Detour {
        double fromShortfall = 0; ///< Of the port at each end.
        double toShortfall = 0;
    };
    static constexpr std::size_t noBundle = std::numeric_limits<std::size_t>::max();

    void addCells() {
        std::size_t ends = 0;
        for (const ScopeProblem::Wire& wire : problem_.wires) {
            ends += wire.to.size();
        }
        connections_.reserve(ends);
        grid_.cells.reserve(childCount_ + static_cast<std::size_t>(problem_.inPorts + problem_.outPorts) +
                            mostPassages());
        for (const ScopeProblem::Child& child : problem_.children) {
            const Size size = problem_.sideways ? Size{child.size.height, child.size.width} : child.size;
            grid_.cells.push_back({child.inner ? Kind::Frame : Kind::Box, 0, size});
        }
        grid_.cells.resize(childCount_ + static_cast<std::size_t>(problem_.inPorts + problem_.outPorts),
                           {Kind::Port});
        for (std::size_t wire = 0; wire < problem_.wires.size(); ++wire) {
            for (const ScopeProblem::End& end : problem_.wires[wire].to) {
                const auto [from, fromShortfall] = pin(problem_.wires[wire].from, true);
                const auto [to, toShortfall] = pin(end, false);
                connections_.push_back({{wire, from, to, noBundle}, fromShortfall, toShortfall});
            }
        }
    }

    /// With its shortfall.
    [[nodiscard]] std::pair<Grid::Pin, double> pin(const ScopeProblem::End& end, bool isSource) const {
        if (end.child == ScopeProblem::boundary) {
            return {{childCount_ + static_cast<std::size_t>(end.port + (isSource ? 0 : problem_.inPorts))},
                    0};
        }
        const auto cell = static_cast<std::size_t>(end.child);
        const auto& inner = problem_.children[cell].inner;
        if (!inner) {
            return {{cell}, 0};
        }
        const ScopeLayout::Port& port =
            (isSource ? inner->outPorts : inner->inPorts)[static_cast<std::size_t>(end.port)];
        return {{cell, port.position - (grid_.cells[cell].size.width / 2)},
                std::min(port.shortfall, inner->mainLength - 0.5)};
    }

    /// By child, the children that read it, of the pairs that `counts` accepts.
    template <class Counts>
    [[nodiscard]] Buckets<std::size_t> readersIf(const Counts& counts) const {
        return {childCount_, [&](const auto& put) {
                    for (const Connection& each : connections_) {
                        if (std::max(each.from.cell, each.to.cell) < childCount_ &&
                            counts(each.from.cell, each.to.cell)) {
                            put(each.from.cell, each.to.cell);
                        }
                    }
                }};
    }

    /// Children in an order in which wires run forward. Layers that threads ran at once can feed each
    /// other, and then the earliest goes first.
    [[nodiscard]] std::vector<std::size_t> sorted() const {
        const Buckets<std::size_t> readers = readersIf([](std::size_t, std::size_t) { return true; });
        std::vector<std::size_t> waitingFor(childCount_);
        for (const std::size_t reader : readers.all()) {
            ++waitingFor[reader];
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
                ++pull[connection.from.cell];
            } else {
                fed[connection.to.cell] = true;
            }
        }
        const std::vector<std::size_t> order = sorted();
        std::vector<std::size_t> turn(childCount_);
        for (std::size_t i = 0; i < order.size(); ++i) {
            turn[order[i]] = i;
        }
        const Buckets<std::size_t> readers =
            readersIf([&](std::size_t cell, std::size_t reader) { return turn[cell] < turn[reader]; });
        std::uint32_t last = 0;
        for (const std::size_t cell : order) {
            last = std::max(last, rankOf(cell) = std::max(rankOf(cell), 1U));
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
    void placeLoners(std::uint32_t last) {
        std::vector<bool> isWired(grid_.cells.size());
        for (const Connection& connection : connections_) {
            isWired[connection.from.cell] = isWired[connection.to.cell] = true;
        }
        std::vector<double> widths(last + 1);
        for (std::size_t cell = 0; cell < childCount_; ++cell) {
            widths[rankOf(cell)] += isWired[cell] ? grid_.cells[cell].size.width : 0;
        }
        std::set<std::pair<double, std::uint32_t>> rows;
        for (std::size_t cell = 0; cell < childCount_; ++cell) {
            if (!isWired[cell]) {
                for (std::uint32_t rank = rows.empty() ? 1 : last + 1; rank <= last; ++rank) {
                    rows.emplace(widths[rank], rank);
                }
                const auto [width, rank] = rows.extract(rows.begin()).value();
                rows.emplace(width + grid_.cells[cell].size.width, rankOf(cell) = rank);
            }
        }
    }

    std::uint32_t& rankOf(std::size_t cell) { return grid_.cells[cell].rank; }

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
        std::vector<std::size_t> bundles(problem_.wires.size() + grid_.cells.size(), noBundle);
        const auto divert = [&](Connection& connection, bool byTarget) {
            std::size_t& bundle =
                bundles[byTarget ? problem_.wires.size() + connection.to.cell : connection.wire];
            connection.bundle = bundle = bundle == noBundle ? grid_.bundleCount++ : bundle;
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
    }

    /// A wire costs a cell in every row that it passes, so their total is kept linear in the children.
    [[nodiscard]] std::size_t mostPassages() const { return 1500 + (childCount_ / 2); }

    [[nodiscard]] std::ptrdiff_t longestAffordable(std::vector<std::ptrdiff_t> spans) const {
        std::erase_if(spans, [](std::ptrdiff_t length) { return length <= 1; });
        std::ranges::sort(spans);
        auto budget = static_cast<std::ptrdiff_t>(mostPassages());
        for (const std::ptrdiff_t length : spans) {
            budget -= length - 1;
            if (budget < 0) {
                return length - 1;
            }
        }
        return std::numeric_limits<std::ptrdiff_t>::max();
    }

    void addHops() {
        std::ranges::copy_if(connections_, std::back_inserter(grid_.detours),
                             [](const Connection& connection) { return connection.bundle != noBundle; });
        const std::size_t firstPassage = grid_.cells.size();
        grid_.hops = {grid_.rankCount, [&](const auto& put) {
                          grid_.cells.resize(firstPassage);
                          layTrunks([&](const Grid::Hop& hop) { put(grid_.rankOf(hop.from), hop); });
                      }};
    }

    /// All readers of a wire branch off one trunk. This adds its passages, and gives each hop to `use`.
    template <class Use>
    void layTrunks(const Use& use) {
        std::vector<Grid::Pin> trunk;
        for (std::size_t i = 0; i < connections_.size(); ++i) {
            const Connection& connection = connections_[i];
            if (i == 0 || connections_[i - 1].wire != connection.wire) {
                trunk = {connection.from};
            }
            if (connection.bundle != noBundle) {
                continue;
            }
            const auto branch = [&](std::size_t at, const Grid::Pin& to, double shortfall) {
                use({.from = trunk[at],
                     .to = to,
                     .shortfall = (at == 0 ? connection.fromShortfall : 0) + shortfall,
                     .wire = static_cast<std::uint32_t>(connection.wire)});
            };
            const auto length = static_cast<std::size_t>(span(connection));
            while (trunk.size() < length) {
                grid_.cells.push_back({Kind::Passage, rankOf(trunk.back().cell) + 1});
                trunk.push_back({grid_.cells.size() - 1});
                branch(trunk.size() - 2, trunk.back(), 0);
            }
            branch(length - 1, connection.to, connection.toShortfall);
        }
    }

    void measurePaths() {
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
        for (const Grid::Hop& hop : grid_.hops.all()) {
            above[hop.to.cell] =
                std::max(above[hop.to.cell], above[hop.from.cell] + length(hop.from) - hop.shortfall);
        }
        for (const Grid::Hop& hop : grid_.hops.all() | std::views::reverse) {
            below[hop.from.cell] =
                std::max(below[hop.from.cell], below[hop.to.cell] + length(hop.to) - hop.shortfall);
        }
        for (Grid::Hop& hop : grid_.hops.all()) {
            hop.pathLength =
                above[hop.from.cell] + length(hop.from) + length(hop.to) + below[hop.to.cell] - hop.shortfall;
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
