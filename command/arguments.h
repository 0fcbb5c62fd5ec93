// The command line: its subcommands and options, and the exit status.
#pragma once

#include "command/commands.h"

namespace fusescope {

/// `arguments` are without the program's name.
int runCommandLine(const std::vector<std::string>& arguments, const Desktop& desktop);

} // namespace fusescope
