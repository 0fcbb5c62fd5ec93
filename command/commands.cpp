#include "command/commands.h"

#include "command/outputs.h"
#include "command/terminal.h"
#include "graph/api/reports.h"
#include "graph/core/fsr_writer.h"
#include "graph/core/text.h"
#include "graph/export/diff_report.h"
#include "graph/export/fusion_json.h"
#include "graph/export/fusion_report.h"
#include "graph/export/json.h"
#include "graph/export/report.h"
#include "graph/fusion/plan/apply.h"
#include "graph/fusion/plan/rewriter.h"
#include "launch/installation.h"
#include "launch/proving.h"

#include <fmt/format.h>
#include <iostream>

namespace fusescope {
namespace {

Services services(const Desktop& desktop) {
    return {warn, desktop.paint, installation().layout};
}

Proof prove(const Options& options, const Opened& opened, const Choices& choices) {
    const Request model = modelBehind(opened);
    if (!opened.wasRecordedNow() && !options.request.trust) {
        throw Error(fmt::format("Verifying runs the model that {} names, which is {}.", opened.source.title,
                                model.source),
                    "If you trust that model and the recording, add --trust.");
    }
    std::ranges::for_each(substitutesIn(opened, model), warn);
    const Proof proof = proveInWorker(
        opened, model, *choices.fusions, choices.plan,
        {options.time, options.onlyFaster, options.save, options.portable, options.dynamic, options.kernels},
        Interruption().progress);
    if (!options.save.empty()) {
        std::cerr << printable(proof.whole.passed
                                   ? "Saved " + options.save + ".\n"
                                   : options.save + " was not written, because the plan failed.\n");
        if (const std::string random = randomWeightsWarning(model); proof.whole.passed && !random.empty()) {
            warn(random + " For trained ones, add --pretrained or --weights FILE.");
        }
    }
    return proof;
}

} // namespace

int runRecord(const Options& options, const Desktop& /*desktop*/) {
    checkOutputs(options);
    const Opened opened = openInTerminal(options.request, [&](std::string_view bytes) {
        writeFile(options.output, bytes);
        std::cerr << printable("Saved " + options.output + ".\n");
    });
    checkOutputs(options, opened);
    const bool renames = !opened.wasRecordedNow() && !options.request.dims.empty() && !opened.failure;
    writeFileWith(options.output, [&](Output& out) {
        out += opened.bytes;
        out += renames ? FsrWriter::factChunk(dimsFact, opened.graph->fact(dimsFact)) : "";
    });
    std::cerr << printable("Saved " + options.output) << ": " << overviewText(*opened.graph) << ".\n";
    return statusOf(opened);
}

int runExport(const Options& options, const Desktop& desktop) {
    const Format& format = formatOf(options.output, options.trace);
    const ViewOptions view = withStyle(options.view, options.style);
    const Chooser chooser(options.choices);
    requirePainter(format, desktop.paint);
    checkOutputs(options);

    const Opened opened = openInTerminal(options.request);
    checkOutputs(options, opened);
    writeFileWith(options.output, exportOf(format, opened.graph,
                                           {view, options.outlines, options.fused, nullptr,
                                            options.withSource, nullptr, options.compiled},
                                           chooser, services(desktop)));
    return statusOf(opened);
}

int runSummary(const Options& options, const Desktop& /*desktop*/) {
    const Chooser chooser(options.choices);
    const Opened opened = openInTerminal(options.request);
    const ReportForm form = options.asCsv    ? ReportForm::Csv
                            : options.asJson ? ReportForm::Json
                                             : ReportForm::Text;
    print([&](Output& out) {
        writeSummary(out, form, opened.graph,
                     {options.view.depth, options.by, options.top, options.view.fold, options.room}, chooser,
                     warn);
    });
    return statusOf(opened);
}

int runFuse(const Options& options, const Desktop& /*desktop*/) {
    const Chooser chooser(options.choices);
    checkOutputs(options);
    const Opened opened = openInTerminal(options.request);
    checkOutputs(options, opened);
    const Choices choices = chooser.choose(opened.graph, warn);
    const int status = statusOf(opened);
    std::optional<Proof> proof;
    if (status == 0 && (options.verify || options.time || options.onlyFaster || !options.save.empty() ||
                        options.portable || !options.dynamic.empty() || options.kernels)) {
        proof = prove(options, opened, choices);
    }
    std::optional<Fusions> asRun;
    if (options.portable) {
        dropKernelCaveats(asRun.emplace(*choices.fusions));
    } else if (proof && proof->deliversKernels) {
        noteKernels(asRun.emplace(*choices.fusions), *proof);
    }
    const Fusions& fusions = asRun ? *asRun : *choices.fusions;
    const Plan& plan = proof ? proof->plan : choices.plan;
    if (!options.graph.empty()) {
        writeFileWith(options.graph, [&](Output& out) {
            writeJson(out, *withFeedersFolded(applyPlan(opened.graph, fusions, plan)).graph);
        });
    }
    if (!options.savePlan.empty()) {
        writeFileWith(options.savePlan,
                      [&](Output& out) { PlanFile::of(*opened.graph, fusions, plan).write(out); });
    }
    print([&](Output& out) {
        if (options.asJson) {
            writeFusionsJson(out, *opened.graph, fusions, plan, proof ? &*proof : nullptr);
        } else {
            out += fusionsText(*opened.graph, fusions, plan, proof ? &*proof : nullptr);
        }
    });
    if (proof && !proof->passed()) {
        printError({"A verification failed.",
                    "The output says which, and by how much. Leave its rule out with --rules=-NAME."});
        return 1;
    }
    return status;
}

int runDiff(const Options& options, const Desktop& desktop) {
    const Format* format = options.output.empty() ? nullptr : &diffFormatOf(options.output);
    const ViewOptions view = withStyle(options.view, options.style);
    if (format != nullptr) {
        requirePainter(*format, desktop.paint);
    }
    checkOutputs(options);
    std::array requests{options.request, options.request};
    requests[1].source = options.secondSource;
    const auto isRecording = [](const Request& request) {
        return identify(request.source).kind == Source::Kind::Recording;
    };
    const bool hasModel = !std::ranges::all_of(requests, isRecording);
    for (Request& request : requests) {
        request = hasModel && isRecording(request) ? Request{request.source}
                                                   : request; // The options are the model's.
    }
    const std::array both = options.request.values
                                ? openWithValuesInTerminal(requests)
                                : std::array{openInTerminal(requests[0]), openInTerminal(requests[1])};
    const Opened& before = both[0];
    const Opened& after = both[1];
    checkOutputs(options, before);
    checkOutputs(options, after);
    const Differences differences(*before.graph, *after.graph);
    if (format != nullptr) {
        writeFileWith(options.output, diffPictureOf(*format, before.graph, after.graph, differences, view,
                                                    options.withSource, services(desktop)));
    }
    print([&](Output& out) {
        (options.asJson ? writeDiffJson : writeDiffText)(out, *before.graph, *after.graph, *differences.diff,
                                                         differences.values.get());
    });
    return std::max(statusOf(before), statusOf(after));
}

int runWindow(const Options& options, const Desktop& desktop) {
    const ViewOptions view = withStyle(options.view, options.style);
    const std::string instead = fmt::format(
        "Make a page for a browser instead, with the same options: fusescope export {} -o graph.html",
        options.request.source.empty() ? "MODEL" : options.request.source);
    if (!desktop.showWindow) {
        throw Error("The window needs the fusescope app, and this is the pip package alone.",
                    instead + "\n" + howToGetApp);
    }
    if (std::ranges::all_of(std::array{"DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"},
                            [](const char* name) { return environmentVariable(name).empty(); })) {
        throw Error("There is no display to open the window on.", instead);
    }
    return desktop.showWindow(options.request, view);
}

} // namespace fusescope
