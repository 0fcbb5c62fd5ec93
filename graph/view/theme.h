// The colours of a diagram.
#pragma once

#include "graph/view/view.h"

namespace fusescope {

/// `share` of `top` over `bottom`.
Colour mix(Colour bottom, Colour top, double share);
/// "#rrggbb".
std::string hexText(Colour colour);

struct Theme {
    Colour background = 0;
    Colour text = 0;
    Colour mutedText = 0;
    Colour edge = 0;
    Colour frame = 0; ///< The hue that layers are tinted with.
    Colour danger = 0;
    Colour caution = 0;
    Colour region = 0;
    Colour selection = 0; ///< Nothing else in a picture has it.
    double tint = 0;      ///< How much of its category's colour an op is filled with.
    std::array<Colour, categoryCount> categories{};
    std::string font; ///< Empty for the diagram font.

    [[nodiscard]] Colour colourOf(Category category) const {
        return categories[static_cast<std::size_t>(category)];
    }
    [[nodiscard]] Colour fillOf(Category category) const { return mix(background, colourOf(category), tint); }
    [[nodiscard]] Colour colourOf(EdgeKind kind) const;
    /// In print, every hue is black.
    [[nodiscard]] Colour fillOf(Colouring::Tone tone) const;
    [[nodiscard]] bool isInColour() const {
        return colourOf(Category::Activation) != colourOf(Category::Pooling);
    }
    [[nodiscard]] Colour colourOf(RegionState state) const {
        return state == RegionState::Blocked   ? danger
               : state == RegionState::Outside ? caution
               : state == RegionState::Library ? edge
                                               : region;
    }

    static Theme light();
    static Theme dark();
    /// Black on white, for paper without colour.
    static Theme print();
    /// Throws UsageError for a name that is none of the above.
    static Theme named(const std::string& name);
};

} // namespace fusescope
