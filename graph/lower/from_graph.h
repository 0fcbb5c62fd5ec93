// Makes a Program of a graph, or of one match in it. A composite op becomes the calls of its body.
#pragma once

#include "graph/fusion/plan/stage.h"
#include "graph/lower/program.h"

#include <unordered_map>

namespace fusescope {

/// By the recording's node, where a tensor that no op made begins in another's memory.
using AliasOffsets = std::unordered_map<NodeId, std::int64_t>;

/// The whole pass. Throws Error for one that cannot be run again.
Program programOfPass(const Stage& stage, const AliasOffsets& offsets);

/// A match's ops, and its rewrite. Both return the tensors that it replaces.
Program programOfOps(const Stage& stage, const Match& match);
Program programOfRewrite(const Stage& stage, const Match& match);

} // namespace fusescope
