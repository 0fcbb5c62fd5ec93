// An open recording with its plan and its picture. Slow work happens in jobs, off the calling thread.
#pragma once

#include "graph/api/comparing.h"
#include "graph/api/draft.h"
#include "graph/api/edits.h"
#include "graph/api/illustrator.h"
#include "launch/proving.h"
#include "ui/document/job.h"

#include "graph/api/measured.h"
#include <atomic>
#include <deque>
#include <filesystem>

namespace fusescope {

struct Arrival;

/// Another recording, which the open one is compared with.
struct Comparison : Differences {
    std::shared_ptr<const Opened> before;
    std::shared_ptr<Illustrator> illustrator;
};

class Document : public QObject {
    Q_OBJECT
public:
    /// The candidates of a larger recording may take more memory than it does.
    static constexpr std::size_t usualSearchLimit = 2'000'000;

    /// A recording with more ops than `searchLimit` is searched for fusions only once they are needed.
    explicit Document(std::size_t searchLimit = usualSearchLimit);

    /// What was open stays open until the new recording is ready, and if that fails. If it is of the same
    /// source, the view and the plan stay too, and recordingChanged says what became of the node `selected`.
    /// With `isSame`, it counts as the same source whatever its name.
    void open(const Request& request, NodeId selected = {}, bool isSame = false);
    /// Draws again. The old picture stays until the new one is ready.
    void setOptions(const PictureOptions& options);
    /// Draws the original beside the fused graph.
    void setSplit(bool split);
    /// Draws another recording beside this one, with the changes from that to this.
    void compareWith(const Request& request);
    /// Likewise, after running both that and `own`, which is this recording's model, on the same inputs.
    void compareValuesWith(const Request& request, const Request& own);

    /// False if the fusions have been found. Otherwise it begins the search, unless that is running, and
    /// `then` runs afterwards.
    bool awaitsSearch(std::function<void()> then = {});
    void edit(Edit change);
    void undo();
    void redo();
    /// Runs `model` for the plan or, if that is empty, the default one.
    void prove(const Request& model, const ProofOptions& options);

    /// Writes the recording, and the work beside it. `then` runs if that succeeds. The file that the
    /// recording came from, or was saved to, is written again only if it has gone, or with `replaces`.
    void saveWork(const std::string& path, std::function<void()> then = {}, bool replaces = false);
    /// Runs `task` in the background, and then the function that it returns.
    void inBackground(const QString& stage, std::function<std::function<void()>()> task);
    /// Likewise for a file, which only the next file to be written interrupts. `write` returns what to tell
    /// the user.
    void writeInBackground(const QString& stage, std::function<std::string()> write);
    void stop();

    /// What was last asked for, whether or not it opened, unless that was stopped.
    [[nodiscard]] const Request& request() const { return request_; }
    /// These three are null until something has opened.
    [[nodiscard]] const std::shared_ptr<const Opened>& opened() const { return opened_; }
    [[nodiscard]] const std::shared_ptr<const Picture>& picture() const { return picture_; }
    [[nodiscard]] const std::shared_ptr<const Draft>& draft() const { return draft_; }
    /// Of the recording itself, whatever is fused.
    [[nodiscard]] const std::shared_ptr<const Index>& index() const { return index_; }
    /// The picture on the other side of a split view, or null.
    [[nodiscard]] const std::shared_ptr<const Picture>& twin() const { return twin_; }
    [[nodiscard]] const std::shared_ptr<const Comparison>& comparison() const { return comparison_; }
    [[nodiscard]] const std::shared_ptr<const Measured>& measured() const { return measured_; }
    [[nodiscard]] const PictureOptions& options() const { return options_; }
    /// The .fsr file that holds this recording, or an empty string.
    [[nodiscard]] const std::string& savedAt() const { return savedAt_; }

    [[nodiscard]] bool isSplit() const { return isSplit_; }
    [[nodiscard]] bool canUndo() const { return !undone_.empty() || !pending_.empty(); }
    [[nodiscard]] bool canRedo() const { return !redone_.empty(); }
    [[nodiscard]] bool hasUnsavedWork() const;
    /// Whether the model has run for this recording since it was opened. A stored proof does not count.
    [[nodiscard]] bool hasRunModel() const { return hasRunModel_; }
    [[nodiscard]] bool isSavingModel() const { return savesModel_ && proving_.isRunning(); }
    [[nodiscard]] bool isOpening() const { return opening_.isRunning(); }
    /// The first picture does not wait for the fusions. Until they are found, the draft has none, and edits
    /// and proofs wait.
    [[nodiscard]] bool isSearched() const { return isSearched_; }
    [[nodiscard]] bool isSearching() const { return searching_.isRunning(); }
    [[nodiscard]] bool isBusy() const;

signals:
    void busyChanged();
    void stageChanged(const QString& stage);
    void printed(const QString& text);
    void failed(const fusescope::Error& error);
    /// An edit failed because of this op of the recording.
    void obstructed(fusescope::NodeId obstacle);
    void informed(const QString& message);
    /// pictureChanged follows.
    void recordingChanged(bool again, fusescope::NodeId selected);
    void optionsChanged();
    /// The candidates, the plan, the proof, or whether they are saved.
    void draftChanged();
    void pictureChanged();
    void workSaved();

private:
    [[nodiscard]] std::vector<const Job*> jobs() const;
    Progress progressFor(const Job::Channel& channel);
    void search(const std::shared_ptr<const Graph>& graph);
    /// `earlier` is the draft of the same source when the opening began, or null.
    void take(const Arrival& arrival, const Draft* earlier, NodeId carried);
    void tellOf(const Arrival& arrival);
    Edit editsSince(const Draft& earlier);
    void redraw();
    void backToPicture();
    std::function<void()> showing(const std::shared_ptr<const Opened>& before, const Graph& after);
    void commit(std::shared_ptr<const Draft> draft);
    void step(std::vector<std::shared_ptr<const Draft>>& from, std::vector<std::shared_ptr<const Draft>>& to);

    std::size_t searchLimit_;
    Request request_;
    std::shared_ptr<const Opened> opened_;
    std::shared_ptr<const Index> index_;
    std::shared_ptr<Illustrator> illustrator_;
    std::shared_ptr<Illustrator> twinIllustrator_;
    std::shared_ptr<const Comparison> comparison_;
    std::shared_ptr<const Comparison> drawnComparison_;
    std::shared_ptr<const Picture> picture_;
    std::shared_ptr<const Picture> twin_;
    PictureOptions options_{.outlines = true, .fused = true};
    PictureOptions drawnOptions_;
    bool isSplit_ = false;

    std::shared_ptr<const Draft> draft_;
    std::shared_ptr<const Draft> drawnDraft_;
    std::shared_ptr<const Draft> savedDraft_;
    std::shared_ptr<const Measured> measured_;
    std::shared_ptr<const Measured> savedMeasured_;
    std::vector<PlanFile::Entry> setAside_; ///< As in Arrival.
    bool savesModel_ = false;               ///< The last proof does.
    bool hasRunModel_ = false;
    bool isSearched_ = true;
    std::function<void()> afterSearch_;
    std::vector<std::shared_ptr<const Draft>> undone_; ///< What undo goes back to.
    std::vector<std::shared_ptr<const Draft>> redone_;
    std::deque<Edit> pending_;
    std::string savedAt_;
    /// That of the work beside `savedAt_`, as this last read or wrote it. A save that is overtaken sets it
    /// too.
    std::shared_ptr<std::atomic<std::filesystem::file_time_type>> workTime_;

    Job opening_;
    Job searching_;
    Job drawing_;
    Job proving_;
    Job saving_;
    Job writing_;
    Job comparing_;
    Job other_;
};

} // namespace fusescope
