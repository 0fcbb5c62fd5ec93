// A libFuzzer target for each of our parsers, chosen by FUSESCOPE_PARSER. Refusing with an Error is right;
// anything else that is thrown, or that a sanitizer reports, is a fault.
#include "graph/analysis/axes.h"
#include "graph/core/error.h"
#include "graph/core/files.h"
#include "graph/core/fsr_reader.h"
#include "graph/export/plan_file.h"
#include "graph/fusion/plan/search.h"
#include "graph/view/labels.h"
#include "graph/view/style.h"
#include "graph/view/style_file.h"
#include "launch/request.h"
#include "tests/graph/exercise.h"

using namespace fusescope;

namespace {

const std::shared_ptr<const Graph>& sample() {
    static const auto graph = std::make_shared<const Graph>(
        readRecording(readFile(FUSESCOPE_TESTS "/fixtures/format-2.fsr"), "sample"));
    return graph;
}

/// Mutations would never get past a checksum, so the input is the records alone.
void recording(const std::string& records) {
    testing::exercise(std::make_shared<const Graph>(readRecording(testing::fileOf(records, 2), "fuzz")));
}

void plan(const std::string& text) {
    static const Fusions found = findFusions(sample(), allRules());
    const PlanFile file = PlanFile::parse(text, "fuzz");
    Fusions fusions = found;
    setGroups(fusions, sample(), file.groupsIn(*sample()));
    std::vector<std::string> misfits;
    static_cast<void>(file.planIn(*sample(), fusions, misfits));
}

void style(const std::string& text) {
    const View view =
        makeView(sample(), {.depth = 1, .style = std::make_shared<const Style>(parseStyle(text, "fuzz"))});
    for (const BoxId box : view.ids() | std::views::drop(1)) {
        labelOf(view, box);
    }
}

/// The first byte picks --dims, --group or --input. An input may name a file, so it is given no path.
void options(const std::string& text) {
    const std::string rest = text.substr(text.empty() ? 0 : 1);
    if (text.starts_with('d')) {
        nameAxes(*sample(), rest);
    } else if (text.starts_with('g')) {
        parseGroup(*sample(), rest);
    } else if (rest.find('/') == std::string::npos) {
        parseInput(rest);
    }
}

} // namespace

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer fixes the name.
extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
    static const auto parse = std::map<std::string, void (*)(const std::string&)>{
        {"recording", recording},
        {"plan", plan},
        {"style", style},
        {"options", options}}.at(std::getenv("FUSESCOPE_PARSER")); // NOLINT(concurrency-mt-unsafe)
    try {
        parse({data, size});
    } catch (const Error&) {
        return 0;
    }
    return 0;
}
