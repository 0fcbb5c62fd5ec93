// What torch.compile did, in words.
#pragma once

#include "graph/analysis/compiled.h"
#include "graph/export/notes.h"

namespace fusescope {

/// The counts, errors, graph breaks and recompiles.
Sections compileOverview(const Compiled& compiled);
/// The slowest functions, each beside its eager ops.
Section kernelTimes(const Compiled& compiled);
/// Each of the commonest reasons once.
Section reasonsForNotFusing(const Compiled& compiled);

/// For an op or a layer.
Sections compileNotesOn(const Compiled& compiled, NodeId node);
Sections kernelSections(const Compiled& compiled, std::size_t launch);

/// "net.py:12: Data-dependent branching", and then the reason and the hints on lines of their own.
std::string breakText(const GraphBreak& broken);
/// Why two kernels are not one, naming both by their ops.
std::string pairText(const Compiled& compiled, const KernelPair& pair);
/// What the ops of these kernels took eagerly, each counted once, for one call. In nanoseconds.
double eagerTimeOf(const Compiled& compiled, const std::vector<std::size_t>& kernels);

/// The breaks that only one of two recordings has. Lines move as a file is edited, so they go by kind and
/// layer.
struct BreakChanges {
    BreakChanges(const Graph& before, const Graph& after);

    std::vector<const GraphBreak*> removed;
    std::vector<const GraphBreak*> added;
};

/// Empty unless both were compiled.
Sections compileChanges(const Graph& before, const Graph& after);

} // namespace fusescope
