#include "tests/graph/exercise.h"

#include "graph/core/fsr_format.h"
#include "graph/export/csv.h"
#include "graph/export/diff_report.h"
#include "graph/export/dot.h"
#include "graph/export/fusion_report.h"
#include "graph/export/json.h"
#include "graph/export/plan_file.h"
#include "graph/export/summary.h"
#include "graph/export/svg.h"
#include "graph/export/trace.h"
#include "graph/fusion/plan/apply.h"
#include "graph/fusion/plan/search.h"

namespace fusescope::testing {

std::string recordsOf(std::string_view file) {
    std::string records;
    for (std::size_t at = fsr::fileHeaderSize; at < file.size();
         at += fsr::chunkHeaderSize + fsr::wordAt(file, at + 8)) {
        records += file.substr(at + fsr::chunkHeaderSize, fsr::wordAt(file, at + 8));
    }
    return records;
}

std::string fileOf(std::string_view records, std::uint32_t version) {
    std::string header(fsr::magic);
    fsr::appendWord(header, version);
    fsr::appendWord(header, fsr::checksum(header));
    return header + fsr::chunk(fsr::recordsChunk, records);
}

std::size_t exercise(const std::shared_ptr<const Graph>& graph) {
    const Fusions fusions = findFusions(graph, allRules());
    const Stage fused = applyPlan(graph, fusions, fusions.defaultPlan);
    return writeToString([&](Output& out) {
               writeJson(out, *graph);
               writeCsv(out, *graph);
               Summary(*graph, fusedPeak(graph, fusions, fusions.defaultPlan), {}).writeText(out);
               Summary(*graph, fusedPeak(graph, fusions, fusions.defaultPlan),
                       {.by = GroupBy::Class, .top = 3})
                   .writeText(out);
               writeTrace(out, *graph);
               out += fusionsText(*graph, fusions, fusions.defaultPlan);
               PlanFile::of(*graph, fusions, fusions.defaultPlan).write(out);
               writeDiffText(out, *graph, *fused.graph, Diff(*graph, *fused.graph));
               for (const auto& shown : {graph, fused.graph}) {
                   PlainEngine engine;
                   LayoutCache cache;
                   const Scene scene =
                       layOut(makeView(shown, {.depth = ViewOptions::allDepths}), engine, cache);
                   writeSvg(out, {scene, Theme::light()});
                   writeDot(out, {scene, Theme::light()});
                   const Scene first = layOut(makeView(shown, {.opensCards = true}), engine, cache);
                   writeSvg(out, Page{first, Theme::light()}.arranged(Paper{200, 300}));
               }
           })
        .size();
}

} // namespace fusescope::testing
