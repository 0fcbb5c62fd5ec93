#include "graph/layout/drawing.h"

#include "graph/analysis/aliases.h"
#include "graph/core/node_text.h"
#include "graph/core/text.h"

#include "graph/layout/chips.h"
#include <cmath>
#include <fmt/format.h>
#include <numeric>
#include <utility>

namespace fusescope {
namespace {

bool isLight(Colour colour) {
    return (0.3 * (colour >> 16U)) + (0.59 * ((colour >> 8U) & 0xFFU)) + (0.11 * (colour & 0xFFU)) > 128;
}

constexpr double smallestFramePixels = 12;
constexpr double smallestRunPixels = 20;
constexpr double smallestWireScale = 0.03; ///< Below it, the gap between two rows is under a pixel.

Stroke restyled(const Stroke& usual, const Appearance& own) {
    return {own.line.value_or(usual.colour), own.width.value_or(usual.width), own.dash.value_or(usual.dash)};
}

std::string groupKind(const Box& box) {
    constexpr std::array names{"canvas",      "layer open", "loop",  "card open", "fusion", "layer closed",
                               "card closed", "op",         "input", "output",    "tensor", "param"};
    return names.at(static_cast<std::size_t>(box.kind));
}

Surface::Group groupOf(const View& view, BoxId id) {
    const Box& box = view[id];
    if (box.kind == BoxKind::Region) {
        const Mark& mark = view.marks.all[box.mark];
        if (isCompilers(mark.region.state)) {
            return {fmt::format("box-{}", id.index()),
                    mark.region.state == RegionState::Outside ? "eager" : "kernel", tooltipOf(view, id), id};
        }
        return {fmt::format("candidate-{}{}", mark.region.id,
                            id == mark.frames.front() ? "" : fmt::format("-{}", id.index())),
                mark.region.state == RegionState::Blocked ? "fusion blocked" : "fusion legal",
                tooltipOf(view, id), id};
    }
    const bool isNode = box.node && box.kind != BoxKind::Output && box.kind != BoxKind::Input;
    const auto& exportedIds = view.options.exportedIds;
    const NodeId node = !isNode       ? NodeId()
                        : exportedIds ? NodeId((*exportedIds)[box.node.index()])
                                      : box.node;
    return {node ? fmt::format("node-{}", node.index()) : fmt::format("box-{}", id.index()), groupKind(box),
            tooltipOf(view, id), id};
}

/// Draws on another surface, in colours near the background's.
class Faded : public Surface {
public:
    Faded(Surface& surface, Colour background) : under_(surface), background_(background) {}

    void rect(const Rect& rect, double radius, std::optional<Colour> fill,
              std::optional<Stroke> stroke) override {
        under_.rect(rect, radius, fill ? std::optional(pale(*fill)) : fill,
                    stroke ? std::optional(pale(*stroke)) : stroke);
    }
    void path(const Path& path, Point origin, const Stroke& stroke) override {
        under_.path(path, origin, pale(stroke));
    }
    void triangle(const std::array<Point, 3>& corners, Colour fill) override {
        under_.triangle(corners, pale(fill));
    }
    void text(const TextRun& run, Point origin, Colour colour) override {
        under_.text(run, origin, pale(colour));
    }

private:
    [[nodiscard]] Colour pale(Colour colour) const { return mix(background_, colour, 0.25); }
    [[nodiscard]] Stroke pale(const Stroke& stroke) const {
        return {pale(stroke.colour), stroke.width, stroke.dash};
    }

    Surface& under_;
    Colour background_;
};

class Drawer {
public:
    Drawer(const Scene& scene, const Theme& theme, Surface& surface, const Viewport& viewport,
           const Emphasis& emphasis)
        : scene_(scene), theme_(theme), bright_(surface), faded_(surface, theme.background),
          surface_(&surface), viewport_(viewport), emphasis_(emphasis),
          showsText_(viewport.scale >= smallestTextScale) {}

    void run() {
        drawInside(BoxId(0), 0);
        lightUp(true);
        BoxId last;
        double indent = 0;
        for (const auto& [box, index] : scene_.view.cutsAfter) {
            drawCut(box, index, indent = std::exchange(last, box) == box ? indent + 17 : 0);
        }
    }

private:
    [[nodiscard]] bool isVisible(const Rect& rect) const { return rect.grown(12).intersects(viewport_.area); }

    /// Whether a run of 16 items or more is too small on screen for them to be told apart.
    [[nodiscard]] bool isCrowded(const Rect& run) const {
        return std::max(run.width, run.height) * viewport_.scale < smallestRunPixels;
    }

    void lightUp(bool lit) { surface_ = lit ? &bright_ : &faded_; }

    /// Across the layer's frame, in the gap after the row that the box is in.
    void drawCut(BoxId box, std::size_t index, double indent) {
        const View& view = scene_.view;
        box = view[view[box].parent].kind == BoxKind::Region ? view[box].parent : box;
        const auto turned = [&](Point point) {
            return view.options.sideways ? Point{point.y, point.x} : point;
        };
        const auto endOf = [&](BoxId id) {
            return turned({scene_.rect(id).right(), scene_.rect(id).bottom()});
        };
        double along = endOf(box).y;
        for (const BoxId sibling : view[view[box].parent].children) {
            along = turned(scene_.rect(sibling).corner()).y < endOf(box).y ? std::max(along, endOf(sibling).y)
                                                                           : along;
        }
        along += 6;
        const double start =
            turned(scene_.rect(view[box].parent).corner()).x + (view[box].parent == BoxId(0) ? 8 : 0);
        surface_->beginGroup([&] {
            return Surface::Group{"", "break", printable(view.options.annotations->cuts[index].story)};
        });
        if (indent == 0) {
            surface_->path({{Segment::Kind::Move, turned({start, along})},
                            {Segment::Kind::Line, turned({endOf(view[box].parent).x, along})}},
                           {}, cutStroke(theme_));
        }
        drawCutNumber(*surface_, theme_, turned({start + indent, along}), index);
        surface_->endGroup();
    }

    void drawInside(BoxId id, int nesting) {
        const Scene::Frame& frame = scene_.frames.at(id);
        const Point origin = scene_.rect(id).corner();
        const Rect area = viewport_.area.grown(12).moved({-origin.x, -origin.y});
        frame.layout->childTree.visit(
            area, [&](std::size_t i) { drawBox(scene_.view[id].children[i], nesting); },
            [&](const Rect& run) {
                if (isCrowded(run)) {
                    bright_.rect(run.moved(origin).grown(0.4 / viewport_.scale), 0,
                                 mix(theme_.background, theme_.frame, 0.55), std::nullopt);
                }
                return isCrowded(run);
            });
        const auto drawWire = [&](std::size_t wire) {
            if (const ScopeLayout::Route& route = frame.layout->routes[wire];
                isVisible(route.bounds.moved(origin))) {
                drawRoute(route, id, frame.links[wire]);
            }
        };
        if (!emphasis_.boxesOnly && viewport_.scale >= smallestWireScale) {
            frame.layout->routeTree.visit(area, drawWire);
        }
    }

    void drawBox(BoxId id, int nesting) {
        if (!isVisible(scene_.rect(id))) {
            return;
        }
        const Box& box = scene_.view[id];
        bright_.beginGroup([&] { return groupOf(scene_.view, id); });
        lightUp(emphasis_.spotlight == nullptr || emphasis_.spotlight->boxes[id.index()]);
        if (box.kind == BoxKind::Region) {
            drawRegion(id, nesting);
        } else if (box.isFrame()) {
            drawFrame(id, nesting);
        } else {
            drawLeaf(id);
        }
        if (emphasis_.openers && showsText_ && box.opens()) {
            drawOpener(*surface_, theme_, openerOf(scene_.rect(id)), box.isFrame());
        }
        bright_.endGroup();
    }

    void drawRoute(const ScopeLayout::Route& route, BoxId frame, std::size_t linkIndex) {
        const Link& link = scene_.view.links[linkIndex];
        lightUp(emphasis_.spotlight == nullptr || emphasis_.spotlight->links[linkIndex]);
        const Point origin = scene_.rect(frame).corner();
        const Appearance own = appearanceOf(scene_.view, link);
        Stroke stroke = strokeOf(scene_, theme_, linkIndex);
        if (const auto stressed = emphasis_.links.find(linkIndex); stressed != emphasis_.links.end()) {
            stroke = {stressed->second, std::max(2.4, 1.3 / viewport_.scale), stroke.dash};
        }
        surface_->beginGroup([&] {
            return Surface::Group{"", fmt::format("edge {}", kindName(link.kind)),
                                  tooltipOf(scene_.view, link)};
        });
        surface_->path(route.path, origin, stroke);
        if (own.label && showsText_ &&
            scene_.view[link.from].parent == frame) { // Once, where it leaves its box.
            const Point beside = scene_.view.options.sideways ? Point{3, -3} : Point{5, 10.5};
            std::string line = printable(*own.label); // There is room for one.
            std::ranges::replace(line, '\n', ' ');
            surface_->text({line, route.path.front().to + beside, fontIn(theme_, {9})}, origin,
                           own.text.value_or(theme_.mutedText));
        }
        if (const auto tag = scene_.tags.find(linkIndex);
            showsText_ && tag != scene_.tags.end() && tag->second.frame == frame) {
            surface_->text(tag->second.run, {}, theme_.mutedText);
        }
        const Point back = scene_.view.options.sideways ? Point{-6.5, 0} : Point{0, -6.5};
        const Point side = scene_.view.options.sideways ? Point{0, 3.2} : Point{3.2, 0};
        for (const Point arrow : showsText_ ? route.arrows : std::vector<Point>()) {
            const Point tip = arrow + origin;
            surface_->triangle({tip, tip + back + side, tip + back + Point{-side.x, -side.y}}, stroke.colour);
        }
        surface_->endGroup();
    }

    /// A box that stands for several has the edges of others showing behind it.
    void drawBody(BoxId id, double radius, Colour fill, Stroke stroke) {
        const Box& box = scene_.view[id];
        const Appearance own = appearanceOf(scene_.view, id);
        fill = own.fill.value_or(fill);
        stroke = restyled(stroke, own);
        if (own.shape) { // A pill's ends stay clear of the text in a tall box.
            radius = std::array{0.0, 6.0, std::min(scene_.rect(id).height / 2, 16.0)}.at(
                static_cast<std::size_t>(*own.shape));
        }
        if (box.failed) {
            stroke = {theme_.danger, 2};
        }
        for (const double offset : {6.0, 3.0}) {
            if (box.copies > 1) {
                surface_->rect(scene_.rect(id).moved({offset, offset}), radius, fill,
                               Stroke{mix(fill, stroke.colour, 0.7)});
            }
        }
        surface_->rect(scene_.rect(id), radius, fill, stroke);
    }

    [[nodiscard]] Colour frameFill(int nesting) const {
        return nesting < 0 ? theme_.background
                           : mix(theme_.background, theme_.frame, nesting % 2 == 0 ? 0.045 : 0.09);
    }

    void drawRegion(BoxId id, int nesting) {
        const Region& region = scene_.view.marks.all[scene_.view[id].mark].region;
        drawTint(*surface_, theme_, region, scene_.rect(id), frameFill(nesting - 1));
        if (showsText_) {
            drawChip(*surface_, theme_, region, layOutTitle(labelOf(scene_.view, id), false),
                     scene_.titleOf(id).corner());
        }
        drawInside(id, nesting);
    }

    void drawFrame(BoxId id, int nesting) {
        const Rect& rect = scene_.rect(id);
        const Colour fill = frameFill(nesting);
        const Dash dash = scene_.view[id].kind == BoxKind::OpenLayer ? Dash::Solid : Dash::Dashed;
        drawBody(id, 9, fill, {mix(theme_.background, theme_.frame, 0.4), 1, dash});
        if (std::max(rect.width, rect.height) * viewport_.scale < smallestFramePixels) {
            return;
        }
        const ScopeLayout& layout = *scene_.frames.at(id).layout;
        if (showsText_) {
            drawText(id, layOutTitle(labelOf(scene_.view, id), layout.titleStacked),
                     rect.corner() + layout.title.corner());
        }
        drawInside(id, nesting + 1);
    }

    void drawLeaf(BoxId id) {
        const Box& box = scene_.view[id];
        const Rect& rect = scene_.rect(id);
        const Graph& graph = *scene_.view.graph;
        Colour line = mix(theme_.background, theme_.frame, 0.85);
        if (const std::vector<Colouring::Tone>& tones = scene_.view.colouring.tones; !tones.empty()) {
            const bool isCard = box.kind == BoxKind::Op || box.contents;
            const Colouring::Tone tone = tones[id.index()];
            line = mix(mix(theme_.background, theme_.frame, 0.7), theme_.fillOf({tone.hue, 1}), tone.share);
            drawBody(id, isCard ? 6 : std::min(rect.height / 2, 14.0), theme_.fillOf(tone), {line});
        } else if (box.kind == BoxKind::Op && isView(graph, box.node)) {
            line = mix(theme_.background, theme_.colourOf(Category::Reshaping), 0.6);
            drawBody(id, 4, theme_.background, {line});
        } else if (box.kind == BoxKind::Op) {
            line = theme_.colourOf(graph.meaning(box.node).category);
            drawBody(id, 5, theme_.fillOf(graph.meaning(box.node).category),
                     {line, graph.op(box.node).fusion ? 2.2 : 1.0});
        } else if (box.card && box.card->kind == Card::Kind::Unused) {
            drawBody(id, 4, theme_.background, {line, 1, Dash::Dashed});
        } else if (box.contents) {
            drawBody(id, 8, theme_.background, box.card ? Stroke{line, 1, Dash::Dashed} : Stroke{line, 1.3});
            drawMixture(*box.contents, {rect.x + 10, rect.bottom() - 9, rect.width - 20, 3.5});
        } else if (box.kind == BoxKind::Param) {
            drawBody(id, 0, mix(theme_.background, theme_.frame, 0.18), {line});
        } else {
            const bool isTerminal = box.kind != BoxKind::Tensor;
            drawBody(id, std::min(rect.height / 2, 14.0), theme_.background,
                     {isTerminal ? theme_.text : line, isTerminal ? 1.3 : 1.0});
        }
        if (showsText_) {
            const TextLayout text = layOutLabel(labelOf(scene_.view, id));
            if (text.ruleY) {
                const Path rule{{Segment::Kind::Move, {0, *text.ruleY}},
                                {Segment::Kind::Line, {rect.width, *text.ruleY}}};
                surface_->path(rule, rect.corner(), {mix(theme_.background, line, 0.45), 0.7});
            }
            drawText(id, text, rect.corner());
        }
    }

    /// A bar of the categories of the ops inside.
    void drawMixture(const Contents& contents, Rect bar) {
        const double total =
            std::accumulate(contents.opsByCategory.begin(), contents.opsByCategory.end(), 0.0);
        const double whole = bar.width;
        for (std::size_t i = 0; i < categoryCount && showsText_; ++i) {
            if (contents.opsByCategory[i] > 0) {
                bar.width = whole * contents.opsByCategory[i] / total;
                surface_->rect({bar.x, bar.y, std::max(bar.width - 1, 0.5), bar.height}, 1,
                               theme_.categories[i], std::nullopt);
                bar.x += bar.width;
            }
        }
    }

    void drawText(BoxId id, const TextLayout& text, Point origin) {
        if (text.badge) {
            surface_->rect(text.badge->moved(origin), text.badge->height / 2, theme_.text, std::nullopt);
        }
        if (text.note && emphasis_.openers) { // So that it looks like the button that it is.
            surface_->rect(text.note->moved(origin), 4, mix(theme_.background, theme_.frame, 0.13),
                           std::nullopt);
        }
        const Appearance look = appearanceOf(scene_.view, id);
        const bool isLost = !look.text && look.fill && isLight(*look.fill) == isLight(theme_.text);
        const std::optional<Colour> own = isLost ? theme_.background : look.text;
        const std::vector<Colouring::Tone>& tones = scene_.view.colouring.tones;
        const bool isHot = !tones.empty() && tones[id.index()].share > 0.2F;
        const Colour warning = isHot ? theme_.text : scene_.view[id].failed ? theme_.danger : theme_.caution;
        const Colour muted = isHot ? theme_.text : theme_.mutedText;
        const std::array inks{own.value_or(theme_.text), own.value_or(muted), warning,
                              theme_.background,         theme_.region,       theme_.danger};
        for (const TextRun& run : text.runs) {
            surface_->text(run, origin, inks.at(static_cast<std::size_t>(run.ink)));
        }
    }

    const Scene& scene_;
    const Theme& theme_;
    Surface& bright_;
    Faded faded_;
    Surface* surface_; ///< One of those two.
    Viewport viewport_;
    const Emphasis& emphasis_;
    bool showsText_;
};

} // namespace

std::array<double, 2> dashPattern(Dash dash) {
    return dash == Dash::Dotted ? std::array{1.2, 2.2} : std::array{4.0, 2.5};
}

Font fontIn(const Theme& theme, Font font) {
    return {font.size, font.bold, !theme.font.empty()};
}

void drawScene(const Scene& scene, const Theme& theme, Surface& surface, const Viewport& viewport,
               const Emphasis& emphasis) {
    Drawer(scene, theme, surface, viewport, emphasis).run();
}

Stroke strokeOf(const Scene& scene, const Theme& theme, std::size_t link) {
    const Link& own = scene.view.links[link];
    Stroke usual = strokeOf(theme, own.kind);
    usual.width = own.tensors > 1 ? 2 : usual.width;
    const Stroke stroke = restyled(usual, appearanceOf(scene.view, own));
    return scene.view.marks.blockingLinks.contains(link) ? Stroke{theme.danger, 2.2, stroke.dash} : stroke;
}

Stroke strokeOf(const Theme& theme, EdgeKind kind) {
    const Dash indirect = kind == EdgeKind::Order ? Dash::Dotted : Dash::Dashed;
    return {theme.colourOf(kind), 1.2, kind == EdgeKind::Data ? Dash::Solid : indirect};
}

} // namespace fusescope
