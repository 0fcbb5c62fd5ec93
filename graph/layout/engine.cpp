#include "graph/layout/engine.h"

#include "graph/core/buckets.h"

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
void settleRow(const LayeredGraph& graph, std::span<std::size_t> row, std::vector<double>& x) {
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
    std::size_t rankCount = 0;
    for (const LayeredGraph::Vertex& vertex : graph.vertices) {
        rankCount = std::max(rankCount, static_cast<std::size_t>(vertex.rank) + 1);
    }
    Buckets<std::size_t> rows(rankCount, [&](const auto& put) {
        for (std::size_t vertex = 0; vertex < graph.vertices.size(); ++vertex) {
            put(static_cast<std::size_t>(graph.vertices[vertex].rank), vertex);
        }
    });
    const Buckets<const LayeredGraph::Arc*> arcsAt(graph.vertices.size(), [&](const auto& put) {
        for (const LayeredGraph::Arc& arc : graph.arcs) {
            put(arc.from, &arc);
            put(arc.to, &arc);
        }
    });
    std::vector<double> x(graph.vertices.size());
    for (const bool downward : {true, false, true}) {
        for (std::size_t step = 0; step < rows.size(); ++step) {
            const std::span<std::size_t> row = rows[downward ? step : rows.size() - 1 - step];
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

/// dot gets bare boxes of one height: labels, clusters and ports make it slow and its pictures wide.
std::string encodeGraph(const LayeredGraph& graph) {
    constexpr double pointsPerInch = 72;
    std::string line =
        R"(digraph{nodesep=0.02;splines=none;node[shape=box,label="",fixedsize=true,height=0.3];)";
    for (std::size_t index = 0; index < graph.vertices.size(); ++index) {
        line += fmt::format("{}[width={:.3f}];", index, graph.vertices[index].width / pointsPerInch);
    }
    for (const LayeredGraph::Arc& arc : graph.arcs) {
        line += fmt::format("{}->{}[weight={}];", arc.from, arc.to, arc.weight);
    }
    return line + "}\n";
}

std::optional<std::vector<double>> decodePlaces(std::string_view line, std::size_t count) {
    const std::vector<int> numbers = numbersIn(line);
    return numbers.size() == count ? std::optional(std::vector<double>(numbers.begin(), numbers.end()))
                                   : std::nullopt;
}

} // namespace fusescope
