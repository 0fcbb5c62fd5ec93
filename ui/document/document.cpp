#include "ui/document/document.h"

#include "graph/analysis/passes.h"
#include "graph/api/background.h"
#include "graph/api/kept_work.h"
#include "graph/core/text.h"
#include "graph/export/fusion_report.h"
#include "launch/installation.h"
#include "ui/document/arrival.h"

namespace fusescope {
namespace {

/// Ticks take the place of torch.compile's kernels, whether or not they are drawn as fused ops.
PictureOptions withTicks(PictureOptions options, const Draft& draft, bool isSplit) {
    options.fused = options.fused || isSplit;
    options.kernels = options.kernels && (options.fused || draft.choices.plan.empty());
    return options;
}

bool holds(const std::string& path, std::string_view bytes) {
    constexpr std::size_t step = 1U << 24U;
    for (std::size_t offset = 0; offset <= bytes.size(); offset += step) {
        if (readFile(path, step, offset) != bytes.substr(offset, step)) {
            return false;
        }
    }
    return true;
}

QString qt(const std::string& text) {
    return QString::fromStdString(text);
}

} // namespace

Document::Document(std::size_t searchLimit) : searchLimit_(searchLimit) {
    for (const Job* job : jobs()) {
        connect(job, &Job::runningChanged, this, &Document::busyChanged);
        connect(job, &Job::failed, this, &Document::failed);
    }
    connect(&drawing_, &Job::failed, this, &Document::backToPicture);
}

/// So that the next picture does not fail, or take as long, in the same way.
void Document::backToPicture() {
    pending_.clear();
    options_ = drawnOptions_;
    isSplit_ = twin_ && !drawnComparison_;
    comparison_ = drawnComparison_;
    emit optionsChanged();
}

bool Document::hasUnsavedWork() const {
    const bool isAsSaved =
        draft_ == savedDraft_ || (savedDraft_ && draft_->choices.fusions == savedDraft_->choices.fusions &&
                                  draft_->choices.plan == savedDraft_->choices.plan);
    return !isAsSaved || measured_ != savedMeasured_ || !pending_.empty();
}

bool Document::isBusy() const {
    return std::ranges::any_of(jobs(), &Job::isRunning);
}

std::vector<const Job*> Document::jobs() const {
    return {&opening_, &searching_, &drawing_, &proving_, &saving_, &writing_, &comparing_, &other_};
}

Progress Document::progressFor(const Job::Channel& channel) {
    const auto relay = [&](void (Document::*signal)(const QString&)) {
        return [this, &channel, signal](const std::string& text) {
            channel.post([=, this] { emit(this->*signal)(qt(text)); });
        };
    };
    return {relay(&Document::stageChanged), relay(&Document::printed), channel.stop};
}

void Document::open(const Request& request, NodeId selected, bool isSame) {
    request_ = request;
    request_.warmsIfShort = true;
    const bool again = opened_ && (isSame || request.source == opened_->request.source);
    emit stageChanged(tr("Opening"));
    opening_.start([=, this, asked = request_, options = options_, old = opened_, oldDraft = draft_,
                    oldMeasured = measured_, setAside = setAside_](const Job::Channel& channel) {
        const Progress progress = progressFor(channel);
        Arrival arrival{freedInBackground(openSource(asked, progress))};
        const std::shared_ptr<const Graph>& graph = arrival.opened->graph;
        arrival.options = firstOptionsFor(*graph, again ? old->graph.get() : nullptr, options);
        std::optional<PlanFile> work;
        if (again) {
            progress.stage("Finding fusions");
            work = workOf(*old->graph, *oldDraft, setAside);
            work->measured = oldMeasured ? std::optional<KeptProof>(*oldMeasured) : std::nullopt;
        }
        bringDraft(arrival, std::move(work), channel.stop);
        if (const auto& failure = graph->info().failure) {
            arrival.options.view.openAround(*graph, failure->node);
        }
        const NodeId carried = again && selected.index() < old->graph->size()
                                   ? Diff(*old->graph, *graph).before.counterparts[selected.index()]
                                   : NodeId();
        progress.stage("Laying out");
        arrival.illustrator = Illustrator::forWindow(graph, installation().layout);
        arrival.picture = freedInBackground(arrival.illustrator->draw(
            withTicks(arrival.options, *arrival.draft, false), arrival.draft->choices, channel.stop));

        return [=, this] { take(arrival, again ? oldDraft.get() : nullptr, carried); };
    });
}

void Document::take(const Arrival& arrival, const Draft* earlier, NodeId carried) {
    const bool again = earlier != nullptr;
    const bool wasSavingModel = isSavingModel();
    for (Job* job : {&searching_, &drawing_, &proving_, &comparing_, &other_}) {
        job->stop();
    }
    afterSearch_ = {};
    if (isSearched_ = arrival.isSearched;
        !isSearched_ && arrival.opened->graph->ops().size() <= searchLimit_) {
        search(arrival.opened->graph);
    }
    const Edit meanwhile = again ? editsSince(*earlier) : Edit();
    const bool isSaved = !arrival.opened->wasRecordedNow();
    const bool keepsEdits = again && (isSaved ? hasUnsavedWork() : !arrival.draft->choices.plan.empty());
    opened_ = arrival.opened;
    illustrator_ = arrival.illustrator;
    index_ = illustrator_->index();
    picture_ = arrival.picture;
    drawnOptions_ = options_ = arrival.options;
    drawnDraft_ = draft_ = arrival.draft;
    setAside_ = arrival.setAside;
    savedDraft_ = keepsEdits || (!setAside_.empty() && !isSaved) ? nullptr : draft_;
    savedAt_ = isSaved ? opened_->source.location : "";
    workTime_ = std::make_shared<std::atomic<std::filesystem::file_time_type>>(arrival.workTime);
    twinIllustrator_.reset();
    const std::shared_ptr<const Opened> baseline = again && comparison_ ? comparison_->before : nullptr;
    drawnComparison_ = comparison_ = nullptr;
    twin_.reset();
    savedMeasured_ = measured_ = arrival.measured;
    hasRunModel_ = opened_->wasRecordedNow();
    undone_.clear();
    redone_.clear();
    pending_.clear();
    isSplit_ = isSplit_ && again;
    emit recordingChanged(again, carried);
    emit optionsChanged();
    emit draftChanged();
    emit pictureChanged();
    tellOf(arrival);
    if (wasSavingModel) {
        emit failed({"The fused model was not saved, because a new recording took the place of its own.",
                     "Save it again."});
    }
    if (baseline) {
        comparing_.start([this, baseline, opened = opened_](const Job::Channel&) {
            return showing(baseline, *opened->graph);
        });
    }
    if (meanwhile) {
        edit(meanwhile);
    } else if (isSplit_) {
        redraw();
    }
}

void Document::tellOf(const Arrival& arrival) {
    if (const auto& error = arrival.unreadWork) {
        emit failed({error->cause(), "The recording opened without it. Saving keeps a copy of that file."});
    } else if (!arrival.setAside.empty()) {
        emit informed(opened_->graph->info().failure
                          ? tr("The rest of your plan comes back when the model is recorded to its end.")
                          : tr("Part of your plan does not fit this recording. It is kept, in case it fits "
                               "in eval mode."));
    } else if (!arrival.misfits.empty()) {
        emit informed(qt(misfitsText(arrival.misfits)));
    }
}

/// What carries them over to the next recording. Empty if there were none.
Edit Document::editsSince(const Draft& earlier) {
    if (pending_.empty() && (draft_.get() == &earlier || (!canUndo() && !canRedo()))) {
        return {};
    }
    return edits::carryOver(opened_->graph, draft_->choices, {pending_.begin(), pending_.end()},
                            [this](const std::string& text) { emit informed(qt(text)); });
}

void Document::search(const std::shared_ptr<const Graph>& graph) {
    emit stageChanged(tr("Finding fusions"));
    searching_.start([this, graph](const Job::Channel& channel) {
        const PlanFile none;
        std::vector<std::string> misfits;
        return [this, draft = Draft::of(*graph, Choices::find(graph, {}, &none, misfits, channel.stop))] {
            isSearched_ = true;
            savedDraft_ = drawnDraft_ = draft_ = draft;
            emit draftChanged();
            redraw();
            if (afterSearch_) {
                std::exchange(afterSearch_, {})();
            }
        };
    });
}

bool Document::awaitsSearch(std::function<void()> then) {
    if (!isSearched_ && then) {
        afterSearch_ = std::move(then);
    }
    if (!isSearched_ && !searching_.isRunning()) {
        search(opened_->graph);
        emit draftChanged();
    }
    return !isSearched_;
}

void Document::setOptions(const PictureOptions& options) {
    options_ = options;
    emit optionsChanged();
    redraw();
}

void Document::setSplit(bool split) {
    isSplit_ = split;
    comparison_.reset();
    setOptions(options_);
}

void Document::compareWith(const Request& request) {
    emit stageChanged(tr("Comparing"));
    comparing_.start([this, request, opened = opened_](const Job::Channel& channel) {
        return showing(freedInBackground(openSource(request, progressFor(channel))), *opened->graph);
    });
}

void Document::compareValuesWith(const Request& request, const Request& own) {
    emit stageChanged(tr("Comparing"));
    comparing_.start([this, request, own, opened = opened_](const Job::Channel& channel) {
        auto [after, before] = openWithValues({own, request}, progressFor(channel));
        if (const std::string change = firstDifference(*opened->graph, *after.graph); !change.empty()) {
            throw Error("The model no longer gives this recording: " + change + ".",
                        "Record it again first.");
        }
        return showing(freedInBackground(std::move(before)), *after.graph);
    });
}

/// Compares in the background. What it returns shows the result.
std::function<void()> Document::showing(const std::shared_ptr<const Opened>& before, const Graph& after) {
    const auto comparison = freedInBackground(Comparison{
        {*before->graph, after}, before, Illustrator::forWindow(before->graph, installation().layout)});
    return [this, comparison] {
        isSplit_ = false;
        comparison_ = comparison;
        comparison->openChanges(options_.view, *comparison->before->graph, *opened_->graph);
        setOptions(options_);
    };
}

/// Applies the edits that are waiting, and then draws. If a later call overtakes it before the edits are
/// committed, that call applies them.
void Document::redraw() {
    if (!illustrator_) {
        return;
    }
    options_.times = measured_ ? measured_->times : nullptr;
    options_.proof = {measured_, measured_ ? &measured_->proof : nullptr};
    if (isSplit_ && !twinIllustrator_) {
        twinIllustrator_ = Illustrator::forWindow(opened_->graph, installation().layout);
    }
    if (!opening_.isRunning() && !searching_.isRunning() && !proving_.isRunning()) {
        emit stageChanged(tr("Laying out"));
    }
    drawing_.start([this, options = options_, draft = draft_,
                    edits = isSearched_ ? pending_ : std::deque<Edit>(), recording = opened_->graph,
                    illustrator = illustrator_, twinIllustrator = isSplit_ ? twinIllustrator_ : nullptr,
                    comparison = comparison_](const Job::Channel& channel) mutable {
        for (const Edit& change : edits) {
            std::function<void()> report = [] {};
            try {
                Choices choices = draft->choices;
                change(choices, recording);
                draft = choices.fusions != draft->choices.fusions || choices.plan != draft->choices.plan
                            ? Draft::of(*recording, std::move(choices), draft.get())
                            : draft;
            } catch (const Error& error) {
                const auto* inTheWay = dynamic_cast<const Obstructed*>(&error);
                report = [this, error, obstacle = inTheWay != nullptr ? inTheWay->obstacle : NodeId()] {
                    emit failed(error);
                    emit obstructed(obstacle);
                };
            }
            channel.post([this, draft, report] {
                pending_.pop_front();
                commit(draft);
                report();
            });
        }
        const auto draw = [&](Illustrator& artist, const PictureOptions& wanted) {
            return freedInBackground(artist.draw(wanted, draft->choices, channel.stop));
        };
        const auto picture =
            draw(*illustrator, comparison ? PictureOptions{.view = comparison->colouring(options.view, true),
                                                           .kernels = options.kernels}
                                          : withTicks(options, *draft, twinIllustrator != nullptr));
        const auto twin =
            comparison ? draw(*comparison->illustrator, {.view = comparison->colouring(options.view, false),
                                                         .kernels = options.kernels})
            : twinIllustrator
                ? draw(*twinIllustrator,
                       {.view = options.view, .outlines = options.outlines, .kernels = options.kernels})
                : nullptr;
        return [=, this] {
            drawnOptions_ = options;
            drawnDraft_ = draft;
            drawnComparison_ = comparison;
            picture_ = picture;
            twin_ = twin;
            emit pictureChanged();
            if (const std::string warning = picture->warning(); !warning.empty()) {
                emit informed(qt(warning));
            }
        };
    });
}

void Document::commit(std::shared_ptr<const Draft> draft) {
    if (draft != draft_) {
        if (!options_.fused && !isSplit_ && draft_->choices.plan.empty() && !draft->choices.plan.empty()) {
            emit informed(
                tr("To see what the fusions make of their ops, switch on View ▸ Draw ticks as fused ops."));
        }
        undone_.push_back(std::exchange(draft_, std::move(draft)));
        redone_.clear();
    }
    emit draftChanged();
}

void Document::edit(Edit change) {
    if (draft_) {
        pending_.push_back(std::move(change));
        if (!awaitsSearch()) {
            redraw();
        }
    }
}

void Document::step(std::vector<std::shared_ptr<const Draft>>& from,
                    std::vector<std::shared_ptr<const Draft>>& to) {
    if (!from.empty()) {
        pending_.clear();
        to.push_back(std::exchange(draft_, from.back()));
        from.pop_back();
        emit draftChanged();
        redraw();
    }
}

void Document::undo() {
    if (pending_.empty()) {
        step(undone_, redone_);
    } else {
        pending_.pop_back();
        redraw();
    }
}

void Document::redo() {
    step(redone_, undone_);
}

void Document::prove(const Request& model, const ProofOptions& options) {
    if (awaitsSearch([=, this] { prove(model, options); })) {
        return;
    }
    if (isSavingModel()) {
        emit informed(tr("The fused model is still being saved. Wait for that, or press Stop."));
        return;
    }
    savesModel_ = !options.save.empty();
    proving_.start([=, this, opened = opened_, draft = draft_,
                    earlier = measured_](const Job::Channel& channel) {
        const Choices& choices = draft->choices;
        const Plan& plan = choices.planOrDefault();
        KeptProof kept{proveInWorker(*opened, model, *choices.fusions, plan, options, progressFor(channel)),
                       hashOf(*opened), machineText(model)};
        kept.timedOn = options.times || options.onlyFaster ? kept.verifiedOn : "";
        if (earlier) {
            kept.keepTimingsOf(*earlier);
        }
        const auto left = kept.proof.plan == choices.plan
                              ? draft
                              : Draft::of(*opened->graph, {choices.fusions, kept.proof.plan}, draft.get());
        const bool passed = kept.proof.passed();
        return [=, this, result = freedInBackground(Measured(std::move(kept), *choices.fusions))] {
            measured_ = result;
            hasRunModel_ = true;
            commit(draft_ == draft && pending_.empty() ? left : draft_);
            redraw();
            const Check& whole = result->proof.whole;
            if (!passed) {
                emit failed({whole.passed
                                 ? "Some fusions failed their verification, and were taken out of the plan."
                                 : "The plan failed: " + whole.note + ".",
                             "Type 'failed' into the filter of the Fusions panel to see which, and why."});
            }
            emit informed(whole.passed && !options.save.empty() ? qt("Saved " + options.save)
                          : passed ? (result->proof.fusionsRun > 0 ? tr("The plan is verified.")
                                                                   : qt(verdictText(result->proof)))
                                   : QString());
        };
    });
}

void Document::saveWork(const std::string& path, std::function<void()> then, bool replaces) {
    emit stageChanged(tr("Saving"));
    saving_.start([=, this, then = std::move(then), wasThere = path == savedAt_ && !replaces,
                   opened = opened_, draft = draft_, measured = measured_, setAside = setAside_,
                   view = options_.view, workTime = workTime_](const Job::Channel&) {
        const bool isThere = wasThere && std::filesystem::exists(path);
        if (isThere && !holds(path, opened->bytes)) {
            throw Error(path + " has been replaced since it was opened, so nothing was saved.",
                        "Use Save as, or open it again, which keeps your plan.");
        }
        if (isThere && std::filesystem::exists(workFileOf(path)) && workTimeOf(path) != workTime->load()) {
            throw Error(workFileOf(path) +
                            " has been changed by another window or program, so nothing was saved.",
                        "Use Save as. To replace that file with your work, choose the same name there.");
        }
        if (!isThere) {
            writeFile(path, opened->bytes);
        }
        PlanFile file = workOf(*opened->graph, *draft, setAside);
        file.view = view;
        file.measured = measured ? std::optional<KeptProof>(*measured) : std::nullopt;
        writeWork(path, file);
        workTime->store(workTimeOf(path));
        return [=, this] {
            if (opened == opened_) {
                savedAt_ = path;
                savedDraft_ = draft;
                savedMeasured_ = measured;
                emit draftChanged();
                emit workSaved();
            }
            emit informed(qt("Saved " + (isThere ? "" : path + " and ") + workFileOf(path)));
            if (then) {
                then();
            }
        };
    });
}

void Document::inBackground(const QString& stage, std::function<std::function<void()>()> task) {
    emit stageChanged(stage);
    other_.start([task = std::move(task)](const Job::Channel&) { return task(); });
}

void Document::writeInBackground(const QString& stage, std::function<std::string()> write) {
    emit stageChanged(stage);
    writing_.start([this, write = std::move(write)](const Job::Channel&) {
        return [this, message = qt(printable(write()))] { emit informed(message); };
    });
}

void Document::stop() {
    if (opening_.isRunning() && opened_) {
        request_ = opened_->request;
    }
    for (Job* job : {&opening_, &searching_, &proving_, &writing_, &comparing_, &other_}) {
        job->stop();
    }
    if (!isSearched_) {
        pending_.clear();
        afterSearch_ = {};
        emit draftChanged();
    }
    if (drawing_.isRunning()) {
        drawing_.stop();
        backToPicture();
        commit(drawnDraft_);
    }
    emit informed(tr("Stopped."));
}

} // namespace fusescope
