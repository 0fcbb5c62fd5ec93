#include "graph/view/theme.h"

#include "graph/core/error.h"

#include <algorithm>
#include <cmath>
#include <fmt/format.h>

namespace fusescope {

Colour mix(Colour bottom, Colour top, double share) {
    Colour mixed = 0;
    for (const unsigned shift : {0U, 8U, 16U}) {
        const double channel = std::lerp((bottom >> shift) & 0xFFU, (top >> shift) & 0xFFU, share);
        mixed |= static_cast<Colour>(std::lround(channel)) << shift;
    }
    return mixed;
}

std::string hexText(Colour colour) {
    std::string text = "#"; // By hand, because a picture has several of these for each box.
    for (unsigned shift = 24; shift > 0; shift -= 4) {
        text += "0123456789abcdef"[(colour >> (shift - 4)) & 0xFU];
    }
    return text;
}

Colour Theme::colourOf(EdgeKind kind) const {
    switch (kind) {
    case EdgeKind::Escape:
        return caution;
    case EdgeKind::Order:
        return mix(background, edge, 0.6);
    default:
        return edge;
    }
}

Colour Theme::fillOf(Colouring::Tone tone) const {
    return isInColour() ? mix(background, tone.hue, tone.share) : mix(background, text, tone.share / 2);
}

Theme Theme::light() {
    // The hues of the nine main categories come from the palettes of Okabe and Ito and of Paul Tol,
    // which readers with any common colour blindness can tell apart. The rest differ in lightness too.
    return {.background = 0xFFFFFF,
            .text = 0x1B2230,
            .mutedText = 0x566072,
            .edge = 0x69748A,
            .frame = 0x5A6E96,
            .danger = 0xC62828,
            .caution = 0xB25E00,
            .region = 0x0B7A85,
            .selection = 0xE500A4,
            .tint = 0.17,
            .categories = {0x0072B2, 0x5B4BB7, 0x009E73, 0xE69F00, 0xC2569A, 0x3FB0DE, 0x9AA3B2, 0xD55E00,
                           0x882255, 0x55708F, 0x999933, 0xA0785A, 0xF08C78, 0x26262B}};
}

Theme Theme::dark() {
    Theme theme = light();
    theme.background = 0x171B22;
    theme.text = 0xE9EDF4;
    theme.mutedText = 0xAAB3C3;
    theme.edge = 0x8B96AB;
    theme.frame = 0x8FA3CC;
    theme.danger = 0xFF7B72;
    theme.caution = 0xF0A84A;
    theme.region = 0x4CC9D4;
    theme.selection = 0xFF5CD6;
    theme.tint = 0.24;
    theme.categories[static_cast<std::size_t>(Category::Other)] = 0xE4E4EA;
    for (Colour& colour : theme.categories) {
        colour = mix(colour, 0xFFFFFF, 0.18);
    }
    return theme;
}

Theme Theme::print() {
    Theme theme{.background = 0xFFFFFF, .mutedText = 0x333333, .frame = 0x555555, .tint = 0.16};
    theme.categories.fill(0xB0B0B0);
    for (const Category heavy : {Category::Convolution, Category::MatrixProduct, Category::Attention}) {
        theme.categories[static_cast<std::size_t>(heavy)] = 0;
    }
    return theme;
}

Theme Theme::named(const std::string& name) {
    for (const auto& [known, make] :
         {std::pair<std::string_view, Theme (*)()>{"light", light}, {"dark", dark}, {"print", print}}) {
        if (name == known) {
            return make();
        }
    }
    throw UsageError(fmt::format("There is no theme called '{}'.", name), "Use light, dark or print.");
}

} // namespace fusescope
