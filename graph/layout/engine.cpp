#include "graph/layout/engine.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <fmt/format.h>

namespace fusescope {
namespace {

std::vector<int> numbersIn(std::string_view line) {
    std::vector<int> numbers;
    const char* end = std::to_address(line.end());
    for (const char* at = line.data(); at < end;) {
        int number = 0;
        const auto [next, problem] = std::from_chars(at, end, number);
        if (problem != std::errc()) {
            break;
        }
        numbers.push_back(number);
        at = next == end ? end : next + 1;
    }
    return numbers;
}

/// Puts a row's vertices as near to their wishes as their widths allow, in the order of the wishes.
void settleRow(const LayeredGraph& graph, std::vector<std::size_t>& row, std::vector<double>& x) {
    std::ranges::stable_sort(row, {}, [&](std::size_t vertex) { return x[vertex]; });
    double pushed = 0;
    for (std::size_t i = 1; i < row.size(); ++i) {
        const double least =
            x[row[i - 1]] + ((graph.vertices[row[i - 1]].width + graph.vertices[row[i]].width) / 2.0) + 1;
        pushed += std::max(0.0, least - x[row[i]]);
        x[row[i]] = std::max(x[row[i]], least);
    }
    for (const std::size_t vertex : row) {
        x[vertex] -= pushed / static_cast<double>(row.size());
    }
}

} // namespace

std::optional<std::vector<double>> PlainEngine::place(const LayeredGraph& graph) {
    std::vector<std::vector<std::size_t>> rows;
    for (std::size_t vertex = 0; vertex < graph.vertices.size(); ++vertex) {
        const auto rank = static_cast<std::size_t>(graph.vertices[vertex].rank);
        rows.resize(std::max(rows.size(), rank + 1));
        rows[rank].push_back(vertex);
    }
    std::vector<std::vector<const LayeredGraph::Arc*>> arcsAt(graph.vertices.size());
    for (const LayeredGraph::Arc& arc : graph.arcs) {
        arcsAt[arc.from].push_back(&arc);
        arcsAt[arc.to].push_back(&arc);
    }
    std::vector<double> x(graph.vertices.size());
    for (const bool downward : {true, false, true}) {
        for (std::size_t step = 0; step < rows.size(); ++step) {
            std::vector<std::size_t>& row = rows[downward ? step : rows.size() - 1 - step];
            for (const std::size_t vertex : row) {
                double sum = 0;
                double weight = 0;
                for (const LayeredGraph::Arc* arc : arcsAt[vertex]) {
                    if ((downward ? arc->to : arc->from) == vertex) {
                        sum += arc->weight * x[downward ? arc->from : arc->to];
                        weight += arc->weight;
                    }
                }
                x[vertex] = weight > 0 ? sum / weight : x[vertex];
            }
            settleRow(graph, row, x);
        }
    }
    return x;
}

std::string encodeGraph(const LayeredGraph& graph) {
    std::string line = std::to_string(graph.vertices.size());
    for (const LayeredGraph::Vertex& vertex : graph.vertices) {
        line += fmt::format(" {} {}", vertex.width, vertex.rank);
    }
    for (const LayeredGraph::Arc& arc : graph.arcs) {
        line += fmt::format(" {} {} {}", arc.from, arc.to, arc.weight);
    }
    return line + "\n";
}

std::optional<LayeredGraph> decodeGraph(std::string_view line) {
    const std::vector<int> numbers = numbersIn(line);
    if (numbers.empty() || std::ranges::min(numbers) < 0) {
        return std::nullopt;
    }
    const auto count = static_cast<std::size_t>(numbers.front());
    if (numbers.size() <= 2 * count || (numbers.size() - 1 - (2 * count)) % 3 != 0) {
        return std::nullopt;
    }
    LayeredGraph graph;
    std::size_t at = 1;
    for (; graph.vertices.size() < count; at += 2) {
        graph.vertices.push_back({numbers[at], numbers[at + 1]});
    }
    for (; at < numbers.size(); at += 3) {
        graph.arcs.push_back({static_cast<std::size_t>(numbers[at]),
                              static_cast<std::size_t>(numbers[at + 1]), numbers[at + 2]});
        if (std::max(graph.arcs.back().from, graph.arcs.back().to) >= count) {
            return std::nullopt;
        }
    }
    return graph;
}

std::string encodePlaces(const std::vector<double>& places) {
    std::string line;
    for (const double place : places) {
        line += fmt::format("{} ", std::lround(place));
    }
    return line + "\n";
}

std::optional<std::vector<double>> decodePlaces(std::string_view line, std::size_t count) {
    const std::vector<int> numbers = numbersIn(line);
    return numbers.size() == count ? std::optional(std::vector<double>(numbers.begin(), numbers.end()))
                                   : std::nullopt;
}

} // namespace fusescope
