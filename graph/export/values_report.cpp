#include "graph/export/values_report.h"

#include "graph/core/node_text.h"
#include "graph/core/text.h"
#include "graph/export/proof_json.h"
#include "graph/export/report.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace fusescope {
namespace {

std::string errorText(double error) {
    return std::isfinite(error) ? fmt::format("{:.2g}", error)
                                : "infinite, since one side has more NaNs or infinities";
}

std::optional<double> worstOf(const std::vector<ValueDiff::Pair>& pairs) {
    return pairs.empty() ? std::nullopt
                         : std::optional(std::ranges::max(pairs, {}, &ValueDiff::Pair::error).error);
}

json::Json layerOrNull(const Graph& graph, NodeId op) {
    return graph.parent(op) ? json::Json(graph.name(graph.parent(op))) : json::Json();
}

} // namespace

Section valuesSection(const Graph& before, const Graph& after, const ValueDiff& values) {
    Section section{"Values (errors are relative, and estimated to about 10%)"};
    std::vector<Note>& notes = section.notes;
    const std::optional<double> worst = worstOf(values.outputs);
    if (values.inputsDiffer) {
        notes.push_back({"inputs", "They differ, so everything after them may."});
    }
    if (const auto& first = values.first) {
        notes.push_back({"they part at", whereText(after, first->after), first->after});
        if (whereText(before, first->before) != notes.back().text) {
            notes.push_back({"in the first", whereText(before, first->before)});
        }
        notes.push_back({"error there", fmt::format("{} in its result, and {} in its operands",
                                                    errorText(first->error), errorText(first->incoming))});
        notes.push_back(
            {"weights there",
             first->weight
                 ? "They differ: " +
                       (after.name(first->weight).empty() ? "a constant" : after.name(first->weight)) + "."
             : first->weightsDiffer ? "They are the same."
                                    : "It reads none that could be paired."});
    } else if (worst) {
        notes.push_back(
            {"they agree", values.outputsDiffer ? "No: the outputs differ, at no op that could be paired."
                           : *worst > 0.1
                               ? "No error jumps, but rounding errors grow step by step until they are large."
                               : "No error that reaches an output is more than rounding explains."});
    }
    notes.push_back(
        {"outputs",
         (worst ? "The largest error is " + errorText(*worst) + "." : "None could be compared.") +
             (worst && values.unpairedOutputs > 0 ? fmt::format(" {} had no twin of the same shape.",
                                                                plural(values.unpairedOutputs, "output"))
                                                  : "")});
    notes.push_back({"compared", plural(values.pairs.size(), "pair") + " of tensors"});
    return section;
}

void addValues(json::Json& root, const Graph& before, const Graph& after, const ValueDiff& values) {
    using namespace json;
    Json& first = root["first_divergence"];
    if (const auto& at = values.first) {
        first = {{"layer", layerOrNull(after, at->after)},
                 {"source", orNull(sourceText(after, at->after))},
                 {"error", finiteOrNull(at->error)},
                 {"before", idOf(at->before)},
                 {"after", idOf(at->after)},
                 {"op", after.name(at->after)},
                 {"layer_before", layerOrNull(before, at->before)},
                 {"source_before", orNull(sourceText(before, at->before))},
                 {"incoming_error", finiteOrNull(at->incoming)},
                 {"weights_differ", at->weightsDiffer ? Json(*at->weightsDiffer) : Json()},
                 {"weight", at->weight ? orNull(after.name(at->weight)) : Json()}};
    }
    const auto pairJson = [](const ValueDiff::Pair& pair) {
        return Json{
            {"before", idOf(pair.before)}, {"after", idOf(pair.after)}, {"error", finiteOrNull(pair.error)}};
    };
    root["values"] = {{"inputs_differ", values.inputsDiffer},
                      {"output_error", finiteOrNull(worstOf(values.outputs))},
                      {"unpaired_outputs", values.unpairedOutputs},
                      {"pairs", arrayOf(values.pairs, pairJson)}};
}

} // namespace fusescope
