// What each box says.
#pragma once

#include "graph/view/view.h"

namespace fusescope {

/// How a box is drawn: its shape and its colours.
enum class Look : std::uint8_t { Frame, Region, Layer, Op, MinorOp, Terminal, Tensor, Param };

struct Line {
    std::string left;
    std::string right;
};

struct Label {
    Look look = Look::Op;
    Category category = Category::Other;
    Line title;
    Line details;           ///< Empty if the title says everything.
    std::vector<Line> rows; ///< Parameters and constants.
    std::string count;      ///< "×12", if it stands for several.
    std::string note;       ///< Of a closed layer, the regions inside. Of a region, a line under its chip.
    std::string warning;
    std::string figure;     ///< What its colour stands for, if not its category.
    bool isBlocked = false; ///< All of the regions inside are.
    bool otherFont = false; ///< A style chose a font whose widths are not known.
};

Label labelOf(const View& view, BoxId id);

/// The whole story of a box, for a tooltip: full path, class, source line.
std::string tooltipOf(const View& view, BoxId id);
std::string tooltipOf(const View& view, const Link& link);

} // namespace fusescope
