// Makes pictures of one recording, and keeps what the next picture can reuse.
#pragma once

#include "graph/analysis/compiled.h"
#include "graph/api/choices.h"
#include "graph/api/layout_helper.h"
#include "graph/layout/first_picture.h"
#include "graph/view/overlay.h"

#include <mutex>

namespace fusescope {

struct Index;

struct PictureOptions {
    ViewOptions view;
    bool outlines = false;                   ///< Draw the fusion candidates as regions.
    bool fused = false;                      ///< Draw the plan's candidates fused.
    std::shared_ptr<const FusedTimes> times; ///< For the fused ops that were timed.
    bool withSource = true;                  ///< For a tour: it quotes the lines around each op's source.
    /// If it is of the plan that is drawn fused, each op says how it was lowered.
    std::shared_ptr<const Proof> proof;
    /// Draw what torch.compile did, if the recording knows, in place of the outlines. A fused picture has
    /// none of it.
    bool kernels = true;
};

/// A recording after a plan, with the way between the two.
struct Shown {
    Stage stage;
    Renumbering<NodeId> shownAs; ///< By node of the recording, the node of the stage's graph.
    std::shared_ptr<const Axes> axes;
    std::shared_ptr<const Index> index;                         ///< Only for the window.
    std::shared_ptr<const std::vector<RecordedId>> exportedIds; ///< As in ViewOptions.
};

struct Picture {
    struct Neighbour {
        BoxId box;
        BoxId other;
        std::uint32_t link;
    };

    std::shared_ptr<const Shown> shown;
    Scene scene;
    std::array<std::vector<Neighbour>, 2> joined; ///< Backward and forward, by box. Only for the window.

    [[nodiscard]] std::span<const Neighbour> neighbours(BoxId box, bool forward) const;

    [[nodiscard]] const Graph& graph() const { return *shown->stage.graph; }
    /// The recording's node for a node of the picture: for a fused op, its first part.
    [[nodiscard]] RecordedId recorded(NodeId id) const;
    /// The other way round. No id if the picture's graph lacks it, as it does the ops of another phase.
    [[nodiscard]] NodeId shownAs(NodeId recorded) const;
    /// The box that shows or hides a node of the recording, or the nearest layer around it that has one.
    [[nodiscard]] BoxId boxOf(NodeId recorded) const;
    /// A warning if Graphviz failed, or an empty string.
    [[nodiscard]] std::string warning() const;
};

/// It may be called from any thread.
class Illustrator {
public:
    Illustrator(std::shared_ptr<const Graph> recording, CommandLine layoutProgram)
        : recording_(std::move(recording)), layoutProgram_(std::move(layoutProgram)) {}

    /// Its pictures come with what the window looks things up in.
    static std::shared_ptr<Illustrator> forWindow(std::shared_ptr<const Graph> recording,
                                                  CommandLine layoutProgram);
    /// Of the recording, once it has been drawn for the window.
    [[nodiscard]] std::shared_ptr<const Index> index() const { return index_; }

    /// `choices` are needed only for outlines and for fusing.
    Picture draw(const PictureOptions& options, const Choices& choices = {},
                 const std::stop_token& stop = {});

private:
    [[nodiscard]] std::shared_ptr<const Shown> show(Stage stage) const;
    void begin();
    const Overlay* kernelOverlay();
    const Overlay* candidateOverlay(const Choices& choices, const Plan& ticked,
                                    const std::shared_ptr<const Proof>& proof);
    /// It is made once, on the recording itself, so that no tick or switch changes which layers are open.
    const FirstPicture& firstChoice(ViewOptions options, Engine& engine, const std::stop_token& stop);

    std::shared_ptr<const Graph> recording_;
    std::map<std::pair<std::optional<std::string>, std::uint32_t>, FirstPicture>
        firstChoices_; ///< By `only` and `call`.
    CommandLine layoutProgram_;
    std::mutex drawing_;
    bool forWindow_ = false;
    Choices applied_;
    Choices outlined_;
    Plan ticked_;
    std::shared_ptr<const Proof> outlinedProof_;
    RegionPool candidates_; ///< Of those.
    std::optional<Compiled> compiled_;
    RegionPool kernels_;
    std::shared_ptr<const Index> index_;
    std::shared_ptr<const Axes> axes_;                      ///< Of the recording.
    std::map<ColourBy, std::shared_ptr<const Heat>> heats_; ///< Likewise.
    Phases phases_ = Phases::Forward;
    std::shared_ptr<const Shown> plain_; ///< Of a training step, its forward ops.
    std::shared_ptr<const Shown> shown_;
    std::shared_ptr<const LayerTree> layerTree_;
    std::optional<Overlay> overlay_;
    LayoutCache cache_;
};

} // namespace fusescope
