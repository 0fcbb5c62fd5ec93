#include "graph/layout/first_picture.h"

#include "graph/analysis/roles.h"
#include "graph/core/node_maps.h"
#include "graph/layout/page.h"
#include "graph/view/layer_tree.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace fusescope {
namespace {

constexpr std::size_t oneBlock = 12; ///< The heavy ops of a transformer's block, at most.

/// How long a picture may get, along the flow, for the sake of a layer.
enum class Worth : std::uint8_t {
    Little, ///< A norm or an activation, which is opened only in a picture that stays small.
    Some,
    Much, ///< It hides most of the model.
};

/// What a layer is made of, whatever its sizes and however often its parts repeat.
struct Design {
    std::size_t hash = 0;
    std::size_t parts = 0; ///< The ops and layers right inside it.

    std::size_t heavy = 0;
    bool isStack = false; ///< It holds several layers of one class that each have several heavy ops.
};

ByLayer<Design> designsOf(const Graph& graph) {
    ByLayer<Design> designs(graph);
    std::unordered_map<NodeId, std::set<std::string_view>> classes; // Of the layers right inside.
    std::unordered_map<NodeId, std::map<std::string_view, std::size_t>> blocks;
    for (const NodeId id : graph.ids() | std::views::reverse) {
        const NodeId parent = graph.parent(id);
        if (graph.isOp(id) && parent) {
            ++designs[parent].parts;
            designs[parent].heavy += isHeavy(graph.meaning(id).category) ? 1U : 0U;
        } else if (graph.isLayer(id)) {
            Design& design = designs[id];
            std::string text = graph.module(id).type;
            std::ranges::for_each(classes[id], [&](std::string_view type) { text.append(" ").append(type); });
            design.hash = std::hash<std::string>()(text);
            design.isStack =
                std::ranges::any_of(blocks[id], [](const auto& entry) { return entry.second > 1; });
            classes.erase(id);
            blocks.erase(id);
            if (parent) {
                ++designs[parent].parts;
                designs[parent].heavy += design.heavy;
                if (design.heavy > 1) {
                    ++blocks[parent][graph.module(id).type];
                    classes[parent].insert(graph.module(id).type);
                }
            }
        }
    }
    return designs;
}

class LayerChooser {
public:
    LayerChooser(const Graph& graph, ViewOptions options,
                 const std::function<Scene(const ViewOptions&)>& draw)
        : graph_(graph), options_(std::move(options)), draw_(draw), designs_(designsOf(graph)),
          trials_(std::clamp<std::size_t>(8'000'000 / (graph.size() + 1), 3, 60)) {
        options_.opened.clear();
        options_.openedWhole.clear();
    }

    FirstPicture run() {
        options_.mostSiblings = 2000; // No page holds so many, and laying out a million takes seconds.
        adopt(sceneWith({}));
        const View& view = scene_.view;
        const bool isAlone =
            std::ranges::count_if(view.boxes, [](const Box& box) { return box.contents && !box.card; }) == 1;
        if (const std::vector<Option> options = optionsNow();
            isAlone && !options.empty()) { // One box is no picture.
            chosen_ = {keyOf(graph_, options.front().layer)};
            adopt(sceneWith(chosen_));
        }
        options_.mostSiblings = 0;
        fitted_ = fitted_ && std::ranges::none_of(scene_.view.boxes, [](const Box& box) {
                      return box.card && box.card->kind == Card::Kind::Run;
                  });
        for (const std::size_t most : {24U, 16U, 12U, 8U, 5U, 3U}) {
            if (!fitted_ && trials_ > 0) {
                --trials_;
                options_.mostSiblings = most;
                adopt(sceneWith(chosen_));
            }
        }
        for (std::vector<Option> options; trials_ > 0 && !(options = optionsNow()).empty();) {
            consider(options);
        }
        return {chosen_, options_.mostSiblings, options_.isSpare};
    }

    [[nodiscard]] bool fits() const { return fitted_; }

    /// The most heavy ops that one box of the picture hides, in one of its copies.
    [[nodiscard]] std::size_t mostHidden() const {
        std::size_t most = 0;
        for (const Box& box : scene_.view.boxes) {
            if (box.kind == BoxKind::ClosedLayer && box.name != Box::prefill) {
                most = std::max(most, designs_[box.node].heavy);
            }
        }
        return fitted_ ? most : graph_.size();
    }

private:
    struct Option {
        NodeId layer;
        Worth worth = Worth::Little;
        double hidden = 0; ///< In all its copies.
    };

    Scene sceneWith(std::set<LayerKey> chosen) {
        options_.chosen = std::move(chosen);
        return draw_(options_);
    }

    void adopt(Scene scene) {
        scene_ = std::move(scene);
        fitted_ = fitsPage(scene_);
    }

    /// The closed layers that are still in question, those that tell most first.
    [[nodiscard]] std::vector<Option> optionsNow() const {
        const View& view = scene_.view;
        const bool decodes = std::ranges::count(view.boxes, "decode", &Box::name) > 0;
        const auto weightOf = [&](BoxId id) {
            const Box& box = view[id];
            const double heavy = box.kind == BoxKind::ClosedLayer
                                     ? static_cast<double>(designs_[box.node].heavy)
                                 : box.kind == BoxKind::Op && isHeavy(graph_.meaning(box.node).category) ? 1
                                                                                                         : 0;
            const double ops = box.contents              ? static_cast<double>(box.contents->ops)
                               : box.kind == BoxKind::Op ? 1
                                                         : 0;
            return decodes && box.name == Box::prefill
                       ? 0
                       : (heavy + (ops / 1000)) * static_cast<double>(copiesWithinCall(id));
        };
        double whole = 0;
        std::ranges::for_each(view.ids(), [&](BoxId id) { whole += weightOf(id); });
        std::vector<Option> options;
        for (const BoxId id : view.ids()) {
            if (view[id].kind == BoxKind::ClosedLayer && !settled_.contains(view[id].node) &&
                weightOf(id) > 0) {
                const double hidden = weightOf(id);
                const bool tells = designs_[view[id].node].heavy > 1;
                const bool hidesMost = hidden / (tells ? 1 : view[id].copies) > 0.4 * whole;
                options.push_back({view[id].node,
                                   hidesMost ? Worth::Much
                                   : tells   ? Worth::Some
                                             : Worth::Little,
                                   hidden});
            }
        }
        std::ranges::stable_sort(options, std::greater(), &Option::hidden);
        return options;
    }

    /// The steps of generating repeat the model, and add nothing to it.
    [[nodiscard]] std::size_t copiesWithinCall(BoxId id) const {
        std::size_t copies = 1;
        for (; id; id = scene_.view[id].parent) {
            copies *= scene_.view[id].name == "decode" ? 1 : scene_.view[id].copies;
        }
        return copies;
    }

    /// Each design is shown once. Stacks of blocks are opened all or none, so that stages look alike.
    void consider(const std::vector<Option>& options) {
        constexpr std::size_t mostParts = 20000;
        const Option& first = options.front();
        const Design& design = designs_[first.layer];
        std::set<LayerKey> one = chosen_;
        one.insert(keyOf(graph_, first.layer));
        std::set<LayerKey> all = one;
        for (const Option& other : options) {
            if (designs_[other.layer].hash == design.hash) {
                all.insert(keyOf(graph_, other.layer));
                settled_.insert(other.layer);
            }
        }
        if (design.parts > mostParts && first.worth != Worth::Much) {
            return;
        }
        const Worth worthOfAll = design.isStack ? first.worth : Worth::Little;
        const bool isNew = !shown_.contains(design.hash) || first.worth == Worth::Much;
        if (((all != one || !isNew || design.isStack) && tryOut(all, worthOfAll)) ||
            (isNew && (all == one ? !design.isStack : first.worth != Worth::Little) &&
             tryOut(one, first.worth))) {
            shown_.insert(design.hash);
        } else if (first.worth == Worth::Much && design.heavy > oneBlock && options_.mostSiblings == 0) {
            constexpr std::size_t few = 10;
            options_.mostSiblings = few;
            options_.mostSiblings = design.parts > few && tryOut(one, first.worth) ? few : 0;
        }
    }

    bool tryOut(const std::set<LayerKey>& chosen, Worth worth) {
        const double longest = std::array{800.0, 2700.0, HUGE_VAL}.at(static_cast<std::size_t>(worth));
        const auto lengthOf = [&](const Scene& scene) {
            return options_.sideways ? scene.bounds().width / 3 : scene.bounds().height;
        };
        if (trials_ == 0 || lengthOf(scene_) > longest || (!fitted_ && worth != Worth::Much)) {
            return false;
        }
        --trials_;
        Scene scene = sceneWith(chosen);
        // A picture that already overflows may as well show its model, if that is not much more.
        if (lengthOf(scene) > longest ||
            !(fitted_ ? fitsPage(scene) : lengthOf(scene) < 1.5 * lengthOf(scene_))) {
            return false;
        }
        chosen_ = chosen;
        adopt(std::move(scene));
        return true;
    }

    const Graph& graph_;
    ViewOptions options_;
    const std::function<Scene(const ViewOptions&)>& draw_;
    ByLayer<Design> designs_;
    std::size_t trials_;
    std::set<LayerKey> chosen_;
    Scene scene_; ///< With those open.
    bool fitted_ = false;
    std::set<NodeId> settled_;
    std::set<std::size_t> shown_; ///< Designs.
};

} // namespace

bool fitsPage(const Scene& scene) {
    const ViewOptions& options = scene.view.options;
    const Page page =
        Page{scene, Theme::light(), options.style ? options.style->caption : ""}.arranged(options.paper);
    return page.fits() &&
           (!options.paper || options.paper->turnsFreely || page.paper->width == options.paper->width);
}

void FirstPicture::applyTo(ViewOptions& options) const {
    options.chosen = layers;
    options.mostSiblings = mostSiblings;
    options.isSpare = isSpare;
    options.hideViews = options.hideViews || isSpare;
    options.hideParams = options.hideParams || isSpare;
}

FirstPicture chooseLayers(const Graph& graph, ViewOptions options,
                          const std::function<Scene(const ViewOptions&)>& draw) {
    LayerChooser full(graph, options, draw);
    FirstPicture picture = full.run();
    if (options.paper && full.mostHidden() > oneBlock) {
        ViewOptions plainer = options;
        plainer.hideViews = plainer.hideParams = plainer.isSpare = true;
        LayerChooser spare(graph, plainer, draw);
        if (FirstPicture other = spare.run();
            spare.mostHidden() < full.mostHidden() || other.layers.size() > picture.layers.size()) {
            picture = std::move(other);
        }
        if (!full.fits() && !spare.fits() && !std::exchange(options.paper->turnsFreely, true)) {
            return chooseLayers(graph, std::move(options), draw);
        }
    }
    return picture;
}

} // namespace fusescope
