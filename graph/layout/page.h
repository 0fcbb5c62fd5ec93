// A scene as it is exported: on a background, with its legend and a caption.
#pragma once
#include "graph/layout/columns.h"
#include "graph/layout/tags.h"

namespace fusescope {

/// What a first picture fits, if no paper is given.
constexpr Size usualRoom{1400, 1600};
/// The smallest text of a picture is then 6 points high.
constexpr double smallestPaperScale = 6 / tagFont.size;

struct Page {
    const Scene& scene;
    Theme theme;
    std::string caption;
    /// The other side of a diff, drawn to the right. Both then have their model's name above them.
    const Scene* beside = nullptr;
    Columns columns{scene};
    std::optional<Size> paper; ///< In points, the way up that it is used.

    /// Chooses the columns, for a sheet of paper or, without one, for a first picture.
    [[nodiscard]] Page arranged(const std::optional<Paper>& sheet) const;
    /// Points of paper for each unit of size().
    [[nodiscard]] double paperScale() const;
    /// Whether it can be read on its paper or, without one, has the usual room.
    [[nodiscard]] bool fits() const;
    /// What to say if it cannot be read on its paper, or an empty string.
    [[nodiscard]] std::string warning() const;

    [[nodiscard]] Size size() const;
    void draw(Surface& sheet, double scale = 1) const;
};

} // namespace fusescope
