#include "graph/export/notes.h"

#include "graph/core/text.h"

#include <fmt/format.h>

#include <algorithm>

namespace fusescope {

void append(Sections& sections, Sections more) {
    std::erase_if(more, [](const Section& section) { return section.notes.empty(); });
    std::ranges::move(more, std::back_inserter(sections));
}

std::string sectionsText(const Sections& sections) {
    constexpr std::size_t widestName = 28;
    std::string text;
    for (const Section& section : sections) {
        std::size_t width = 0;
        for (const Note& note : section.notes) {
            width = std::max(width, note.name.empty() ? 0 : std::min(note.name.size(), widestName) + 2);
        }
        text += "\n" + section.title + "\n";
        for (const Note& note : section.notes) {
            const std::string lines = join(split(note.text, '\n'), "\n" + std::string(width + 2, ' '));
            text += fmt::format("  {:<{}}{}\n", note.name.empty() ? "" : note.name + "  ", width, lines);
        }
    }
    return printable(text);
}

} // namespace fusescope
