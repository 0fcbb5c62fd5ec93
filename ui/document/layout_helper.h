// The Graphviz engine, kept in a helper process that can be killed.
#pragma once

#include "graph/layout/engine.h"

#include <QString>

#include <chrono>
#include <memory>
#include <stop_token>

class QProcess;

namespace fusescope {

/// Starts the helper when it is first needed, and again after a crash or a hang. Use it on one thread.
class LayoutHelper : public Engine {
public:
    LayoutHelper(QString program, std::stop_token stop,
                 std::chrono::milliseconds patience = std::chrono::seconds(5));
    LayoutHelper(const LayoutHelper&) = delete;
    LayoutHelper& operator=(const LayoutHelper&) = delete;
    ~LayoutHelper() override;

    std::optional<std::vector<double>> place(const LayeredGraph& graph) override;

private:
    void end();

    QString program_;
    std::stop_token stop_;
    std::chrono::milliseconds patience_;
    std::unique_ptr<QProcess> process_;
    int failures_ = 0;
};

} // namespace fusescope
