#include "ui/document/job.h"

#include <QPointer>

#include <utility>

namespace fusescope {

Job::~Job() {
    stop_.request_stop();
    tasks_.clear(); // Waits for each.
}

void Job::start(Task task) {
    stop_.request_stop();
    stop_ = {};
    const auto post = [this, stop = stop_.get_token()](std::function<void()> action) {
        {
            const std::scoped_lock lock(posting_);
            posted_.emplace_back([stop, action = std::move(action)] {
                if (!stop.stop_requested()) {
                    action();
                }
            });
        }
        QMetaObject::invokeMethod(this, "deliver", Qt::QueuedConnection);
    };
    const auto failure = [this](const Error& error) { return [this, error] { emit failed(error); }; };
    setRunning(true);
    std::erase_if(tasks_, [](const std::future<void>& each) {
        return each.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
    });
    // Mutable, so that it can let go of what the task holds without waiting for the next start.
    auto run = [this, failure, task = std::move(task), channel = Channel{stop_.get_token(), post}]() mutable {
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
        task = {};
    };
    tasks_.push_back(std::async(std::launch::async, std::move(run)));
}

void Job::deliver() {
    std::unique_lock lock(posting_);
    const std::vector<std::function<void()>> actions = std::exchange(posted_, {});
    lock.unlock();
    const QPointer<Job> self(this); // An action may close the dialog that owns this.
    for (const std::function<void()>& action : actions) {
        if (!self.isNull()) {
            action();
        }
    }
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
