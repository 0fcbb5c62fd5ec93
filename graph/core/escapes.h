// Works out where data that left torch may have come back.
#pragma once

#include "graph/core/builder.h"

namespace fusescope {

/// Adds the escape edges of a recorded pass. The recorder only marks the ops where values leave (see
/// Leak); what the program did with them is unknown, so these edges are a cautious bound.
///
/// Once a value that depends on an input has left, it may be in any later literal, any number that
/// an op is given, and any memory that was handed out. Such a node gets an edge from the latest
/// escape unless a path leads there already, and each escape has an edge from the one before, which
/// keeps the number of edges linear. A branch decides what runs next, so it has an edge to the next op
/// and a path to every later output.
void linkEscapes(GraphBuilder& builder);

} // namespace fusescope
