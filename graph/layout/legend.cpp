#include "graph/layout/legend.h"

#include "graph/core/node_text.h"
#include "graph/core/text.h"
#include "graph/layout/chips.h"

#include <fmt/format.h>

namespace fusescope {
namespace {

/// What either of two scenes has, with the first one's in front.
template <class Items>
Items inEither(const Scene& scene, const Scene* beside, Items Scene::* items) {
    Items all = scene.*items;
    for (const auto& item : beside != nullptr ? beside->*items : Items()) {
        if (std::ranges::count(all, item) == 0) {
            all.insert(all.end(), item);
        }
    }
    return all;
}

class LegendWriter {
public:
    LegendWriter(const Theme& theme, Surface* surface, Point corner, double width)
        : theme_(theme), surface_(surface), corner_(corner), width_(width) {}

    void addColours(const Scene& scene, const Scene* beside) {
        const Colouring& colouring = scene.view.colouring;
        if (!colouring.title.empty()) {
            add(colouring.title + ":", -5, [](Point) {});
        }
        for (const auto& [name, tone] : colouring.legend) {
            add(name, 14, [&](Point p) {
                surface_->rect({p.x, p.y + 3, 14, 10}, 2, theme_.fillOf(tone), Stroke{theme_.edge, 0.6});
            });
        }
        const bool byCategory = theme_.isInColour() && colouring.tones.empty();
        for (const Category category :
             byCategory ? inEither(scene, beside, &Scene::categories) : std::vector<Category>()) {
            add(categoryName(category), 10, [&](Point p) { // Views are drawn hollow.
                const Colour colour = theme_.colourOf(category);
                surface_->rect({p.x, p.y + 3, 10, 10}, 2,
                               mix(theme_.background, colour, category == Category::Reshaping ? 0 : 0.7),
                               Stroke{colour});
            });
        }
        for (const EdgeKind kind : inEither(scene, beside, &Scene::indirectEdges)) {
            addLine(kindName(kind), strokeOf(theme_, kind));
        }
    }

    void addLayerMarks(const Scene& scene) {
        if (scene.hasClosedLayers && scene.view.colouring.tones.empty()) {
            add("share of a layer's ops", 24, [&](Point p) {
                for (std::size_t i = 0; i < std::min<std::size_t>(3, scene.categories.size()); ++i) {
                    surface_->rect({p.x + (8.0 * static_cast<double>(i)), p.y + 6.5, 7.5, 3.5}, 1,
                                   theme_.colourOf(scene.categories[i]), std::nullopt);
                }
            });
        }
        if (scene.hasClosedLayers) {
            add("opens a layer", 14,
                [&](Point p) { drawOpener(*surface_, theme_, {p.x, p.y + 1, 14, 14}, false); });
        }
        if (scene.hasCopies) {
            add("copies, drawn once", 22, [&](Point p) {
                surface_->rect({p.x, p.y + 1.5, 22, 13}, 6.5, theme_.text, std::nullopt);
                surface_->text({"×N", {11, 11.3}, {9, true}, Ink::OnBadge, Align::Centre}, p,
                               theme_.background);
            });
        }
    }

    void addRegions(const Scene& scene, const Scene* beside, Legend detail) {
        auto looks = inEither(scene, beside, &Scene::regionLooks);
        const bool areKernels = !looks.empty() && isCompilers(looks.begin()->first);
        if (detail == Legend::Full && !areKernels && (!looks.empty() || !scene.view.marks.inside.empty())) {
            using enum RegionState;
            looks = {{Proposed, false}, {Proposed, true}, {Fused, false}, {Blocked, false}};
        }
        if (!looks.empty()) {
            at_ = {0, at_.x > 0 ? at_.y + lineHeight + 3 : at_.y};
            add(areKernels ? "torch.compile:" : "Fusions:", -5, [](Point) {});
        }
        for (const auto& [state, isEstimate] : looks) {
            const auto name = isEstimate ? "estimate only"
                                         : std::array{"proposed",         "fused",        "blocked",
                                                      "generated kernel", "library call", "outside any graph"}
                                               .at(static_cast<std::size_t>(state));
            add(name, 26, [&](Point p) {
                drawChip(*surface_, theme_, {.state = state, .isEstimate = isEstimate},
                         {.badge = Rect{0, 0, 26, 18}}, p + Point{0, -1});
            });
        }
        if (!scene.view.marks.blockingLinks.empty()) {
            addLine("what is in the way", {theme_.danger, 2.2});
        }
    }

    void addCuts(const std::vector<Annotations::Cut>& cuts) {
        constexpr std::size_t most = 8;
        for (std::size_t index = 0; index < std::min(cuts.size(), most + 1); ++index) {
            at_ = {0, at_.x > 0 ? at_.y + lineHeight + 1 : at_.y};
            if (index == most) {
                add(fmt::format("and {} more, which the summary lists", grouped(cuts.size() - most)), -5,
                    [](Point) {});
                return;
            }
            add("", 2, [&](Point p) { drawCutNumber(*surface_, theme_, p + Point{7, 8}, index); });
            const std::string story = printable(cuts[index].story);
            for (const std::string& word : split(story.substr(0, story.find('\n')), ' ')) {
                add(word, -5, [](Point) {});
                at_.x -= 9;
            }
        }
    }

    [[nodiscard]] double height() const { return at_.x > 0 ? at_.y + lineHeight : 0; }

private:
    static constexpr double lineHeight = 17;

    void add(std::string_view name, double swatchWidth, const std::function<void(Point)>& drawSwatch) {
        const Font font{10};
        const double entryWidth = swatchWidth + 5 + textWidth(name, fontIn(theme_, font));
        if (at_.x > 0 && at_.x + entryWidth > width_) {
            at_ = {0, at_.y + lineHeight + 2};
        }
        if (surface_ != nullptr) {
            drawSwatch(corner_ + at_);
            surface_->text({std::string(name), {at_.x + swatchWidth + 5, at_.y + 11.5}, font}, corner_,
                           theme_.mutedText);
        }
        at_.x += entryWidth + 12;
    }

    void addLine(std::string_view name, const Stroke& stroke) {
        add(name, 20, [&](Point p) {
            surface_->path({{Segment::Kind::Move, {0, 8}}, {Segment::Kind::Line, {20, 8}}}, p, stroke);
        });
    }

    const Theme& theme_;
    Surface* surface_;
    Point corner_;
    double width_;
    Point at_;
};

} // namespace

double drawLegend(const Scene& scene, const Theme& theme, Surface* surface, Point corner, double width,
                  Legend detail, const Scene* beside) {
    LegendWriter legend(theme, surface, corner, width);
    legend.addColours(scene, beside);
    if (detail == Legend::Full) {
        legend.addLayerMarks(scene);
    }
    legend.addRegions(scene, beside, detail);
    if (scene.view.options.annotations) {
        legend.addCuts(scene.view.options.annotations->cuts);
    }
    return legend.height();
}

} // namespace fusescope
