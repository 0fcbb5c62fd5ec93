#include "ui/document/layout_helper.h"

#include "graph/core/error.h"
#include "ui/document/programs.h"

#include <QDeadlineTimer>
#include <QProcess>

namespace fusescope {

LayoutHelper::LayoutHelper(QString program, std::stop_token stop, std::chrono::milliseconds patience)
    : program_(std::move(program)), stop_(std::move(stop)), patience_(patience) {}

LayoutHelper::~LayoutHelper() {
    end();
}

std::optional<std::vector<double>> LayoutHelper::place(const LayeredGraph& graph) {
    constexpr int mostFailures = 3; // After that, waiting for each further frame is not worth it.
    if (failures_ >= mostFailures) {
        return std::nullopt;
    }
    if (!process_) {
        process_ = std::make_unique<QProcess>();
        process_->setStandardErrorFile(QProcess::nullDevice());
        tieToCaller(*process_);
        process_->start(program_, {});
        process_->waitForStarted();
    }
    if (process_->state() == QProcess::Running) {
        process_->write(QByteArray::fromStdString(encodeGraph(graph)));
    }
    for (const QDeadlineTimer deadline(patience_);
         !process_->canReadLine() && process_->state() == QProcess::Running && !deadline.hasExpired();) {
        if (stop_.stop_requested()) {
            throw Stopped();
        }
        process_->waitForReadyRead(25);
    }
    auto places = process_->canReadLine()
                      ? decodePlaces(process_->readLine().toStdString(), graph.vertices.size())
                      : std::nullopt;
    if (!places) {
        ++failures_;
        end();
    }
    return places;
}

void LayoutHelper::end() {
    if (process_) {
        killGroup(*process_, process_->processId());
        process_.reset();
    }
}

} // namespace fusescope
