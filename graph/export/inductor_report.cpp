#include "graph/export/inductor_report.h"

#include "graph/core/text.h"
#include "graph/export/compile_report.h"
#include "graph/export/fusion_report.h"
#include "graph/export/report.h"

#include <fmt/format.h>

#include <algorithm>

namespace fusescope {

std::string missesText(const Compiled& compiled, const Fusions& fusions, const Plan& plan,
                       const Proof* proof) {
    struct Row {
        std::array<std::size_t, coverageNames.size()> counts{};
        const Candidate* firstMiss = nullptr;
    };
    std::map<std::string, Row> byRule;
    Plan misses;
    for (const std::size_t index : fusions.chosenIn(plan)) {
        const Candidate& candidate = fusions.candidates[index];
        const Coverage coverage = compiled.coverageOf(candidate.ops);
        Row& row = byRule[candidate.rule];
        ++row.counts.at(static_cast<std::size_t>(coverage));
        if (coverage <= Coverage::Part) {
            misses.insert(candidate.key);
            row.firstMiss = row.firstMiss != nullptr ? row.firstMiss : &candidate;
        }
    }
    std::vector<std::pair<std::string, Row>> rows(byRule.begin(), byRule.end());
    std::ranges::stable_sort(rows, std::greater(), [](const auto& row) { return row.second.counts; });
    std::vector<std::vector<std::string>> table{
        {"Beside Inductor", "First miss", "It misses", "Does part", "Does too", "Unknown"}};
    for (const auto& [rule, row] : rows) {
        table.push_back(
            {rule, row.firstMiss != nullptr ? placeText(compiled.recording, *row.firstMiss, 3) : ""});
        std::ranges::transform(row.counts, std::back_inserter(table.back()),
                               [](std::size_t count) { return count > 0 ? grouped(count) : ""; });
    }
    const std::string advice = adviceText(compiled.recording, fusions, misses, proof);
    return (rows.empty() ? "Inductor misses nothing that we would fuse.\n" : tableText(table, 2)) +
           (advice.empty() ? ""
                           : "\nWhat to write, for what Inductor misses (gains are over eager)\n" + advice) +
           sectionsText(compileOverview(compiled));
}

std::string contestText(const Compiled& compiled, const Proof& proof) {
    if (proof.contest.empty()) {
        return {};
    }
    const auto timeOf = [](std::optional<double> seconds) {
        return seconds ? durationText(nanosecondsIn(*seconds)) : "";
    };
    const std::optional<double> eager = proof.contest.front().seconds;
    std::vector<std::vector<std::string>> table{{"The whole model", "Time", "Speed-up", "Until ready"}};
    std::string notes;
    for (const Contestant& each : proof.contest) {
        table.push_back({each.name, each.seconds ? timeOf(each.seconds) : "not timed",
                         each.seconds && eager ? fmt::format("{:.2f}×", *eager / *each.seconds) : "",
                         &each == proof.contest.data() ? "" : timeOf(each.ready)});
        notes += each.note.empty() ? "" : fmt::format("{}: {}\n", each.name, each.note);
    }
    Sections times;
    append(times, {kernelTimes(compiled)});
    return "\n" + tableText(table, 1) + notes + sectionsText(times);
}

} // namespace fusescope
