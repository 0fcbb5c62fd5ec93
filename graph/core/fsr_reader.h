// Reads a .fsr recording. Reading runs no code and opens no other file.
#pragma once

#include "graph/core/graph.h"

#include <filesystem>
#include <string_view>

namespace fusescope {

/// True if `start`, the first bytes of a file, could begin a recording.
bool looksLikeRecording(std::string_view start);

/// A file that is cut or damaged opens as far as it is whole, with a failure that says so. Throws
/// Error, naming `fileName`, for another kind of file, a newer format, or content that makes no sense.
/// `facts` replace the recording's own.
Graph readRecording(std::string_view bytes, const std::string& fileName,
                    const std::map<std::string, std::string>& facts = {});

/// Its bytes. A file that is past the limit is refused before it is read.
std::string readRecordingFile(const std::filesystem::path& path);

struct RecordingExtent {
    std::size_t wholeSize = 0; ///< How many of the first bytes form the header and whole chunks.
    bool ended = false;        ///< The writer closed the file.
};

RecordingExtent measureRecording(std::string_view bytes);

} // namespace fusescope
