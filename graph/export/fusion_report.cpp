#include "graph/export/fusion_report.h"

#include "graph/core/node_text.h"
#include "graph/core/text.h"
#include "graph/export/inductor_report.h"
#include "graph/export/report.h"
#include "graph/fusion/plan/driver.h"

#include <algorithm>
#include <cmath>
#include <fmt/format.h>

namespace fusescope {
namespace {

/// Lists candidates under a heading. Those about which the same is said are listed together.
template <class Say>
std::string section(const Graph& graph, const Fusions& fusions, std::string_view heading, const Say& say) {
    std::vector<std::pair<std::string, std::vector<const Candidate*>>> groups;
    std::map<std::string, std::size_t> groupOf;
    for (const Candidate& candidate : fusions.candidates) {
        if (const std::string said = say(candidate); !said.empty()) {
            const auto [entry, isNew] = groupOf.try_emplace(candidate.rule + ": " + said, groups.size());
            if (isNew) {
                groups.emplace_back(entry->first, std::vector<const Candidate*>());
            }
            groups[entry->second].second.push_back(&candidate);
        }
    }
    std::string text = groups.empty() ? "" : fmt::format("\n{}\n", heading);
    for (const auto& [said, candidates] : groups) {
        const std::string more =
            candidates.size() > 1 ? "; and in " + plural(candidates.size() - 1, "other place") : "";
        text += fmt::format("  {}\n    in {}{}\n", said, placeText(graph, *candidates.front()), more);
    }
    return text;
}

std::string ruleTable(const Fusions& fusions, const Plan& plan) {
    std::vector<std::vector<std::string>> table{
        {"Rule", "Legal", "Blocked", "In plan", "Ops removed", "Traffic saved (est.)", "Runs"}};
    for (const RuleTotals& totals : totalsByRule(fusions, plan)) {
        const char* runs = totals.estimates == 0               ? "yes"
                           : totals.estimates == totals.chosen ? "estimate only"
                                                               : "some";
        table.push_back({totals.rule, grouped(totals.legal), grouped(totals.blocked), grouped(totals.chosen),
                         grouped(totals.opsRemoved), bytesText(totals.bytesSaved),
                         totals.chosen > 0 ? runs : ""});
    }
    return tableText(table, 1);
}

std::string measuredTable(const Fusions& fusions, const Proof& proof) {
    struct Row {
        std::size_t passed = 0;
        std::size_t failed = 0;
        std::size_t faster = 0;
        std::size_t slower = 0;
        double error = 0;
        std::optional<double> error64;
        double before = 0;
        double after = 0;
        double control = 0;
        bool hasControl = false;
    };
    std::vector<std::pair<std::string, Row>> rows;
    for (const Candidate& candidate : fusions.candidates) {
        if (proof.checkOf(candidate) == nullptr) {
            continue;
        }
        const Check& check = *proof.checkOf(candidate);
        if (rows.empty() || rows.back().first != candidate.rule) {
            rows.emplace_back(candidate.rule, Row());
        }
        Row& row = rows.back().second;
        ++(check.passed ? row.passed : row.failed);
        row.error = std::max(row.error, check.error);
        row.error64 = std::max(row.error64, check.errorInFloat64);
        if (const auto& timing = check.timing) {
            row.faster += timing->helps() ? 1U : 0U;
            row.slower += timing->hurts() ? 1U : 0U;
            row.before += timing->before;
            row.after += timing->before / timing->speedup;
            row.control += timing->before / timing->control.value_or(1);
            row.hasControl = row.hasControl || timing->control;
        }
    }
    std::vector<std::vector<std::string>> table{
        {"Measured", "Passed", "Failed", "Worst error", "In float64"}};
    if (proof.whole.timing) {
        table.front().insert(table.front().end(), {"Faster", "Slower", "Speed-up", "Back end alone"});
    }
    for (const auto& [rule, row] : rows) {
        table.push_back({rule, grouped(row.passed), grouped(row.failed), fmt::format("{:.1e}", row.error),
                         row.error64 ? fmt::format("{:.1e}", *row.error64) : "skipped"});
        if (proof.whole.timing && row.after > 0) {
            table.back().insert(table.back().end(),
                                {grouped(row.faster), grouped(row.slower),
                                 fmt::format("{:.2f}×", row.before / row.after),
                                 row.hasControl ? fmt::format("{:.2f}×", row.before / row.control) : ""});
        }
    }
    return rows.empty() ? "" : "\n" + tableText(table, 1);
}

std::string proofText(const Graph& graph, const Fusions& fusions, const Proof& proof) {
    std::string text = measuredTable(fusions, proof);
    text += section(graph, fusions, "Failed, and left out of the plan", [&](const Candidate& candidate) {
        const Check* check = proof.checkOf(candidate);
        return check != nullptr && !check->passed ? check->note : "";
    });
    text += proof.lowering.empty() ? "" : "\nLowering\n";
    for (const PassReport& each : proof.lowering) {
        text += fmt::format("  {}: {}\n", each.pass, each.effect);
    }
    const Check& whole = proof.whole;
    text += fmt::format("\nThe unfused graph replays {}.\n",
                        proof.replayedExactly ? "bit for bit" : "within rounding");
    text += verdictText(proof) + "\n";
    if (const auto& timing = whole.timing) {
        const auto time = [](double seconds) { return durationText(nanosecondsIn(seconds)); };
        text += fmt::format("It takes {} in place of {}: {}.\n", time(timing->afterBySpeedup()),
                            time(timing->before), timingText(*timing));
    }
    if (proof.saving && !proof.saving->sizes.empty()) {
        std::vector<std::string> trials;
        for (const auto& sizes : proof.saving->sizes) {
            std::vector<std::string> axes;
            std::ranges::transform(sizes, std::back_inserter(axes), [](const auto& axis) {
                return fmt::format("{}={}", axis.first, axis.second);
            });
            trials.push_back(join(axes, ", "));
        }
        text += fmt::format("It also gives the model's results at {}.\n", join(trials, "; "));
    }
    if (proof.saving && !proof.saving->arguments.empty()) {
        text += fmt::format("Call the saved model as m({}).\n", proof.saving->arguments);
    }
    if (proof.saving && !proof.saving->refusal.empty()) {
        text += fmt::format("\nSaving would be refused. {}\n", proof.saving->refusal);
    }
    return text;
}

} // namespace

std::string placeText(const Graph& graph, const Candidate& candidate, std::size_t mostParts) {
    const auto first = candidate.ops | std::views::take(80);
    NodeId common = graph.parent(candidate.ops.back());
    for (const NodeId op : first) {
        common = commonLayer(graph, common, op);
    }
    const std::string scope = !candidate.name.empty() ? candidate.name : common ? graph.name(common) : "";
    std::vector<std::string> parts;
    for (const NodeId op : first) {
        const NodeId layer = graph.parent(op);
        std::string part = layer == common
                               ? std::string(shortName(graph.name(op)))
                               : relativePath(graph.name(layer), common ? graph.name(common) : "");
        if (parts.empty() || parts.back() != part) {
            parts.push_back(std::move(part));
        }
    }
    if (parts.size() > mostParts) {
        parts = {plural(candidate.ops.size(), "op")};
    }
    return (scope.empty() ? "" : scope + ": ") + join(parts, ", ");
}

std::string timingText(const Timing& timing) {
    return fmt::format(
        "{} (quartiles {:.2f}–{:.2f}){}",
        timing.helps() || timing.hurts() ? fmt::format("{:.2f}×", timing.speedup) : "no measurable gain",
        timing.low, timing.high,
        timing.control ? fmt::format("; its back end alone gives {:.2f}×, and fusing {:.2f}× on top of that",
                                     *timing.control, timing.speedup / *timing.control)
                       : "");
}

std::string answerText(const Timing& timing) {
    const std::string before = durationText(nanosecondsIn(timing.before));
    const std::string after = durationText(nanosecondsIn(timing.afterBySpeedup()));
    return timing.helps()   ? fmt::format("{:.2f}× faster, {} to {}", timing.speedup, before, after)
           : timing.hurts() ? fmt::format("{:.2f}× slower, {} to {}", 1 / timing.speedup, before, after)
                            : fmt::format("No measurable gain, {} and {}", before, after);
}

std::string errorsText(const Check& check) {
    return fmt::format(
        "error {:.1e}{}{}{}", check.error,
        check.errorInFloat64 ? fmt::format(", in float64 {:.1e}", *check.errorInFloat64) : "",
        check.errorPerturbed ? fmt::format(", with perturbed constants {:.1e}", *check.errorPerturbed) : "",
        check.errorOnOtherInputs ? fmt::format(", on other inputs {:.1e}", *check.errorOnOtherInputs) : "");
}

std::string verdictText(const Proof& proof) {
    const Check& whole = proof.whole;
    if (!whole.passed) {
        return fmt::format("The plan FAILED: {}.", whole.note);
    }
    return proof.fusionsRun == 0 ? "No fusion ran: the plan has none, or only estimates."
                                 : fmt::format("The plan is verified: {}{}.", errorsText(whole),
                                               whole.note.empty() ? "" : "; " + whole.note);
}

std::string rangesText(const Claim& claim) {
    const auto& ends = claim.ranges;
    return ends ? fmt::format("[{:.5g}, {:.5g}] → [{:.5g}, {:.5g}]", (*ends)[0], (*ends)[1], (*ends)[2],
                              (*ends)[3])
                : "";
}

std::string unsettledText(const Fusions& fusions) {
    return fusions.unsettled.empty()
               ? ""
               : fmt::format(
                     "Some fusions are not listed: {} still had matches after rewriting the graph {} times.",
                     join(fusions.unsettled, " and "), mostTurnsByRule);
}

std::string placeText(const Advice& advice) {
    const std::size_t count = advice.candidates.size();
    return (advice.where.empty() ? "The model" : advice.where) + ", " +
           (count == 1 ? "once" : plural(count, "time"));
}

std::string gainText(const Advice& advice) {
    if (advice.needsKernel) {
        return "On the CPU it is no faster, since torch runs it op by op.";
    }
    return advice.seconds
               ? fmt::format("Timed alone, it {} {}.", *advice.seconds < 0 ? "costs" : "saves",
                             durationText(nanosecondsIn(std::abs(*advice.seconds))))
               : fmt::format("It saves an estimated {} of memory traffic.", bytesText(advice.traffic));
}

std::string withoutEditText(const Fusions& fusions, const Plan& plan, const std::vector<Advice>& all) {
    std::vector<bool> hasEdit(fusions.candidates.size());
    for (const Advice& advice : all) {
        std::ranges::for_each(advice.candidates, [&](std::size_t index) { hasEdit[index] = true; });
    }
    std::map<std::string_view, std::size_t> counts;
    for (const std::size_t index : fusions.runnableIn(plan)) {
        if (!hasEdit[index] && index < fusions.firstGroup()) {
            ++counts[fusions.candidates[index].rule];
        }
    }
    std::vector<std::string> parts;
    parts.reserve(counts.size());
    for (const auto& [rule, count] : counts) {
        parts.push_back(fmt::format("{} {}", grouped(count), rule));
    }
    return parts.empty()
               ? ""
               : "No short edit gives the rest, which a fused model has: " + join(parts, ", ") + ".";
}

std::string adviceText(const Graph& graph, const Fusions& fusions, const Plan& plan, const Proof* proof) {
    constexpr std::size_t most = 12;
    const std::vector<Advice> all = Adviser(graph).ranked(fusions, plan, proof);
    std::string text;
    for (const Advice& advice : all | std::views::take(most)) {
        text += fmt::format("  {}: {}\n    {}\n", placeText(advice), advice.edit.code, gainText(advice));
        for (const std::string& remark : {usageOf(graph, advice), advice.caution}) {
            text += remark.empty() ? "" : fmt::format("    {}\n", trimmed(remark));
        }
    }
    if (all.size() > most) {
        text += fmt::format("  And {} more, which --json lists.\n", grouped(all.size() - most));
    }
    const std::string rest = all.empty() ? "" : withoutEditText(fusions, plan, all);
    return rest.empty() ? text : text + "  " + rest + "\n";
}

std::string fusionsText(const Graph& graph, const Fusions& fusions, const Plan& plan, const Proof* proof) {
    const Plan& chosen = proof != nullptr ? proof->plan : plan;
    const std::optional<Compiled> compiled = Compiled::of(graph);
    std::string text = compiled ? missesText(*compiled, fusions, chosen, proof) + "\n" : "";
    text += fusions.candidates.empty()
                ? fmt::format("No fusion candidates among {}.\n", plural(fusions.opsBefore, "op"))
                : ruleTable(fusions, chosen);
    text += section(graph, fusions, "Blocked", [](const Candidate& candidate) {
        return candidate.refusal ? candidate.refusal->reason : "";
    });
    text += section(graph, fusions, "Alternatives", [&](const Candidate& candidate) {
        const auto rival = std::ranges::find_if(
            candidate.alternatives, [&](std::size_t other) { return fusions.isChosen(chosen, other); });
        return rival != candidate.alternatives.end()
                   ? "the plan gives one of its ops to " + fusions.candidates[*rival].rule
                   : "";
    });
    text += section(graph, fusions, "Output ranges",
                    [](const Candidate& candidate) { return rangesText(candidate); });
    text +=
        section(graph, fusions, "How the results differ from the model's", [&](const Candidate& candidate) {
            return !candidate.caveat.empty() && chosen.contains(candidate.key) ? candidate.caveat : "";
        });
    if (const std::string advice = adviceText(graph, fusions, chosen, proof); !advice.empty() && !compiled) {
        text += "\nWhat to write\n" + advice;
    }
    if (!fusions.candidates.empty()) {
        const std::size_t after = fusions.opsAfter(chosen);
        const std::size_t runnable = fusions.opsAfter(runnablePart(fusions, chosen));
        text += fmt::format("\nThe {} turns {} into {}{}.\n",
                            chosen == fusions.defaultPlan ? "default plan" : "plan",
                            plural(fusions.opsBefore, "op"), plural(after, "op"),
                            runnable == after ? ""
                                              : fmt::format(", or {} without the fusions that have no kernel",
                                                            grouped(runnable)));
        const bool couldGenerate = std::ranges::any_of(fusions.candidates, [&](const Candidate& candidate) {
            return !candidate.runnable && candidate.generable && chosen.contains(candidate.key);
        });
        text += couldGenerate && proof == nullptr ? "To generate kernels for those, add --kernels.\n" : "";
    }
    text += fusions.unsettled.empty() ? "" : unsettledText(fusions) + "\n";
    text += proof != nullptr ? proofText(graph, fusions, *proof) : "";
    return printable(compiled && proof != nullptr ? text + contestText(*compiled, *proof) : text);
}

} // namespace fusescope
