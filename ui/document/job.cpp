#include "ui/document/job.h"

namespace fusescope {

Job::~Job() {
    stop_.request_stop();
    pool_.waitForDone();
}

void Job::start(Task task) {
    stop_.request_stop();
    stop_ = {};
    const auto post = [this, stop = stop_.get_token()](std::function<void()> action) {
        const auto unlessStale = [stop, action = std::move(action)] {
            if (!stop.stop_requested()) {
                action();
            }
        };
        QMetaObject::invokeMethod(this, unlessStale, Qt::QueuedConnection);
    };
    const auto failure = [this](const Error& error) { return [this, error] { emit failed(error); }; };
    setRunning(true);
    pool_.start([this, failure, task = std::move(task), channel = Channel{stop_.get_token(), post}] {
        std::function<void()> finish;
        try {
            finish = task(channel);
        } catch (const Error& error) {
            finish = failure(error);
        } catch (const std::exception& problem) { // Stopped too, whose result is stale.
            finish = failure({problem.what(), "This is a fault in fusescope, or memory ran out."});
        }
        channel.post([this, finish] {
            running_ = false;
            finish();
            emit runningChanged();
        });
    });
}

void Job::stop() {
    stop_.request_stop();
    setRunning(false);
}

void Job::setRunning(bool running) {
    running_ = running;
    emit runningChanged();
}

} // namespace fusescope
