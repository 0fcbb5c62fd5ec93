// A scope as rows of cells: the form that the steps of layOutScope pass to each other. The flow runs
// down; a sideways scope is turned at the end.
#pragma once

#include "graph/core/buckets.h"
#include "graph/layout/scope.h"

namespace fusescope {

struct Grid {
    /// A child, a port of the frame, or a wire passing through a row.
    struct Cell {
        enum class Kind : std::uint8_t { Box, Frame, Port, Passage };
        Kind kind = Kind::Passage;
        std::uint32_t rank = 0;
        Size size;
        double x = 0; ///< Of its centre.

        [[nodiscard]] bool isThin() const { return kind == Kind::Port || kind == Kind::Passage; }
    };
    /// Where a wire meets a cell, relative to the cell's centre.
    struct Pin {
        std::size_t cell = 0;
        double offset = 0;
    };
    /// One step of a wire, from a row to the next.
    struct Hop {
        Pin from;
        Pin to;
        double shortfall =
            0; ///< How much shorter the paths through its ports are than their frames' main ones.
        double pathLength = 0; ///< How many boxes are on the longest path through it.
        std::uint32_t wire = 0;
        bool straight = false;
    };
    /// A connection that leaves the rows, runs in a lane beside them, and comes back.
    struct Detour {
        std::size_t wire = 0;
        Pin from;
        Pin to;
        std::size_t bundle = 0; ///< Those of one bundle share a lane.
    };

    std::vector<Cell> cells; ///< Children, then in-ports, then out-ports, then passages.
    Buckets<Hop> hops;       ///< By the rank that they start from.
    std::vector<Detour> detours;
    std::size_t bundleCount = 0;
    std::size_t rankCount = 0; ///< The first and the last are the ports'.
    Buckets<std::size_t> rows; ///< By rank, its cells from left to right.
    double longestPath = 0;
    double margin = 0; ///< Kept clear on each side of a child.

    [[nodiscard]] double halfWidth(std::size_t cell) const {
        return cells[cell].isThin() ? 6 : (cells[cell].size.width / 2) + margin;
    }
    /// How much it matters that a hop is straight: most on the main path, then along a long wire.
    [[nodiscard]] int weightOf(const Hop& hop) const {
        if (hop.pathLength >= longestPath) {
            return 16;
        }
        return cells[hop.from.cell].isThin() && cells[hop.to.cell].isThin() ? 4 : 1;
    }
    [[nodiscard]] double xOf(const Pin& pin) const { return cells[pin.cell].x + pin.offset; }
    [[nodiscard]] std::size_t rankOf(const Pin& pin) const { return cells[pin.cell].rank; }
};

} // namespace fusescope
