#include "graph/export/diff_report.h"

#include "graph/core/node_text.h"
#include "graph/core/text.h"
#include "graph/export/compile_json.h"
#include "graph/export/compile_report.h"
#include "graph/export/json_parts.h"
#include "graph/export/report.h"
#include "graph/export/values_report.h"

#include <algorithm>
#include <fmt/format.h>

namespace fusescope {
namespace {

struct Totals {
    explicit Totals(const Graph& graph) : costs(graph), peak(MemoryUse(graph).peak) {}

    [[nodiscard]] Cost of(NodeId id) const { return id ? costs[id] : Cost(); }

    Costs costs;
    double peak;
};

std::size_t countOps(const Diff::Side& side, Change change) {
    return static_cast<std::size_t>(std::ranges::count(side.changes, change));
}

std::string deltaText(double was, double now, std::string (*format)(double)) {
    return was == now ? "" : (now > was ? "+" : "-") + format(std::abs(now - was));
}

} // namespace

std::string entryTitle(const Graph& before, const Graph& after, const Diff::Entry& entry) {
    const Graph& graph = entry.after ? after : before;
    const NodeId id = entry.after ? entry.after : entry.before;
    return graph.isOp(id) ? whereText(graph, id)
                          : fmt::format("{} ({})", graph.name(id).empty() ? "the model" : graph.name(id),
                                        graph.module(id).type);
}

Section changesSection(const Graph& before, const Graph& after, const Diff& diff) {
    Section section{"Changes from " + before.fact("model")};
    for (const Diff::Entry& entry : diff.entries) {
        section.notes.push_back(
            {std::string(changeName(entry.change)),
             entryTitle(before, after, entry) + (entry.detail.empty() ? "" : "\n" + entry.detail),
             entry.after});
    }
    if (diff.entries.empty()) {
        section.notes.push_back({"", "None in layers, ops, arguments or shapes."});
    }
    return section;
}

Sections explainDiff(const Graph& before, const Graph& after, const ValueDiff* values) {
    Sections all = compileChanges(before, after);
    if (values != nullptr) {
        all.push_back(valuesSection(before, after, *values));
    } else {
        all.push_back(
            {"Values", {{"", "None were compared. To find where the numbers part, add --values."}}});
    }
    return all;
}

void writeDiffText(Output& out, const Graph& before, const Graph& after, const Diff& diff,
                   const ValueDiff* values) {
    constexpr std::size_t mostEntries = 200;
    const Totals was(before);
    const Totals now(after);
    for (const Diff::Entry& entry : diff.entries | std::views::take(mostEntries)) {
        std::string detail = entry.detail;
        if (entry.change != Change::Changed &&
            (entry.after ? after.isLayer(entry.after) : before.isLayer(entry.before))) {
            detail = plural(was.of(entry.before).ops + now.of(entry.after).ops, "op");
        }
        if (const std::string flops =
                deltaText(was.of(entry.before).flops, now.of(entry.after).flops, countText);
            !flops.empty()) {
            detail += (detail.empty() ? "" : "; ") + flops + " FLOPs";
        }
        out += printable(fmt::format("{} {}{}{}\n",
                                     std::string_view(" +-~").at(static_cast<std::size_t>(entry.change)),
                                     entryTitle(before, after, entry), detail.empty() ? "" : ": ", detail));
    }
    if (diff.entries.size() > mostEntries) {
        out += fmt::format("and {} more, which --json lists\n", grouped(diff.entries.size() - mostEntries));
    }
    out += diff.entries.empty() ? std::string("No differences in layers, ops, arguments or shapes.\n\n")
                                : fmt::format("\n{} added, {} removed, {} changed.\n\n",
                                              plural(countOps(diff.after, Change::Added), "op"),
                                              grouped(countOps(diff.before, Change::Removed)),
                                              grouped(countOps(diff.after, Change::Changed)));
    std::vector<std::vector<std::string>> table{{"", "Before", "After", "Change"}};
    const auto row = [&](const char* name, double a, double b, std::string (*format)(double)) {
        table.push_back({name, format(a), format(b), deltaText(a, b, format)});
    };
    row("Ops", was.costs.total.ops, now.costs.total.ops, grouped);
    row("Parameters", was.costs.total.parameters, now.costs.total.parameters, grouped);
    row("FLOPs", was.costs.total.flops, now.costs.total.flops, grouped);
    for (std::size_t side = 1; const Cost* total : {&was.costs.total, &now.costs.total}) {
        std::string& cell = table.back().at(side++);
        if (total->unknown > 0) {
            cell = flopsText(*total, true);
        }
    }
    if (std::string& change = table.back().back();
        !change.empty() && was.costs.total.unknown + now.costs.total.unknown > 0) {
        change += " of the known";
    }
    row("Bytes moved", was.costs.total.bytes, now.costs.total.bytes, bytesText);
    row("Peak memory", was.peak, now.peak, bytesText);
    row("Time in ops", was.costs.total.time, now.costs.total.time,
        [](double time) { return durationText(static_cast<std::uint64_t>(time)); });
    out += tableText(table, 1);
    out += timesText(before) == timesText(after) ? fmt::format("\nThe times are {}.\n", timesText(after))
                                                 : fmt::format("\nThe times are {} before, and {} after.\n",
                                                               timesText(before), timesText(after));
    out += sectionsText(explainDiff(before, after, values));
}

void writeDiffJson(Output& out, const Graph& before, const Graph& after, const Diff& diff,
                   const ValueDiff* values) {
    using namespace json;
    const Totals was(before);
    const Totals now(after);
    const auto deltaOf = [](const Cost& a, const Cost& b) {
        return Json{
            {"ops", std::int64_t{b.ops} - a.ops},  {"parameters", countOf(b.parameters - a.parameters)},
            {"flops", countOf(b.flops - a.flops)}, {"unknown_flops", std::int64_t{b.unknown} - a.unknown},
            {"bytes", countOf(b.bytes - a.bytes)}, {"time_ns", countOf(b.time - a.time)}};
    };
    const auto totalOf = [&](const Cost& from, double peakFrom, const Totals& to) {
        Json total = deltaOf(from, to.costs.total);
        total["peak_bytes"] = countOf(to.peak - peakFrom);
        return total;
    };
    Json head{{"identical", diff.entries.empty()},
              {"ops_added", countOps(diff.after, Change::Added)},
              {"ops_removed", countOps(diff.before, Change::Removed)},
              {"ops_changed", countOps(diff.after, Change::Changed)},
              {"before", totalOf({}, 0, was)},
              {"after", totalOf({}, 0, now)},
              {"delta", totalOf(was.costs.total, was.peak, now)},
              {"values_compared", values != nullptr},
              {"compile", compileChangesJson(before, after)}};
    if (values != nullptr) {
        addValues(head, before, after, *values);
    }
    beginWith(out, head, "changes");
    writeArray(out, diff.entries, [&](const Diff::Entry& entry) {
        const Graph& graph = entry.after ? after : before;
        const NodeId id = entry.after ? entry.after : entry.before;
        const NodeId layer = graph.isOp(id) ? graph.parent(id) : id;
        return Json{{"change", changeName(entry.change)},
                    {"kind", kindName(graph.kind(id))},
                    {"name", graph.isOp(id) ? graph.name(id) : graph.module(id).type},
                    {"layer", layer ? Json(graph.name(layer)) : Json()},
                    {"before", idOf(entry.before)},
                    {"after", idOf(entry.after)},
                    {"detail", orNull(entry.detail)},
                    {"delta", deltaOf(was.of(entry.before), now.of(entry.after))}};
    });
    out += "}\n";
}

} // namespace fusescope
