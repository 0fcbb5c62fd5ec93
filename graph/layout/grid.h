// A scope as rows of cells: the form that the steps of layOutScope pass to each other. The flow runs
// down; a sideways scope is turned at the end.
#pragma once

#include "graph/layout/scope.h"

namespace fusescope {

struct Grid {
    /// A child, a port of the frame, or a wire passing through a row.
    struct Cell {
        enum class Kind : std::uint8_t { Box, Frame, Port, Passage };
        Kind kind = Kind::Passage;
        Size size;
        std::size_t rank = 0;
        double x = 0; ///< Of its centre.
    };
    /// Where a wire meets a cell, relative to the cell's centre.
    struct Pin {
        std::size_t cell = 0;
        double offset = 0;
    };
    /// One step of a wire, from a row to the next.
    struct Hop {
        std::size_t wire = 0;
        Pin from;
        Pin to;
        double pathLength = 0; ///< The height of the longest path through it.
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
    std::vector<Hop> hops;
    std::vector<Detour> detours;
    std::size_t bundleCount = 0;
    std::size_t rankCount = 0; ///< The first and the last are the ports'.

    [[nodiscard]] double xOf(const Pin& pin) const { return cells[pin.cell].x + pin.offset; }
    [[nodiscard]] std::size_t rankOf(const Pin& pin) const { return cells[pin.cell].rank; }
};

/// Gives each child a row, and each wire its hops and detours.
Grid makeGrid(const ScopeProblem& problem);

/// Sets each cell's x. Returns false if the engine failed and the plain one stood in.
bool placeCells(Grid& grid, Engine& engine, bool roomy);

/// Sizes the rows and the frame, and draws the wires: straight through rows, curved in the gaps.
ScopeLayout route(const ScopeProblem& problem, Grid grid);

} // namespace fusescope
