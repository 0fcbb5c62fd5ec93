#include "ui/document/document.h"

namespace fusescope {

Document::Document() {
    for (const Job* job : {&opening_, &drawing_, &saving_}) {
        connect(job, &Job::runningChanged, this, &Document::busyChanged);
        connect(job, &Job::failed, this, &Document::failed);
    }
}

void Document::open(const Request& request) {
    request_ = request;
    const bool again = opened_ && request.source == openSource_;
    PictureOptions options = options_;
    options.plan.clear();
    if (!again) {
        options.view.depth.reset();
        options.view.opened.clear();
    }
    emit stageChanged(tr("Opening"));
    opening_.start([this, request, options](const Job::Channel& channel) mutable {
        const auto relay = [&](void (Document::*signal)(const QString&)) {
            return [this, &channel, signal](const std::string& text) {
                channel.post([=, this] { emit(this->*signal)(QString::fromStdString(text)); });
            };
        };
        const Progress progress{relay(&Document::stageChanged), relay(&Document::printed), channel.stop};
        const auto opened = std::make_shared<const Opened>(openSource(request, progress));
        const Graph& graph = *opened->graph;
        for (NodeId id = opened->failure ? graph.info().failure->node : NodeId(); id; id = graph.parent(id)) {
            if (graph.isLayer(id)) {
                options.view.opened[keyOf(graph, id)] = true;
            }
        }
        progress.stage("Finding fusions");
        const auto illustrator = std::make_shared<Illustrator>(opened->graph, allRules());
        illustrator->fusions();
        progress.stage("Laying out");
        const auto picture = std::make_shared<const Picture>(illustrator->draw(options, channel.stop));
        options.view.depth = picture->scene.view.options.depth;
        return [=, this] {
            drawing_.stop();
            openSource_ = request.source;
            opened_ = opened;
            illustrator_ = illustrator;
            picture_ = picture;
            drawnOptions_ = options_ = options;
            emit recordingChanged();
            emit optionsChanged();
            show(picture);
        };
    });
}

void Document::setOptions(const PictureOptions& options) {
    options_ = options;
    emit optionsChanged();
    if (!illustrator_) {
        return;
    }
    if (!opening_.isRunning()) {
        emit stageChanged(tr("Laying out"));
    }
    drawing_.start([this, options, illustrator = illustrator_](const Job::Channel& channel) {
        return [this, options,
                picture = std::make_shared<const Picture>(illustrator->draw(options, channel.stop))] {
            drawnOptions_ = options;
            show(picture);
        };
    });
}

void Document::save(std::function<std::string()> write) {
    emit stageChanged(tr("Writing"));
    saving_.start([this, write = std::move(write)](const Job::Channel&) {
        return [this, message = write()] { emit informed(QString::fromStdString(message)); };
    });
}

void Document::stop() {
    opening_.stop();
    if (drawing_.isRunning()) {
        drawing_.stop();
        options_ = drawnOptions_;
        emit optionsChanged();
    }
    emit informed(tr("Stopped."));
}

void Document::show(std::shared_ptr<const Picture> picture) {
    picture_ = std::move(picture);
    emit pictureChanged();
    if (const std::string warning = picture_->warning(); !warning.empty()) {
        emit informed(QString::fromStdString(warning));
    }
}

} // namespace fusescope
