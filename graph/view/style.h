// A user's rules for how boxes and wires look. docs/diagrams.md describes the file.
#pragma once

#include "graph/core/renumbering.h"
#include "graph/view/theme.h"

#include <unordered_map>

namespace fusescope {

enum class Dash : std::uint8_t { Solid, Dashed, Dotted };
enum class BoxShape : std::uint8_t { Box, Rounded, Pill };

/// What rules set. Anything unset stays as the theme draws it.
struct Appearance {
    std::optional<Colour> fill;
    std::optional<Colour> line;
    std::optional<Colour> text;
    std::optional<double> width;
    std::optional<Dash> dash;
    std::optional<BoxShape> shape;
    std::optional<std::string> label; ///< A template in a rule; filled in by appearanceOf.
    std::map<std::string, std::string> graphviz;
};

/// What a rule can match, and a label template can show, by name.
using Traits = std::map<std::string, std::string, std::less<>>;
constexpr auto traitNames = std::to_array<std::string_view>(
    {"kind", "name", "op", "category", "class", "path", "settings", "shape", "dtype", "source"});

struct StyleRule {
    Traits patterns; ///< Shell patterns, all of which must match.
    Appearance appearance;
};

/// Later rules win, and those for one node come last.
struct StyleRules {
    std::vector<StyleRule> general;
    std::unordered_map<NodeId, std::vector<StyleRule>> byNode;
};

struct Style {
    std::string theme;
    std::string font;
    std::string caption;
    StyleRules nodes;
    StyleRules edges;

    /// The same style for a rewritten graph. `shownAs` maps the recording's nodes to that graph's.
    [[nodiscard]] Style renumbered(const Renumbering<NodeId>& shownAs) const;
};

/// The theme that the style names, or else `usual`, with the style's font.
Theme themeFor(const Style* style, const Theme& usual);

Appearance appearanceOf(const View& view, BoxId box);
Appearance appearanceOf(const View& view, const Link& link);

/// Replaces each `{trait}`. Throws std::invalid_argument, naming it, for one that is unknown.
std::string fillTemplate(std::string_view text, const Traits& traits);

} // namespace fusescope
