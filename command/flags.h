// A command's options as a table, which getopt_long reads and the help lists.
#pragma once

#include <functional>
#include <set>
#include <span>
#include <string>
#include <vector>

namespace fusescope {

struct Flag {
    std::string name;  ///< Without its dashes.
    std::string value; ///< What the help calls it. Empty for a switch.
    std::string help;
    std::function<void(const std::string& value)> take;
    char letter = 0;
};

using Flags = std::vector<Flag>;

struct ReadFlags {
    std::set<std::string> given;
    std::vector<std::string> words; ///< Those that are no option.
};

/// With `stopsAtWord`, all from the first word on are words. Throws UsageError.
ReadFlags readFlags(const Flags& flags, std::vector<std::string> arguments, bool stopsAtWord);

std::string helpFor(const Flags& flags);

/// Throws UsageError unless `text` is a number in this range.
double numberFor(std::string_view flag, const std::string& text, double least, double most, bool isWhole);

} // namespace fusescope
