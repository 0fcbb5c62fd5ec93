#include "graph/export/report.h"

#include "graph/analysis/findings.h"
#include "graph/analysis/parameters.h"
#include "graph/core/fsr_format.h"
#include "graph/core/node_text.h"
#include "graph/core/text.h"

#include <algorithm>
#include <fmt/format.h>
#include <utility>

namespace fusescope {
namespace {

/// In a terminal, where a Chinese letter takes two. No text counts for more than 80.
std::size_t columnsOf(std::string_view text) {
    constexpr std::size_t most = 80;
    return most - (fmt::formatted_size("{:<{}}", text, most) - text.size());
}

} // namespace

std::string overviewText(const Graph& graph) {
    std::size_t layers = 0;
    double parameters = unreadParametersOf(graph);
    for (const NodeId id : graph.ids()) {
        layers += graph.isLayer(id) ? 1U : 0U;
    }
    const Parameters own(graph);
    std::ranges::for_each(own.all(), [&](NodeId id) { parameters += elementCount(graph.type(id).shape); });
    return fmt::format("{}, {}, {} parameters", plural(runningOpCount(graph), "op"),
                       plural(layers, "layer call"), countText(parameters));
}

std::string flopsText(const Cost& cost, bool inFull) {
    if (cost.flops == 0) {
        return cost.unknown > 0 ? "unknown" : "";
    }
    return (inFull ? grouped(cost.flops) : countText(cost.flops)) + (cost.unknown > 0 ? " + unknown" : "");
}

std::string timesText(const Graph& graph) {
    const std::string passes = graph.fact(fsr::repeatFact);
    const bool isIdle = !graph.info().outputs.empty() && runsOnMeta(graph);
    return (passes.empty() ? "of one cold pass" : "medians of " + passes + " warm passes") +
           (isIdle                  ? "; on meta these are only the times to work out shapes"
            : hasLaunchTimes(graph) ? "; on the accelerator these are the times to launch the kernels"
            : !graph.fact(fsr::clockFact).empty() ? ", by the accelerator's events"
                                                  : "");
}

std::string tableText(const std::vector<std::vector<std::string>>& rows, std::size_t leftColumns) {
    const auto oneLine = [](const std::string& cell) {
        std::string text = printable(cell);
        std::ranges::replace(text, '\n', ' ');
        return text;
    };
    std::vector<std::size_t> widths;
    for (const std::vector<std::string>& row : rows) {
        widths.resize(std::max(widths.size(), row.size()));
        for (std::size_t column = 0; column < row.size(); ++column) {
            widths[column] = std::max(widths[column], columnsOf(oneLine(row[column])));
        }
    }
    std::string text;
    for (const std::vector<std::string>& row : rows) {
        for (std::size_t column = 0; column < row.size(); ++column) {
            text += fmt::format(fmt::runtime(column < leftColumns ? "{:<{}}  " : "{:>{}}  "),
                                oneLine(row[column]), widths[column]);
        }
        text.erase(text.find_last_not_of(' ') + 1);
        text += '\n';
    }
    return text;
}

std::string partialText(const Graph& graph, const std::string& title) {
    return title + " is a partial recording. " + failureText(graph);
}

std::string failureText(const Graph& graph, const std::string& sourceLine) {
    const std::optional<Failure>& failure = graph.info().failure;
    if (!failure) {
        return {};
    }
    std::string text = failure->message;
    NodeId layer = failure->node;
    if (layer && graph.isOp(layer)) {
        const NodeId op = std::exchange(layer, graph.parent(layer));
        std::vector<std::string> operands;
        for (std::size_t i = 0; i < graph.op(op).arguments.size(); ++i) {
            bool hasTensor = false;
            graph.op(op).arguments[i].forEachTensor([&](NodeId) { hasTensor = true; });
            if (hasTensor) {
                operands.push_back(graph.schema(op).arguments[i] + ": " +
                                   valueText(graph, graph.op(op).arguments[i]));
            }
        }
        text += fmt::format("\n  in {}({})", shortName(graph.name(op)), join(operands, ", "));
        if (const Site* site = graph.site(op)) {
            text += fmt::format("\n  at {}:{}{}", site->file, site->line,
                                sourceLine.empty() ? "" : ": " + sourceLine);
        }
    }
    if (layer && graph.isLayer(layer) && !graph.name(layer).empty()) {
        text += fmt::format("\n  in layer {} ({})", graph.name(layer), graph.module(layer).type);
    }
    return printable(text);
}

} // namespace fusescope
