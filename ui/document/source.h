// Tells what kind of thing a SOURCE names. Files are told by their content, never by their name.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace fusescope {

struct Source {
    enum class Kind : std::uint8_t {
        Recording,
        TorchScript,
        Export,
        Pickle,
        Script,
        Import,
        Example,
        Torchvision,
        Timm,
        HuggingFace
    };

    Kind kind = Kind::Recording;
    std::string location; ///< A path, a module, or a library's name for the model.
    std::string name;     ///< What to take from a script or a module.
    std::string title;

    /// As the workers know it.
    [[nodiscard]] std::string_view kindName() const;
    /// Whether `location` is a file or a folder.
    [[nodiscard]] bool isOnDisk() const;
};

/// Reads a little of the file and runs nothing. Throws Error, with what to do instead, for what is
/// neither a model nor a recording.
Source identify(const std::string& source);

} // namespace fusescope
