#include "graph/layout/chips.h"

namespace fusescope {
namespace {

Dash dashOf(const Region& region) {
    return region.state == RegionState::Blocked || region.state == RegionState::Outside ? Dash::Dotted
           : region.isEstimate                                                          ? Dash::Dashed
                                                                                        : Dash::Solid;
}

void drawSign(Surface& surface, RegionState state, Point chip, Colour ink, Colour paper) {
    using enum Segment::Kind;
    const Rect box = signOf(chip).grown(-4);
    if (isCompilers(state)) { // A bolt for generated code, books for a library, and steps for op by op.
        const Path bolt{{Move, {6.5, 0}}, {Line, {2, 5.6}}, {Line, {8, 4.4}}, {Line, {3.5, 10}}};
        const Path books{{Move, {1.5, 1}}, {Line, {1.5, 9}}, {Move, {4.5, 1}},
                         {Line, {4.5, 9}}, {Move, {7, 1.5}}, {Line, {9, 9}}};
        const Path steps{{Move, {0.5, 1.5}}, {Line, {3.5, 1.5}}, {Line, {3.5, 5}},
                         {Line, {6.5, 5}},   {Line, {6.5, 8.5}}, {Line, {9.5, 8.5}}};
        surface.path(state == RegionState::Generated ? bolt
                     : state == RegionState::Library ? books
                                                     : steps,
                     box.corner(), {ink, 1.3});
        return;
    }
    if (state == RegionState::Blocked) {
        surface.rect(box, box.width / 2, std::nullopt, Stroke{ink, 1.3});
        surface.path({{Move, {1.5, 8.5}}, {Line, {8.5, 1.5}}}, box.corner(), {ink, 1.3});
        return;
    }
    surface.rect(box, 2, paper, state == RegionState::Fused ? std::nullopt : std::optional(Stroke{ink, 1.1}));
    if (state == RegionState::Fused) {
        surface.path({{Move, {2, 5.2}}, {Line, {4.2, 7.5}}, {Line, {8, 2.6}}}, box.corner(), {ink, 1.7});
    }
}

} // namespace

Rect signOf(Point chip) {
    return {chip.x, chip.y, 18, 18};
}

void drawTint(Surface& surface, const Theme& theme, const Region& region, const Rect& area, Colour under) {
    const Colour colour = theme.colourOf(region.state);
    const bool isFused = region.state == RegionState::Fused;
    const double tint = isFused ? 0.2 : dashOf(region) == Dash::Solid ? 0.1 : 0.05;
    surface.rect(area, std::min(10.0, area.height / 3), mix(under, colour, tint),
                 Stroke{mix(under, colour, isFused ? 1 : 0.7), isFused ? 1.8 : 1.1, dashOf(region)});
}

void drawChip(Surface& surface, const Theme& theme, const Region& region, const TextLayout& text,
              Point corner) {
    const Colour colour = theme.colourOf(region.state);
    const bool isFused = region.state == RegionState::Fused;
    surface.rect(text.badge.value().moved(corner), 5, isFused ? colour : theme.background,
                 Stroke{colour, 1, dashOf(region)});
    drawSign(surface, region.state, corner, colour, theme.background);
    for (const TextRun& run : text.runs) {
        surface.text(run, corner, isFused && run.ink == Ink::OnBadge ? theme.background : colour);
    }
}

Stroke cutStroke(const Theme& theme) {
    return {theme.danger, 1.8, Dash::Dashed};
}

void drawCutNumber(Surface& surface, const Theme& theme, Point centre, std::size_t index) {
    const double half = index < 9 ? 7 : 10;
    surface.rect({centre.x - half, centre.y - 7, 2 * half, 14}, 7, theme.danger, std::nullopt);
    surface.text(
        {std::to_string(index + 1), centre + Point{0, 3.5}, {9.5, true}, Ink::OnBadge, Align::Centre}, {},
        theme.background);
}

Rect openerOf(const Rect& layer) {
    return {layer.right() - 9, layer.y - 5, 14, 14};
}

void drawOpener(Surface& surface, const Theme& theme, const Rect& button, bool isOpen) {
    using enum Segment::Kind;
    surface.rect(button.grown(-0.5), button.width / 2, theme.background,
                 Stroke{mix(theme.background, theme.frame, 0.85)});
    Path sign{{Move, {-3.2, 0}}, {Line, {3.2, 0}}, {Move, {0, -3.2}}, {Line, {0, 3.2}}};
    sign.resize(isOpen ? 2 : 4);
    surface.path(sign, button.centre(), {theme.text, 1.3});
}

} // namespace fusescope
