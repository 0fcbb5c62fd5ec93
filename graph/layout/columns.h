// Cuts a long scene into columns that stand side by side. If it runs left to right, they are rows.
#pragma once

#include "graph/layout/drawing.h"

namespace fusescope {

/// Its figures are those of a scene that runs downward: y is along the flow.
class Columns {
public:
    /// A line across the scene that touches no box, title or bend.
    struct Cut {
        double y = 0;
        std::vector<std::pair<double, std::size_t>> wires; ///< Their x and link, from left to right.
        std::vector<BoxId> frames;                         ///< That it goes through, outermost first.
    };

    Columns() = default;
    explicit Columns(const Scene& scene, std::vector<Cut> cuts = {});

    /// The best ways to make one column, two, and so on up to `most`, as far as the scene can be cut.
    static std::vector<Columns> waysToCut(const Scene& scene, std::size_t most);

    [[nodiscard]] std::size_t count() const { return cuts_.size() + 1; }
    [[nodiscard]] const std::vector<Cut>& cuts() const { return cuts_; }
    /// As it is drawn, whichever way the scene runs.
    [[nodiscard]] Size size() const { return size_; }
    /// Each wire that is cut runs on from the foot of its column to the head of the next.
    void draw(const Scene& scene, const Theme& theme, Surface& surface, double scale) const;

private:
    friend class ColumnSurface;

    std::vector<Cut> cuts_;
    std::vector<Point> moves_; ///< By column, from where it is in the scene to where it is drawn.
    double width_ = 0;         ///< Of the scene.
    Size size_;
};

} // namespace fusescope
