#include "graph/export/compile_report.h"

#include "graph/core/node_text.h"
#include "graph/core/text.h"
#include "graph/export/report.h"

#include <fmt/format.h>

#include <algorithm>

namespace fusescope {
namespace {

constexpr std::size_t mostCompileNotes = 8;

NodeId orNoOp(const std::optional<RecordedId>& op) {
    return op.value_or(RecordedId());
}

std::span<const RecordedId> firstOpsOf(const CompiledKernel& kernel) {
    return kernel.calls.empty() ? std::span<const RecordedId>() : kernel.calls.front();
}

/// "add + relu at net.py:31 in layer1.0".
std::string kernelText(const Compiled& compiled, const CompiledKernel& kernel) {
    const std::span<const RecordedId> ops = firstOpsOf(kernel);
    if (ops.empty()) {
        return kernel.name;
    }
    const Graph& graph = compiled.recording;
    const std::string last = whereText(graph, ops.back());
    return ops.size() == 1 ? last : fmt::format("{}, ending with {}", plural(ops.size(), "op"), last);
}

std::optional<std::size_t> firstLaunchOf(const Compiled& compiled, std::size_t kernel) {
    const auto found = std::ranges::lower_bound(compiled.launches, kernel, {}, &Compiled::Launch::kernel);
    return found != compiled.launches.end() && found->kernel == kernel
               ? std::optional(static_cast<std::size_t>(found - compiled.launches.begin()))
               : std::nullopt;
}

std::map<std::uint32_t, std::vector<std::size_t>> kernelsByFunction(const Compilation& facts) {
    std::map<std::uint32_t, std::vector<std::size_t>> all;
    for (std::size_t index = 0; index < facts.kernels.size(); ++index) {
        if (const auto function = facts.kernels[index].function) {
            all[*function].push_back(index);
        }
    }
    return all;
}

std::string timeBesideEager(const Compiled& compiled, double seconds,
                            const std::vector<std::size_t>& kernels) {
    const auto eager = static_cast<std::uint64_t>(eagerTimeOf(compiled, kernels));
    return durationText(nanosecondsIn(seconds)) +
           (eager > 0 ? ", and " + durationText(eager) + " eagerly" : "");
}

std::string countsText(const Compilation& facts) {
    const auto libraries =
        static_cast<std::size_t>(std::ranges::count(facts.kernels, true, &CompiledKernel::isLibrary));
    return fmt::format(
        "{}, {}, {} and {}", plural(facts.graphs.size(), "graph"), plural(facts.breaks.size(), "graph break"),
        plural(facts.kernels.size() - libraries, "generated kernel"), plural(libraries, "library call"));
}

std::string fatesText(const Compiled& compiled) {
    constexpr std::array words{
        "in kernels",        "views",      "folded or removed",   "with no kernel of their own",
        "outside any graph", "not traced", "in another back end", "unknown, since compiling failed"};
    std::array<std::size_t, fateNames.size()> counts{};
    std::ranges::for_each(compiled.recording.ops(),
                          [&](NodeId op) { ++counts.at(static_cast<std::size_t>(compiled.fateOf(op))); });
    std::vector<std::string> parts;
    for (std::size_t fate = 0; fate < words.size(); ++fate) {
        if (counts.at(fate) > 0) {
            parts.push_back(grouped(counts.at(fate)) + " " + words.at(fate));
        }
    }
    return join(parts, ", ");
}

Note breakNote(const Graph& graph, const GraphBreak& broken, std::size_t index) {
    return {std::to_string(index + 1),
            breakText(broken) + (broken.op ? "\nIt comes after " + whereText(graph, *broken.op) + "." : ""),
            orNoOp(broken.op)};
}

} // namespace

std::string breakText(const GraphBreak& broken) {
    std::string text =
        fmt::format("{}: {}\n{}", sourceText(Site{broken.file, broken.line}), broken.kind, broken.reason);
    text += broken.skipsFunction
                ? "\nDynamo cannot resume there, as in a loop, so a whole function around it runs eagerly."
                : "";
    for (const std::string& hint : split(broken.hint, '\n')) {
        text += "\nHint: " + hint;
    }
    return text;
}

std::string pairText(const Compiled& compiled, const KernelPair& pair) {
    const std::vector<CompiledKernel>& kernels = compiled.facts.kernels;
    return fmt::format("{}. The first kernel is {}; the second is {}.",
                       pair.reason.empty() ? "Inductor logged no reason" : "Inductor: " + pair.reason,
                       kernelText(compiled, kernels[pair.first]), kernelText(compiled, kernels[pair.second]));
}

double eagerTimeOf(const Compiled& compiled, const std::vector<std::size_t>& kernels) {
    double time = 0;
    for (const std::size_t kernel : kernels) {
        for (const NodeId op : firstOpsOf(compiled.facts.kernels[kernel])) {
            const bool isAtHome = compiled.launches[compiled.launchesOf(op).front()].kernel == kernel;
            time += isAtHome ? static_cast<double>(compiled.recording.op(op).time.duration) : 0;
        }
    }
    return time;
}

Sections compileOverview(const Compiled& compiled) {
    const Compilation& facts = compiled.facts;
    const Graph& graph = compiled.recording;
    Section whole{"torch.compile",
                  {{"made", countsText(facts)},
                   {"ops", fatesText(compiled)},
                   {"compiling", durationText(nanosecondsIn(facts.seconds)) + ", with no cache"}}};
    if (!facts.options.empty()) {
        whole.notes.push_back({"options", facts.options});
    }
    for (const CompilerEvent& error : facts.errors) {
        whole.notes.push_back({"failed",
                               (error.op ? "At " + whereText(graph, *error.op) + ". " : "") + error.text,
                               orNoOp(error.op)});
    }
    Section breaks{"Graph breaks"};
    for (const GraphBreak& broken : facts.breaks) {
        breaks.notes.push_back(breakNote(graph, broken, breaks.notes.size()));
    }
    Section recompiles{"Recompiles, with the guard that failed"};
    for (const CompilerEvent& each : facts.recompiles) {
        recompiles.notes.push_back(
            {each.function, each.text + (each.op ? "\nBefore " + whereText(graph, *each.op) + "." : ""),
             orNoOp(each.op)});
    }
    Sections all;
    append(all, {whole, breaks, recompiles});
    return all;
}

Section kernelTimes(const Compiled& compiled) {
    const Compilation& facts = compiled.facts;
    std::vector<std::pair<double, std::vector<std::size_t>>> timed;
    for (auto& [function, kernels] : kernelsByFunction(facts)) {
        if (const auto seconds = facts.functions[function].seconds) {
            timed.emplace_back(*seconds, std::move(kernels));
        }
    }
    std::ranges::sort(timed, std::greater());
    Section section{"The slowest kernels (eager times are " + timesText(compiled.recording) + ")"};
    for (const auto& [seconds, kernels] : timed | std::views::take(mostCompileNotes)) {
        const CompiledKernel& last = facts.kernels[kernels.back()];
        section.notes.push_back(
            {last.isLibrary ? "library" : "generated",
             fmt::format("{}: {}{}", timeBesideEager(compiled, seconds, kernels),
                         kernels.size() > 1
                             ? fmt::format("{} kernels in one function, the last with ", kernels.size())
                             : "",
                         kernelText(compiled, last)),
             {},
             firstLaunchOf(compiled, kernels.back())});
    }
    return section;
}

Section reasonsForNotFusing(const Compiled& compiled) {
    const auto withoutNames = [](std::string reason) {
        std::erase_if(reason, [](char c) { return c >= '0' && c <= '9'; });
        return reason.substr(0, reason.find_first_of(":("));
    };
    using Kind = std::pair<std::string, bool>;               // The reason, and whether a library is involved.
    using Found = std::pair<std::size_t, const KernelPair*>; // How many pairs, and the first.
    std::map<Kind, Found> kinds;
    for (const KernelPair& pair : compiled.facts.pairs) {
        const bool hasLibrary =
            compiled.facts.kernels[pair.first].isLibrary || compiled.facts.kernels[pair.second].isLibrary;
        ++kinds.try_emplace({withoutNames(pair.reason), hasLibrary}, 0, &pair).first->second.first;
    }
    Section section{"Why neighbouring kernels are not one"};
    std::vector<std::pair<Kind, Found>> commonest(kinds.begin(), kinds.end());
    std::ranges::stable_sort(commonest, std::greater(), [](const auto& each) { return each.second.first; });
    for (const auto& [kind, found] : commonest | std::views::take(mostCompileNotes)) {
        section.notes.push_back(
            {plural(found.first, "pair"),
             (kind.second ? "One of the two is a library call. " : "") + pairText(compiled, *found.second),
             {},
             firstLaunchOf(compiled, found.second->second)});
    }
    if (commonest.size() > mostCompileNotes) {
        section.notes.push_back(
            {"", "Left out: " + plural(commonest.size() - mostCompileNotes, "rarer reason") + "."});
    }
    return section;
}

Sections compileNotesOn(const Compiled& compiled, NodeId node) {
    const Graph& graph = compiled.recording;
    Section section{"Under torch.compile"};
    if (graph.isLayer(node)) {
        section.notes.push_back({"kernels", grouped(compiled.kernelsIn(node))});
        return {section};
    }
    for (const std::size_t launch : compiled.launchesOf(node)) {
        section.notes.push_back({!section.notes.empty()                ? "and in"
                                 : compiled.kernelOf(launch).isLibrary ? "library call"
                                                                       : "kernel",
                                 compiled.kernelOf(launch).name,
                                 {},
                                 launch});
    }
    if (section.notes.empty()) {
        section.notes.push_back({"", std::string(fateText(compiled.fateOf(node)).second)});
    }
    for (const GraphBreak& broken : compiled.facts.breaks) {
        if (orNoOp(broken.op) == node) {
            section.notes.push_back({"then a break", breakText(broken)});
        }
    }
    for (const auto& [name, events] :
         {std::pair{"recompiled", &compiled.facts.recompiles}, {"failed here", &compiled.facts.errors}}) {
        for (const CompilerEvent& event : *events) {
            if (orNoOp(event.op) == node) {
                section.notes.push_back({name, event.text});
            }
        }
    }
    return {section};
}

Sections kernelSections(const Compiled& compiled, std::size_t launch) {
    const Compilation& facts = compiled.facts;
    const std::size_t index = compiled.launches[launch].kernel;
    const CompiledKernel& kernel = facts.kernels[index];
    Section about{kernel.isLibrary ? "A call of a library" : "A kernel that Inductor generated"};
    Section code{"Code"};
    about.notes.push_back({"graph", fmt::format("{} of {}{}", kernel.graph + 1, facts.graphs.size(),
                                                kernel.calls.size() > 1
                                                    ? fmt::format(", which ran {} times", kernel.calls.size())
                                                    : "")});
    if (kernel.function) {
        const CompiledFunction& function = facts.functions[*kernel.function];
        const std::vector<std::size_t> together = kernelsByFunction(facts).at(*kernel.function);
        if (together.size() > 1) {
            about.notes.push_back({"shares", fmt::format("Its function holds {} kernels, one after another. "
                                                         "The time and the code are those of all.",
                                                         together.size())});
        }
        about.notes.push_back({"time", function.seconds
                                           ? timeBesideEager(compiled, *function.seconds, together) + " (" +
                                                 timesText(compiled.recording) + ")"
                                           : "not measured"});
        if (!function.code.empty()) {
            code.notes.push_back({.text = function.code, .isCode = true});
        }
    }
    Section ops{"Ops"};
    for (const NodeId op : compiled.launches[launch].ops) {
        const std::size_t count = compiled.launchesOf(op).size();
        ops.notes.push_back(
            {count > 1 ? fmt::format("in {} kernels", count) : "", whereText(compiled.recording, op), op});
    }
    Section neighbours{"Why it is not fused with its neighbours"};
    for (const KernelPair& pair : facts.pairs) {
        if (const std::size_t other = pair.first == index ? pair.second : pair.first;
            pair.first == index || pair.second == index) {
            neighbours.notes.push_back({pair.first == index ? "after it" : "before it",
                                        kernelText(compiled, facts.kernels[other]),
                                        {},
                                        firstLaunchOf(compiled, other)});
            neighbours.notes.push_back(
                {"", pair.reason.empty() ? "Inductor logged no reason." : "Inductor: " + pair.reason + "."});
        }
    }
    Sections all;
    append(all, {about, ops, neighbours, code});
    return all;
}

BreakChanges::BreakChanges(const Graph& before, const Graph& after) {
    std::ranges::transform(before.info().compilation->breaks, std::back_inserter(removed),
                           [](const GraphBreak& each) { return &each; });
    std::ranges::transform(after.info().compilation->breaks, std::back_inserter(added),
                           [](const GraphBreak& each) { return &each; });
    const auto layerOf = [](const Graph& graph, const GraphBreak& broken) {
        return broken.op && graph.parent(*broken.op) ? graph.name(graph.parent(*broken.op)) : "";
    };
    for (const int leniency : {0, 1, 2}) {
        std::erase_if(removed, [&](const GraphBreak* was) {
            const auto same = std::ranges::find_if(added, [&](const GraphBreak* now) {
                return was->kind == now->kind && (leniency > 0 || was->line == now->line) &&
                       (leniency > 1 || layerOf(before, *was) == layerOf(after, *now));
            });
            const bool isKept = same != added.end();
            added.erase(same, same + (isKept ? 1 : 0));
            return isKept;
        });
    }
}

Sections compileChanges(const Graph& before, const Graph& after) {
    if (!before.info().compilation || !after.info().compilation) {
        return {};
    }
    Section section{"torch.compile",
                    {{"before", countsText(*before.info().compilation)},
                     {"after", countsText(*after.info().compilation)}}};
    const BreakChanges changes(before, after);
    for (const auto& [name, breaks] :
         {std::pair{"break removed", &changes.removed}, {"break added", &changes.added}}) {
        for (const GraphBreak* broken : *breaks) {
            section.notes.push_back({name, split(breakText(*broken), '\n').front(),
                                     breaks == &changes.added ? orNoOp(broken->op) : NodeId()});
        }
    }
    return {section};
}

} // namespace fusescope
