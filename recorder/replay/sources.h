// Where a replay's first tensors come from, and what a model that is saved needs of them.
#pragma once

#include "recorder/replay/program.h"

namespace fusescope {

/// The kept tensor for each source of a whole pass's listing.
Tensors sourcesFor(const Listing& listing, const Stage& stage, const KeptPass& kept);

/// The fused pass as nested tuples, from which the Python package builds a module. Its constants are
/// folded. `_program.py` describes the layout. Throws Error if a module could not do what the pass did.
c10::IValue describeProgram(const Stage& fused, const KeptPass& kept);

} // namespace fusescope
