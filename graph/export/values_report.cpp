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

std::string weightName(const Graph& graph, NodeId weight) {
    return graph.name(weight).empty() ? "a constant" : graph.name(weight);
}

void addDivergence(std::vector<Note>& notes, const Graph& before, const Graph& after,
                   const ValueDiff::Divergence& at) {
    notes.push_back({"they part at", whereText(after, at.after), at.after});
    if (whereText(before, at.before) != notes.back().text) {
        notes.push_back({"in the first", whereText(before, at.before)});
    }
    if (at.changesShape) {
        notes.push_back(
            {"shapes there", fmt::format("Its result is {}, where the first has {}.",
                                         shapeText(after.type(after.op(at.after).firstResult).shape),
                                         shapeText(before.type(before.op(at.before).firstResult).shape))});
        return;
    }
    const bool isSure = at.unchecked[0].empty() && at.unchecked[1].empty();
    notes.push_back(
        {"error there", fmt::format("{}, and {} {}",
                                    std::isfinite(at.error) ? errorText(at.error) + " in its result"
                                                            : "other NaNs or infinities in its result",
                                    errorText(at.incoming),
                                    isSure ? "in its operands" : "in what was last compared before it")});
    if (at.readsWeights) {
        notes.push_back(
            {"weights there", at.weight ? "They differ: " + weightName(after, at.weight) + "."
                              : at.weightsDiffer
                                  ? "They are the same."
                                  : "They could not be compared, since the first has them in another form."});
    }
    for (const bool isAfter : {true, false}) {
        if (const std::vector<NodeId>& ops = at.unchecked.at(isAfter ? 1 : 0); !ops.empty()) {
            notes.push_back(
                {"or before it",
                 fmt::format("The {} has {} on the way there that could not be compared, from {} on.",
                             isAfter ? "second" : "first", plural(ops.size(), "op"),
                             whereText(isAfter ? after : before, ops.front())),
                 isAfter ? ops.front() : NodeId()});
        }
    }
}

std::string agreementText(const ValueDiff& values, double worst) {
    if (values.outputsDiffer) {
        return "No: the outputs differ, at no op that could be paired.";
    }
    return std::string(values.unpairedOutputs > 0 ? "Only some outputs could be compared. " : "") +
           (worst > 0.1 ? "No error jumps, but rounding errors grow step by step until they are large."
                        : "No error that reaches an output is more than rounding explains.");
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
        addDivergence(notes, before, after, *first);
    } else if (worst) {
        notes.push_back({"they agree", agreementText(values, *worst)});
    }
    if (const NodeId weight = values.drownedWeight) {
        notes.push_back(
            {"but",
             fmt::format(
                 "Their weights differ: {}. Rounding may hide what that does, so compare them in float32.",
                 weightName(after, weight))});
    }
    if (values.beforeChoice) {
        notes.push_back({"but",
                         fmt::format("Their values part at {}. That only leads to a choice, such as that of "
                                     "a token, which came out the same this time.",
                                     whereText(after, values.beforeChoice)),
                         values.beforeChoice});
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
                 {"unchecked", arrayOf(at->unchecked[1], idOf)},
                 {"unchecked_before", arrayOf(at->unchecked[0], idOf)},
                 {"weights_differ", at->weightsDiffer ? Json(*at->weightsDiffer) : Json()},
                 {"weight", at->weight ? orNull(after.name(at->weight)) : Json()}};
    }
    const auto pairJson = [](const ValueDiff::Pair& pair) {
        return Json{
            {"before", idOf(pair.before)}, {"after", idOf(pair.after)}, {"error", finiteOrNull(pair.error)}};
    };
    root["values"] = {
        {"inputs_differ", values.inputsDiffer},
        {"output_error", finiteOrNull(worstOf(values.outputs))},
        {"unpaired_outputs", values.unpairedOutputs},
        {"part_before_choice", idOf(values.beforeChoice)},
        {"drowned_weight", values.drownedWeight ? Json(weightName(after, values.drownedWeight)) : Json()},
        {"pairs", arrayOf(values.pairs, pairJson)}};
}

} // namespace fusescope
