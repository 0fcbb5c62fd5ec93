#include "ui/document/arrival.h"

#include "graph/api/background.h"
#include "graph/api/kept_work.h"

#include <QCryptographicHash>

namespace fusescope {
namespace {

/// Drawing ticks as fused ops makes a new graph at each tick, which for a larger recording can take over a
/// second. So such a one opens with that switched off.
bool isDrawnFused(const Graph& recording) {
    constexpr std::size_t mostOps = 50'000;
    return recording.ops().size() <= mostOps;
}

bool isInTrainingMode(const Graph& recording) {
    return recording.isTrainingStep() || std::ranges::any_of(recording.ids(), [&](NodeId id) {
               return recording.isLayer(id) && recording.layer(id).training;
           });
}

} // namespace

std::filesystem::file_time_type workTimeOf(const std::string& recording) {
    std::error_code missing;
    return std::filesystem::last_write_time(workFileOf(recording), missing);
}

std::string hashOf(const Opened& opened) {
    return QCryptographicHash::hash(QByteArrayView(opened.bytes), QCryptographicHash::Sha256)
        .toHex()
        .toStdString();
}

PlanFile workOf(const Graph& recording, const Draft& draft, const std::vector<PlanFile::Entry>& setAside) {
    PlanFile file = PlanFile::of(recording, draft.fusions(), draft.choices.plan);
    file.entries.insert(file.entries.end(), setAside.begin(), setAside.end());
    return file;
}

void bringDraft(Arrival& arrival, std::optional<PlanFile> file, const std::stop_token& stop) {
    const Opened& opened = *arrival.opened;
    arrival.workTime = workTimeOf(opened.source.location);
    try {
        if (!file && !opened.wasRecordedNow()) {
            file = readWork(opened.source.location);
            if (file && file->view) {
                file->view->style = arrival.options.view.style;
                arrival.options.view = *file->view;
            }
        }
    } catch (const Error& error) {
        arrival.unreadWork = error;
        file.reset();
    }
    const PlanFile none;
    arrival.isSearched = file || arrival.unreadWork;
    Fusions unsearched{.recordingSize = opened.graph->size(), .opsBefore = opened.graph->ops().size()};
    std::ranges::for_each(allRules(), [&](const Rule& rule) { unsearched.rules.emplace_back(rule.name); });
    arrival.draft = Draft::of(
        *opened.graph, arrival.isSearched
                           ? Choices::find(opened.graph, {}, file ? &*file : &none, arrival.misfits, stop)
                           : Choices{std::make_shared<const Fusions>(std::move(unsearched))});
    if (file && !arrival.misfits.empty() &&
        (opened.graph->info().failure || isInTrainingMode(*opened.graph))) {
        std::set<std::vector<OpName>> fitted;
        for (const PlanFile::Entry& entry : workOf(*opened.graph, *arrival.draft, {}).entries) {
            fitted.insert(entry.ops);
        }
        std::ranges::copy_if(file->entries, std::back_inserter(arrival.setAside),
                             [&](const PlanFile::Entry& entry) { return !fitted.contains(entry.ops); });
    }
    if (file && file->measured && file->measured->recording == hashOf(opened)) {
        arrival.measured = freedInBackground(Measured(std::move(*file->measured), arrival.draft->fusions()));
    }
    arrival.options.times = arrival.measured ? arrival.measured->times : nullptr;
    arrival.options.proof = {arrival.measured, arrival.measured ? &arrival.measured->proof : nullptr};
}

PictureOptions firstOptionsFor(const Graph& recording, const Graph* earlier, PictureOptions options) {
    options.view.only.reset();
    if (earlier == nullptr || !recording.isTrainingStep()) {
        options.view.phases = Phases::Forward;
    }
    if (earlier == nullptr) {
        options.view.depth.reset();
        options.view.opened.clear();
        options.view.openedWhole.clear();
    }
    const ColourBy colours = options.view.colourBy;
    if (earlier == nullptr && (colours == ColourBy::Saved || colours == ColourBy::Gradient) &&
        !recording.isTrainingStep()) {
        options.view.colourBy = ColourBy::Category;
    }
    if (earlier == nullptr || isDrawnFused(recording) != isDrawnFused(*earlier)) {
        options.fused = isDrawnFused(recording);
    }
    return options;
}

} // namespace fusescope
