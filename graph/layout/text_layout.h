// Where a label's text goes inside its box, and so how large the box is.
#pragma once

#include "graph/layout/geometry.h"
#include "graph/view/labels.h"

namespace fusescope {

constexpr const char* diagramFont = "IBM Plex Sans";

struct Font {
    double size = 12;
    bool bold = false;
    bool other = false; ///< Not the diagram font. It is given room for wide and monospaced families.
};

/// In the diagram font, with slack for the fonts that stand in where that is missing.
double textWidth(std::string_view text, Font font);

/// Breaks it where it has a newline, and between words, or else letters, so that no line is wider.
std::vector<std::string> wrapped(std::string_view text, Font font, double width);

enum class Ink : std::uint8_t { Text, Muted, Warning, OnBadge, Region, Blocked };
enum class Align : std::uint8_t { Left, Centre, Right };

struct TextRun {
    std::string text;
    Point at; ///< On the baseline.
    Font font;
    Ink ink = Ink::Text;
    Align align = Align::Left;
    bool isTurned = false; ///< It reads downward.
};

/// In the box's own coordinates.
struct TextLayout {
    Size size;
    std::vector<TextRun> runs;
    std::optional<double> ruleY; ///< The line above the parameters.
    std::optional<Rect> badge;   ///< Behind the count of copies. For a region, its chip.
    std::optional<Rect> note;    ///< Around the count of the regions inside.
};

TextLayout layOutLabel(const Label& label);
TextLayout layOutTitle(const Label& label, bool stacked);

} // namespace fusescope
