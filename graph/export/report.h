// Recordings in words, for the terminal and the window alike.
#pragma once

#include "graph/analysis/cost.h"

namespace fusescope {

/// "69 ops, 68 layer calls, 11.7M parameters".
std::string overviewText(const Graph& graph);

/// "3.6G", "3.6G + unknown", "unknown", or an empty string for none. `inFull` gives every digit.
std::string flopsText(const Cost& cost, bool inFull = false);
/// What the recording's times are: "of one cold pass", "medians of 5 warm passes".
std::string timesText(const Graph& graph);

/// Columns as wide as their cells. The first `leftColumns` are set to the left, and the rest to the right.
std::string tableText(const std::vector<std::vector<std::string>>& rows, std::size_t leftColumns);

/// Why a pass is partial: the message, and the failing op with what it was given and where it is.
/// `sourceLine` is the text of that op's line, if the caller has it.
std::string failureText(const Graph& graph, const std::string& sourceLine = {});
/// The same for a recording that was saved earlier, and is called `title`.
std::string partialText(const Graph& graph, const std::string& title);

} // namespace fusescope
