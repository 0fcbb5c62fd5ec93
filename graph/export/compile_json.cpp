#include "graph/export/compile_json.h"

#include "graph/core/node_text.h"
#include "graph/core/text.h"
#include "graph/export/compile_report.h"

#include <algorithm>
#include <set>

namespace fusescope {
namespace {

using json::Json;

Json opOrNull(const std::optional<RecordedId>& op) {
    return json::idOf(op.value_or(RecordedId()));
}

Json breakJson(const GraphBreak& broken) {
    return {{"source", sourceText(Site{broken.file, broken.line})},
            {"source_file", broken.file},
            {"kind", broken.kind},
            {"reason", broken.reason.empty() ? broken.kind : broken.reason},
            {"hint", json::orNull(broken.hint)},
            {"op", opOrNull(broken.op)},
            {"skips_function", broken.skipsFunction}};
}

Json kernelJson(const Compiled& compiled, std::size_t index) {
    const CompiledKernel& kernel = compiled.facts.kernels[index];
    std::set<NodeId> ops;
    std::ranges::for_each(kernel.calls,
                          [&](const std::vector<RecordedId>& call) { ops.insert(call.begin(), call.end()); });
    return {{"id", index},
            {"name", kernel.name},
            {"kind", kernel.isLibrary ? "library" : "generated"},
            {"ops", json::arrayOf(ops, json::idOf)},
            {"graph", kernel.graph},
            {"calls", kernel.calls.size()},
            {"function", kernel.function ? Json(*kernel.function) : Json()},
            {"eager_time_ns", json::countOf(eagerTimeOf(compiled, {index}))}};
}

} // namespace

Json compileJson(const Compiled& compiled) {
    using namespace json;
    const Compilation& facts = compiled.facts;
    const auto graphJson = [](const CompiledGraph& each) {
        return Json{{"ops", arrayOf(each.ops, idOf)}, {"backend", each.backend}, {"failed", each.failed}};
    };
    const auto functionJson = [](const CompiledFunction& each) {
        return Json{{"name", each.name},
                    {"time_ns", each.seconds ? Json(nanosecondsIn(*each.seconds)) : Json()},
                    {"code", orNull(each.code)}};
    };
    const auto pairJson = [&](const KernelPair& pair) {
        return Json{
            {"kernels", Json::array({facts.kernels[pair.first].name, facts.kernels[pair.second].name})},
            {"kernel_ids", {pair.first, pair.second}},
            {"reason", pairText(compiled, pair)},
            {"logged", orNull(pair.reason)}};
    };
    const auto recompileJson = [](const CompilerEvent& each) {
        return Json{{"function", each.function}, {"guard", each.text}, {"op", opOrNull(each.op)}};
    };
    const auto errorJson = [](const CompilerEvent& each) {
        return Json{{"message", each.text}, {"op", opOrNull(each.op)}};
    };
    return {{"options", facts.options},
            {"seconds", facts.seconds},
            {"graphs", arrayOf(facts.graphs, graphJson)},
            {"breaks", arrayOf(facts.breaks, breakJson)},
            {"kernels", arrayOf(std::views::iota(std::size_t{0}, facts.kernels.size()),
                                [&](std::size_t index) { return kernelJson(compiled, index); })},
            {"functions", arrayOf(facts.functions, functionJson)},
            {"refusals", arrayOf(facts.pairs, pairJson)},
            {"outside", arrayOf(facts.outside, idOf)},
            {"recompiles", arrayOf(facts.recompiles, recompileJson)},
            {"errors", arrayOf(facts.errors, errorJson)}};
}

Json compileChangesJson(const Graph& before, const Graph& after) {
    if (!before.info().compilation || !after.info().compilation) {
        return {};
    }
    const auto countsOf = [](const Compilation& facts) {
        return Json{{"graphs", facts.graphs.size()},
                    {"breaks", facts.breaks.size()},
                    {"kernels", facts.kernels.size()}};
    };
    const auto listed = [](const std::vector<const GraphBreak*>& breaks) {
        return json::arrayOf(breaks, [](const GraphBreak* each) { return breakJson(*each); });
    };
    const BreakChanges changes(before, after);
    return {{"before", countsOf(*before.info().compilation)},
            {"after", countsOf(*after.info().compilation)},
            {"breaks_removed", listed(changes.removed)},
            {"breaks_added", listed(changes.added)}};
}

} // namespace fusescope
