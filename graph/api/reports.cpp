#include "graph/api/reports.h"

#include "graph/api/picture_warnings.h"
#include "graph/api/touring.h"
#include "graph/core/error.h"
#include "graph/export/diff_report.h"
#include "graph/export/fusion_report.h"
#include "graph/fusion/plan/apply.h"
#include "graph/view/style.h"

#include <algorithm>
#include <future>

namespace fusescope {
namespace {

/// For the reports that do not list the candidates, and so would not show what became of some.
Choices chooseUnlisted(const Chooser& chooser, const std::shared_ptr<const Graph>& recording,
                       const Warn& warn) {
    Choices choices = chooser.choose(recording, warn);
    for (const Candidate& group :
         choices.fusions->candidates | std::views::drop(choices.fusions->firstGroup())) {
        if (group.refusal) {
            warn("A group is refused: " + group.refusal->reason + ".");
        }
    }
    if (!choices.fusions->unsettled.empty()) {
        warn(unsettledText(*choices.fusions));
    }
    return choices;
}

std::shared_ptr<const Picture> drawOnce(const std::shared_ptr<const Graph>& recording,
                                        const PictureOptions& options, const Choices& choices,
                                        const Services& services) {
    auto picture = std::make_shared<const Picture>(
        Illustrator(recording, services.layoutProgram).draw(options, choices));
    warnOfPicture(*picture, services.warn);
    return picture;
}

Writer writerOf(const Format& format, const std::shared_ptr<const Picture>& picture,
                const std::shared_ptr<const Picture>& beside, const Services& services) {
    return [&format, picture, beside, services](Output& out) {
        const Style* style = picture->scene.view.options.style.get();
        const Page page = Page{picture->scene, themeFor(style, Theme::light()),
                               style != nullptr ? style->caption : "", beside ? &beside->scene : nullptr}
                              .arranged(picture->scene.view.options.paper);
        if (const std::string warning = page.warning(); !warning.empty()) {
            services.warn(warning);
        }
        writeAs(out, format, {picture->graph(), &page, nullptr, services.warn}, services.paint);
    };
}

Writer writerOf(const Format& format, Tour tour, const Services& services) {
    return [&format, tour = std::move(tour), warn = services.warn](Output& out) {
        writeAs(out, format, {*tour.recording, nullptr, &tour, warn}, {});
    };
}

} // namespace

void warnAbout(const Graph& recording, const Warn& warn) {
    std::ranges::for_each(warningsOf(recording, Axes(recording, Axes::Wanted::OnlyClashes)), warn,
                          &Warning::text);
}

Writer exportOf(const Format& format, const std::shared_ptr<const Graph>& recording, PictureOptions options,
                const Chooser& chooser, const Services& services) {
    options.fused = options.fused || (!options.outlines && chooser.isExplicit());
    if (!format.isPicture()) {
        if (options.fused) {
            services.warn("This format holds the pass as it was recorded, with no fusion applied. For the "
                          "fused graph as JSON, use fuse --graph.");
        }
        if (options.view.only) {
            services.warn("This format holds the whole pass, and not one layer alone.");
        }
        return [&format, recording](Output& out) { writeAs(out, format, {*recording}, {}); };
    }
    options.kernels = options.kernels && !options.outlines;
    if (options.view.phases != Phases::Forward && !recording->isTrainingStep()) {
        throw UsageError("The recording has no backward pass to draw.", "Record the model with --backward.");
    }
    if (options.fused && options.view.phases != Phases::Forward) {
        services.warn(
            "Only the forward pass alone can be drawn fused, so this picture is not. Use --phase forward.");
    }
    warnOfMissingHeat(*recording, options.view.colourBy, services.warn);
    if (options.view.call > 0 && !options.view.only) {
        services.warn("A call is chosen, but no layer, so the whole model is drawn.");
    }
    if (format.shows == Format::Shows::Tour) {
        warnOfWhatPagesLack(options.view, services.warn);
        const Tour tour = tourOf(recording, options, chooseUnlisted(chooser, recording, services.warn),
                                 services.layoutProgram);
        warnOfIdlePatterns(tour.looks.front().first.scene->view, services.warn);
        return writerOf(format, tour, services);
    }
    const Choices choices =
        options.fused || options.outlines ? chooseUnlisted(chooser, recording, services.warn) : Choices();
    return writerOf(format, drawOnce(recording, options, choices, services), nullptr, services);
}

Writer diffPictureOf(const Format& format, const std::shared_ptr<const Graph>& before,
                     const std::shared_ptr<const Graph>& after, const Differences& differences,
                     ViewOptions view, bool withSource, const Services& services) {
    if (!view.depth) {
        differences.openChanges(view, *before, *after);
    }
    if (format.shows == Format::Shows::Tour) {
        Tour tour = tourOf(after, {.view = differences.colouring(view, true), .withSource = withSource},
                           chooseUnlisted(Chooser(), after, services.warn), services.layoutProgram);
        tour.report = explainDiff(*before, *after, differences.values.get());
        tour.changes = changesSection(*before, *after, *differences.diff);
        return writerOf(format, std::move(tour), services);
    }
    const auto right = drawOnce(after, {differences.colouring(view, true)}, {}, services);
    const ViewOptions& chosen = right->scene.view.options;
    if (chosen.chosen) {
        FirstPicture{*chosen.chosen, chosen.mostSiblings, chosen.isSpare}.applyTo(view);
    }
    return writerOf(format, drawOnce(before, {differences.colouring(view, false)}, {}, services), right,
                    services);
}

const Format& diffFormatOf(std::string_view path) {
    const Format& format = formatOf(path);
    if (format.shows != Format::Shows::Pictures && format.shows != Format::Shows::Tour) {
        throw UsageError("A diff is drawn as " + suffixesText(Format::Shows::Pictures) +
                             ", or as a page in .html.",
                         "For JSON, use --json.");
    }
    return format;
}

void writeSummary(Output& out, ReportForm form, const std::shared_ptr<const Graph>& recording,
                  SummaryOptions options, const Chooser& chooser, const Warn& warn) {
    options.fold = options.fold && form == ReportForm::Text;
    // The table takes about as long as the search, and needs nothing of it. `warn` stays on this thread.
    auto table = std::async(std::launch::async, [&] { return Summary(*recording, std::nullopt, options); });
    const Choices choices = chooseUnlisted(chooser, recording, warn);
    const double peakAfter = fusedPeak(recording, *choices.fusions, choices.plan);
    Summary summary = table.get();
    summary.peakAfter = peakAfter;
    if (form == ReportForm::Csv) {
        summary.writeCsv(out);
    } else if (form == ReportForm::Json) {
        summary.writeJson(out);
    } else {
        summary.writeText(out);
    }
}

} // namespace fusescope
