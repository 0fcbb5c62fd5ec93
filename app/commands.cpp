#include "app/commands.h"

#include "app/terminal.h"
#include "graph/core/text.h"
#include "graph/export/csv.h"
#include "graph/export/diff_report.h"
#include "graph/export/fusion_json.h"
#include "graph/export/fusion_report.h"
#include "graph/export/json.h"
#include "graph/export/report.h"
#include "graph/export/summary.h"
#include "graph/fusion/plan/apply.h"
#include "graph/view/style_file.h"
#include "ui/canvas/exporting.h"
#include "ui/document/comparing.h"
#include "ui/document/proving.h"
#include "ui/window/main_window.h"

#include <QApplication>
#include <QIcon>

#include <format>
#include <iostream>

namespace fusescope {
namespace {

ViewOptions withStyle(const Options& options) {
    Style style = options.style.empty() ? Style() : parseStyle(readFile(options.style), options.style);
    if (!options.theme.empty()) {
        Theme::named(style.theme = options.theme);
    }
    if (!options.caption.empty()) {
        style.caption = options.caption;
    }
    ViewOptions view = options.view;
    view.style = std::make_shared<const Style>(std::move(style));
    return view;
}

QtPart partFor(Format format) {
    return format == Format::Png || format == Format::Pdf ? QtPart::Painting : QtPart::Core;
}

/// Reads --rules, --plan and --group. What can be checked without the recording is checked before it is made.
class Chooser {
public:
    explicit Chooser(const Options& options) : options_(options) {
        rulesNamed(options.rules);
        if (!options.plan.empty()) {
            file_ = PlanFile::parse(readFile(options.plan), options.plan);
        }
    }

    Choices operator()(const std::shared_ptr<const Graph>& recording) const {
        constexpr std::size_t mostMisfits = 8;
        std::vector<Group> added;
        added.reserve(options_.groups.size());
        for (const std::string& text : options_.groups) {
            added.push_back(parseGroup(*recording, text));
        }
        std::vector<std::string> misfits;
        Choices choices = Choices::find(recording, options_.rules, file_ ? &*file_ : nullptr, misfits);
        if (!misfits.empty() && misfits.size() == file_->entries.size()) {
            throw Error(std::format("Nothing in {} fits this recording. {}", options_.plan, misfits.front()),
                        "Check that the plan was saved from the same model, in the same mode.");
        }
        std::ranges::for_each(misfits | std::views::take(mostMisfits), warn);
        warn(misfits.size() > mostMisfits
                 ? std::format("{} more of the plan are left out.", misfits.size() - mostMisfits)
                 : "");
        if (!added.empty()) {
            const std::vector<Group> saved = choices.fusions->groups;
            added.insert(added.begin(), saved.begin(), saved.end());
            choices.replaceGroups(recording, added);
        }
        return choices;
    }

private:
    const Options& options_;
    std::optional<PlanFile> file_;
};

/// For the subcommands that do not list the candidates.
void warnOfRefusedGroups(const Choices& choices) {
    for (const Candidate& candidate :
         choices.fusions->candidates | std::views::drop(choices.fusions->firstGroup())) {
        warn(candidate.refusal ? "A group is refused: " + candidate.refusal->reason + "." : "");
    }
}

Proof prove(const Options& options, const Opened& opened, const Choices& choices) {
    const Request model = modelBehind(opened);
    if (!opened.wasRecordedNow() && !options.request.trust) {
        throw Error(std::format("Verifying runs the model that {} names, which is {}.", opened.source.title,
                                model.source),
                    "If you trust that model and the recording, add --trust.");
    }
    const Proof proof =
        proveInWorker(opened, model, *choices.fusions, choices.plan,
                      {options.time, options.onlyFaster, options.save}, Interruption().progress);
    if (!options.save.empty()) {
        std::cerr << printable(proof.whole.passed
                                   ? "Saved " + options.save + ".\n"
                                   : options.save + " was not written, because the plan failed.\n");
    }
    return proof;
}

} // namespace

int runRecord(const Options& options) {
    const auto qt = startQt(QtPart::Core);
    checkOutput(options.request, options.output);
    const Opened opened = openInTerminal(options.request);
    writeFile(options.output, opened.bytes);
    std::cerr << printable("Saved " + options.output) << ": " << overviewText(*opened.graph) << ".\n";
    return statusOf(opened);
}

int runExport(const Options& options) {
    const Format format = formatOf(options.output);
    const ViewOptions view = withStyle(options);
    const Chooser choose(options);
    const auto qt = startQt(partFor(format));
    checkOutput(options.request, options.output);

    const Opened opened = openInTerminal(options.request);
    const bool fused =
        options.fused || (!options.outlines && (!options.plan.empty() || !options.groups.empty()));
    std::optional<Picture> picture;
    warn(exportTo(options.output, *opened.graph, [&] {
        Choices choices;
        if (fused || options.outlines) {
            warnOfRefusedGroups(choices = choose(opened.graph));
        }
        picture = Illustrator(opened.graph).draw({view, options.outlines, fused}, choices);
        warn(picture->warning());
        return Page{picture->scene, themeFor(view.style.get(), Theme::light()), view.style->caption};
    }));
    return statusOf(opened);
}

int runSummary(const Options& options) {
    const Chooser choose(options);
    const auto qt = startQt(QtPart::Core);
    const Opened opened = openInTerminal(options.request);
    const Choices choices = choose(opened.graph);
    warnOfRefusedGroups(choices);
    const Stage fused =
        applyPlan(opened.graph, *choices.fusions, runnablePart(*choices.fusions, choices.plan));
    const Summary summary(*opened.graph, *fused.graph, options.view.depth.value_or(2));
    print([&](Output& out) {
        if (options.asCsv) {
            writeCsv(out, *opened.graph, summary.findings, summary.rows);
        } else {
            options.asJson ? summary.writeJson(out) : summary.writeText(out);
        }
    });
    return statusOf(opened);
}

int runFuse(const Options& options) {
    const Chooser choose(options);
    const auto qt = startQt(QtPart::Core);
    for (const std::string& output : {options.graph, options.savePlan, options.save}) {
        checkOutput(options.request, output);
    }
    const Opened opened = openInTerminal(options.request);
    const Choices choices = choose(opened.graph);
    const Fusions& fusions = *choices.fusions;
    const int status = statusOf(opened);
    std::optional<Proof> proof;
    if (status == 0 && (options.verify || options.time || options.onlyFaster || !options.save.empty())) {
        proof = prove(options, opened, choices);
    }
    const Plan& plan = proof ? proof->plan : choices.plan;
    if (!options.graph.empty()) {
        writeFileWith(options.graph,
                      [&](Output& out) { writeJson(out, *applyPlan(opened.graph, fusions, plan).graph); });
    }
    if (!options.savePlan.empty()) {
        writeFileWith(options.savePlan,
                      [&](Output& out) { PlanFile::of(*opened.graph, fusions, plan).write(out); });
    }
    print([&](Output& out) {
        if (options.asJson) {
            writeFusionsJson(out, fusions, plan, proof ? &*proof : nullptr);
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

int runDiff(const Options& options) {
    const Format format = options.output.empty() ? Format::Svg : formatOf(options.output);
    if (format != Format::Svg && partFor(format) != QtPart::Painting) {
        throw UsageError("A diff is drawn as .svg, .png or .pdf.", "For JSON, use --json.");
    }
    ViewOptions view = withStyle(options);
    const auto qt = startQt(partFor(format));
    std::array requests{options.request, options.request};
    requests[1].source = options.secondSource;
    const auto isRecording = [](const Request& request) {
        return identify(request.source).kind == Source::Kind::Recording;
    };
    const bool hasModel = !std::ranges::all_of(requests, isRecording);
    for (Request& request : requests) {
        checkOutput(request, options.output);
        request = hasModel && isRecording(request) ? Request{request.source}
                                                   : request; // The options are the model's.
    }
    const Opened before = openInTerminal(requests[0]);
    const Opened after = openInTerminal(requests[1]);
    const auto diff = std::make_shared<const Diff>(*before.graph, *after.graph);
    if (!options.output.empty()) {
        if (!view.depth) {
            openChanges(view, *before.graph, *after.graph, *diff);
        }
        const Picture right = Illustrator(after.graph).draw({withChanges(view, diff, true)});
        view.depth = right.scene.view.options.depth;
        const Picture left = Illustrator(before.graph).draw({withChanges(view, diff, false)});
        warn(exportTo(options.output, *after.graph, [&] {
            return Page{left.scene, themeFor(view.style.get(), Theme::light()), view.style->caption,
                        &right.scene};
        }));
    }
    print([&](Output& out) {
        (options.asJson ? writeDiffJson : writeDiffText)(out, *before.graph, *after.graph, *diff);
    });
    return std::max(statusOf(before), statusOf(after));
}

int runWindow(const Options& options) {
    const ViewOptions view = withStyle(options);
    const Request& request = options.request;
    if (std::ranges::all_of(std::array{"DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"},
                            qEnvironmentVariableIsEmpty)) {
        throw Error("There is no display to open the window on.",
                    "Make a picture instead: fusescope export " +
                        (request.source.empty() ? "MODEL" : request.source) + " -o graph.svg");
    }
    const auto qt = startQt(QtPart::Window);
    QApplication::setWindowIcon(QIcon(":/icon.svg"));
    QApplication::setDesktopFileName("fusescope");
    if (qEnvironmentVariableIsEmpty("XDG_CURRENT_DESKTOP")) { // No desktop has chosen a font.
        QApplication::setFont(QFont(diagramFont, 10));
    }
    MainWindow window;
    window.document().setOptions({view, true, true});
    window.show();
    if (!request.source.empty()) {
        window.open(request);
    }
    return QApplication::exec();
}

} // namespace fusescope
