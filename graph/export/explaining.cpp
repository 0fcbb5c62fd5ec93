#include "graph/export/explaining.h"

#include "graph/export/compile_report.h"
#include "graph/export/training_report.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace fusescope {

Sections explainRecording(const Graph& graph, const Findings& findings, std::optional<double> room) {
    Sections all = trainingSections(graph, findings, room);
    if (const auto& compiled = findings.compiled) {
        append(all, compileOverview(*compiled));
        append(all, {reasonsForNotFusing(*compiled), kernelTimes(*compiled)});
    }
    return all;
}

Sections explainNode(const Graph& graph, const Findings& findings, NodeId node) {
    if (graph.isTensor(node)) {
        return {};
    }
    Sections all = findings.compiled ? compileNotesOn(*findings.compiled, node) : Sections();
    append(all, trainingNotesOn(graph, findings, node));
    return all;
}

std::string histogramText(const Statistics& statistics) {
    constexpr std::array bars{"·", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
    const std::vector<std::uint64_t>& counts = statistics.histogram;
    const auto most = static_cast<double>(counts.empty() ? 0 : std::ranges::max(counts));
    std::string text;
    for (const std::uint64_t count : counts) {
        text += bars.at(
            static_cast<std::size_t>(std::ceil(8 * static_cast<double>(count) / std::max(most, 1.0))));
    }
    return most > 0 ? fmt::format("{:.3g} {} {:.3g}", statistics.min, text, statistics.max) : "";
}

} // namespace fusescope
