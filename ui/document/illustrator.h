// Makes pictures of one recording, and keeps what the next picture can reuse.
#pragma once

#include "graph/layout/scene.h"

#include <mutex>

namespace fusescope {

struct PictureOptions {
    ViewOptions view;
    bool outlines = false; ///< Of the fusion candidates.
    Plan plan;             ///< The candidates that are drawn fused.
};

struct Picture {
    Stage stage;
    std::vector<NodeId> shownAs; ///< By node of the recording, the node of the stage's graph.
    Scene scene;

    /// The recording's node for a node of the picture: for a fused op, its first part.
    [[nodiscard]] NodeId recorded(NodeId shown) const;
    /// The box that shows or hides a node of the recording, or the nearest layer around it that has one.
    [[nodiscard]] BoxId boxOf(NodeId recorded) const;
    /// A warning if Graphviz failed, or an empty string.
    [[nodiscard]] std::string warning() const;
};

/// Its methods may be called from any thread.
class Illustrator {
public:
    Illustrator(std::shared_ptr<const Graph> recording, std::vector<Rule> rules)
        : recording_(std::move(recording)), rules_(std::move(rules)) {}

    /// Found when first asked for.
    const Fusions& fusions();
    Picture draw(const PictureOptions& options, const std::stop_token& stop = {});

private:
    std::shared_ptr<const Graph> recording_;
    std::vector<Rule> rules_;
    std::once_flag found_;
    Fusions fusions_;

    std::mutex drawing_;
    Plan stagePlan_;
    Stage stage_;
    LayoutCache cache_;
};

} // namespace fusescope
