// Explanations in one form for the terminal, the window and the web page: sections of notes, which may link
// to ops.
#pragma once

#include "graph/core/ids.h"

#include <optional>
#include <string>
#include <vector>

namespace fusescope {

struct Note {
    std::string name; ///< It may be empty.
    std::string text;
    NodeId node;                       ///< Of the recording, for the text to lead to.
    std::optional<std::size_t> launch; ///< Or a kernel's.
    bool isCode = false;
};

struct Section {
    std::string title;
    std::vector<Note> notes;
};

using Sections = std::vector<Section>;

/// It leaves out those that have no notes.
void append(Sections& sections, Sections more);

std::string sectionsText(const Sections& sections);

} // namespace fusescope
