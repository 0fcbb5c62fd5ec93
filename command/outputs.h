// Keeps a command from writing over a file that it reads.
#pragma once

#include "command/commands.h"
#include "launch/opening.h"

namespace fusescope {

std::vector<std::string> outputsIn(const Options& options);

/// Throws unless every output can be written, and is neither another output nor a file that the options name.
void checkOutputs(const Options& options);

/// Likewise for the files that a recording names: its model's, and those of its source lines.
void checkOutputs(const Options& options, const Opened& opened);

} // namespace fusescope
