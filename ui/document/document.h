// An open recording with its plan and its picture. Slow work happens in jobs, off the calling thread.
#pragma once

#include "ui/document/illustrator.h"
#include "ui/document/job.h"
#include "ui/document/opening.h"

namespace fusescope {

class Document : public QObject {
    Q_OBJECT
public:
    Document();

    /// What was open stays open until the new recording is ready, and if that fails.
    void open(const Request& request);
    /// Draws again. The old picture stays until the new one is ready.
    void setOptions(const PictureOptions& options);
    /// Runs `write` in the background, and then reports the message that it returns.
    void save(std::function<std::string()> write);
    void stop();

    /// What was last asked for, whether or not it opened.
    [[nodiscard]] const Request& request() const { return request_; }
    /// These three are null until something has opened.
    [[nodiscard]] const std::shared_ptr<const Opened>& opened() const { return opened_; }
    [[nodiscard]] const std::shared_ptr<const Picture>& picture() const { return picture_; }
    [[nodiscard]] const Fusions* fusions() const { return illustrator_ ? &illustrator_->fusions() : nullptr; }
    [[nodiscard]] const PictureOptions& options() const { return options_; }
    [[nodiscard]] bool isBusy() const {
        return opening_.isRunning() || drawing_.isRunning() || saving_.isRunning();
    }

signals:
    void busyChanged();
    void stageChanged(const QString& stage);
    void printed(const QString& text);
    void failed(const QString& cause, const QString& nextStep, bool aboutInputs);
    void informed(const QString& message);
    /// pictureChanged follows.
    void recordingChanged();
    void optionsChanged();
    void pictureChanged();

private:
    void show(std::shared_ptr<const Picture> picture);

    Request request_;
    std::string openSource_;
    std::shared_ptr<const Opened> opened_;
    std::shared_ptr<Illustrator> illustrator_;
    std::shared_ptr<const Picture> picture_;
    PictureOptions options_{.outlines = true};
    PictureOptions drawnOptions_;
    Job opening_;
    Job drawing_;
    Job saving_;
};

} // namespace fusescope
