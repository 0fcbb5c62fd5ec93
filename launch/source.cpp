#include "launch/source.h"

#include "graph/core/error.h"
#include "graph/core/files.h"
#include "graph/core/fsr_format.h"
#include "graph/core/fsr_reader.h"
#include "graph/core/text.h"

#include <array>
#include <fmt/format.h>

namespace fusescope {
namespace {

namespace fs = std::filesystem;
using Kind = Source::Kind;

constexpr const char* whatOpens =
    "fusescope opens TorchScript, .pt2 and pickled models, Python files, and its own .fsr recordings.";

bool has(std::string_view text, std::string_view part) {
    return text.find(part) != std::string_view::npos;
}

/// The end of a zip file, which lists the names inside.
std::string zipDirectory(const std::string& path) {
    constexpr std::size_t endRecordSize = 22;
    const auto tail = [&, size = fs::file_size(path)](std::size_t count) {
        return readFile(path, count, size - std::min(size, count));
    };
    const std::string end = tail(0x10000 + endRecordSize);
    const std::size_t record = end.rfind("PK\x05\x06");
    if (record == std::string::npos || end.size() - record < endRecordSize) {
        throw Error(path + " is cut off: it starts as a zip archive, but its end is missing.",
                    "Copy, download or save the file again.");
    }
    constexpr std::size_t zip64RecordsSize = 76;
    return tail(std::min<std::size_t>(fsr::wordAt(end, record + 12), 1U << 26U) + (end.size() - record) +
                zip64RecordsSize);
}

Kind kindOfArchive(const std::string& path) {
    const std::string names = zipDirectory(path);
    if (has(names, "/.data/extern_modules")) {
        throw Error(path + " is a torch.package archive, which holds pickled objects with their code.",
                    "Write a net.py with a function that returns "
                    "torch.package.PackageImporter(FILE).load_pickle(PACKAGE, RESOURCE), and open that.");
    }
    if (has(names, "/constants.pkl")) {
        return Kind::TorchScript;
    }
    if (has(names, "archive_format") || has(names, "serialized_exported_program.json")) {
        return Kind::Export;
    }
    if (has(names, "/data.pkl")) {
        return Kind::Pickle;
    }
    throw Error(path + " is a zip archive, but not one that PyTorch wrote.",
                "Unpack it, and open the model inside.");
}

Kind kindOfFile(const std::string& path) {
    const std::string start = readFile(path, 1U << 16U);
    const auto refuse = [&](std::string_view what, const std::string& next) {
        return Error(fmt::format("{} {}.", path, what), next);
    };
    if (start.empty()) {
        throw refuse("is empty", "Copy, download or save the file again.");
    }
    if (looksLikeRecording(start)) {
        return Kind::Recording;
    }
    if (start.starts_with("PK\x03\x04")) {
        return kindOfArchive(path);
    }
    if (start.starts_with("version https://git-lfs")) {
        throw refuse("is a Git LFS pointer, not the file that it stands for",
                     "Fetch the file with: git lfs pull");
    }
    if (start.size() > 9 && fsr::wordAt(start, 4) == 0 && start[8] == '{') {
        throw refuse("is a safetensors file: it holds weights, but no graph",
                     "Name the model's code and load the file into it: fusescope net.py:Net --weights " +
                         path);
    }
    if (has(start, "\"weight_map\"") && trimmed(start).starts_with('{')) {
        throw refuse("is the index of a sharded checkpoint: it names weights, but no graph",
                     "Name the model's code and load the file into it: fusescope net.py:Net --weights " +
                         path);
    }
    if (start.size() > 1 && start[0] == '\x80' && start[1] >= 2 && start[1] <= 5) {
        return Kind::Pickle;
    }
    if (start.size() > 2 && start[0] == '\x08' && start[1] > 0 &&
        start[1] < 0x20) { // Protobuf field 1: the IR version.
        throw refuse("is an ONNX model, and fusescope records PyTorch models",
                     "Open the PyTorch model that it was exported from, or view this file in Netron.");
    }
    const bool readsAsPython = has(start, "import torch") || has(start, "from torch");
    if (!has(start, std::string_view("\0", 1)) && !start.starts_with('{') &&
        (readsAsPython || path.ends_with(".py"))) {
        return Kind::Script;
    }
    throw refuse("is not a model or a recording", whatOpens);
}

Source fromPath(const std::string& path, const std::string& name) {
    std::error_code ignored;
    if (fs::exists(fs::path(path) / "config.json", ignored)) {
        throw Error(path + " is a folder.", "For a Hugging Face model, open hf:" + path);
    }
    if (fs::is_other(path, ignored)) {
        throw Error(path + " is a pipe or a device.", "Save it to a file, and open that.");
    }
    Source source{kindOfFile(path), path, name, fs::path(path).filename().string()};
    if (!name.empty()) {
        if (source.kind != Kind::Script) {
            throw UsageError(fmt::format("{} is not a Python file, so it has no '{}' to name.", path, name),
                             "Leave out :" + name);
        }
        source.title += ":" + name;
    }
    return source;
}

std::optional<Source> byPrefix(const std::string& source) {
    for (const Kind kind : {Kind::Example, Kind::Torchvision, Kind::Timm, Kind::HuggingFace}) {
        if (const std::string prefix =
                std::string(Source::kindNames.at(static_cast<std::size_t>(kind))) + ":";
            source.starts_with(prefix)) {
            return Source{kind, source.substr(prefix.size()), "", source};
        }
    }
    return std::nullopt;
}

} // namespace

bool isDottedName(std::string_view text) {
    const auto isDigit = [](char c) { return c >= '0' && c <= '9'; };
    const auto isLetter = [](unsigned char c) {
        return c == '_' || c >= 0x80 || ((c | 0x20U) >= 'a' && (c | 0x20U) <= 'z');
    };
    return !text.empty() && isLetter(text.front()) &&
           std::ranges::all_of(text, [&](char c) { return isLetter(c) || isDigit(c) || c == '.'; });
}

bool isOnDisk(const Source& source) {
    std::error_code ignored;
    return source.kind <= Kind::Script ||
           (source.kind == Kind::HuggingFace && fs::is_directory(source.location, ignored));
}

bool mayBePretrained(const std::string& source) {
    const std::optional<Source> named = byPrefix(source);
    return named && named->kind != Kind::Example;
}

Source identify(const std::string& source) {
    std::error_code ignored;
    if (fs::exists(source, ignored)) {
        return fromPath(source, "");
    }
    if (std::optional<Source> named = byPrefix(source)) {
        return *std::move(named);
    }
    const std::size_t last = source.rfind(':');
    const std::string name = last == std::string::npos || last == 0 ? "" : source.substr(last + 1);
    if (const std::size_t colon = source.find(".py:"); !isDottedName(name) && colon != std::string::npos) {
        throw UsageError(fmt::format("'{}' is not a name.", source.substr(colon + 4)),
                         "Name a module, a class or a function. Give its arguments with --init NAME=VALUE.");
    }
    if (!isDottedName(name)) {
        return fromPath(source, "");
    }
    const std::string location = source.substr(0, last);
    const bool isLikeFile =
        std::ranges::any_of(std::array{".py", ".pt", ".pt2", ".pth", ".fsr"},
                            [&](const char* suffix) { return location.ends_with(suffix); });
    if (!fs::is_regular_file(location, ignored) && isDottedName(location) && !isLikeFile) {
        return {Kind::Import, location, name, source};
    }
    return fromPath(location, name);
}

} // namespace fusescope
