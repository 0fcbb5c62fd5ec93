// Background work whose stale results are dropped.
#pragma once

#include "graph/core/error.h"

#include <QObject>

#include <functional>
#include <future>
#include <memory>
#include <mutex>
#include <stop_token>
#include <vector>

namespace fusescope {

/// Runs one piece of work at a time. Starting the next asks the last to stop, and nothing that the
/// last posts after that arrives.
class Job : public QObject {
    Q_OBJECT
public:
    /// The work's way back to the thread that started it.
    struct Channel {
        std::stop_token stop;
        std::function<void(std::function<void()>)> post;
    };
    /// Returns what to do with its result, which runs on the starting thread.
    using Task = std::function<std::function<void()>(const Channel&)>;

    Job() = default;
    Job(const Job&) = delete;
    Job& operator=(const Job&) = delete;
    ~Job() override;

    void start(Task task);
    void stop();
    [[nodiscard]] bool isRunning() const { return running_; }

signals:
    void runningChanged();
    // NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): moc writes the definition.
    void failed(const fusescope::Error& error);

private:
    void setRunning(bool running);
    /// Runs what the tasks have posted.
    Q_INVOKABLE void deliver();

    std::stop_source stop_;
    bool running_ = false;
    // Threads and their results go through the standard library, because ThreadSanitizer cannot see Qt's
    // locks.
    std::mutex posting_;
    std::vector<std::function<void()>> posted_;
    std::vector<std::future<void>> tasks_; ///< The last, and stale ones that may not have stopped yet.
};

} // namespace fusescope
