// Tells what kind of thing a SOURCE names. Files are told by their content, never by their name.
#pragma once

#include "graph/protocol/messages.h"

#include <cstdint>
#include <string>
#include <string_view>

namespace fusescope {

/// "Net" or "package.module", as Python spells names. Whatever is not ASCII counts as a letter.
bool isDottedName(std::string_view text);

/// Whether its `location` is a file or a folder.
bool isOnDisk(const Source& source);

/// Whether a SOURCE names a model of a library that has trained weights. It reads no file.
bool mayBePretrained(const std::string& source);

/// Reads a little of the file and runs nothing. Throws Error, with what to do instead, for what is
/// neither a model nor a recording.
Source identify(const std::string& source);

} // namespace fusescope
