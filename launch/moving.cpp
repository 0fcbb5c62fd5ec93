#include "launch/moving.h"

#include <ranges>

namespace fusescope {
namespace {

struct Move {
    std::string from;
    std::string to;
};

/// The longest end of `file` that is under the recording's folder or one of the two above. Above the first, a
/// bare name says too little.
std::optional<Move> moveOf(const std::filesystem::path& file, const std::filesystem::path& recording) {
    std::optional<Move> found;
    std::error_code ignored;
    std::filesystem::path end = file.filename();
    for (auto from = file.parent_path(); from.has_relative_path();
         end = from.filename() / end, from = from.parent_path()) {
        std::filesystem::path to = std::filesystem::absolute(recording).lexically_normal();
        for (int level = 0; level < (end.has_parent_path() ? 3 : 2); ++level) {
            to = to.parent_path();
            if (std::filesystem::exists(to / end, ignored)) {
                found = {from / "", to / ""};
                break;
            }
        }
    }
    return found;
}

} // namespace

Request followMove(Request stored, const std::filesystem::path& recording) {
    std::vector texts{&stored.source, &stored.weights};
    std::ranges::for_each(stored.inputs, [&](std::string& input) { texts.push_back(&input); });
    std::error_code ignored;
    for (std::string* text : texts) {
        // The path is absolute. "hf:" or "NAME=" may stand before it, and ":NAME" or ":DTYPE" after it.
        const std::size_t start = text->find('/');
        if (start == std::string::npos ||
            (start > 0 && (*text)[start - 1] != ':' && (*text)[start - 1] != '=')) {
            continue;
        }
        const std::string whole = text->substr(start);
        const std::size_t colon = whole.find(':', whole.rfind('/'));
        const std::filesystem::path file = std::filesystem::path(whole.substr(0, colon)).lexically_normal();
        if (std::filesystem::exists(file, ignored) || std::filesystem::exists(whole, ignored)) {
            continue;
        }
        if (const std::optional<Move> move =
                moveOf(file.has_filename() ? file : file.parent_path(), recording)) {
            text->replace(start, move->from.size(), move->to);
            if ((stored.folder + "/").starts_with(move->from)) {
                stored.folder.replace(0, move->from.size(), move->to);
            }
        }
    }
    return stored;
}

} // namespace fusescope
