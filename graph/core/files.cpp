#include "graph/core/files.h"

#include "graph/core/error.h"

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <fmt/format.h>
#include <random>
#include <unistd.h>

namespace fusescope {
namespace {

namespace fs = std::filesystem;
using File = std::unique_ptr<std::FILE, FileCloser>;

[[noreturn]] void failToRead(const fs::path& path, int code) {
    const char* next = "Check the path.";
    if (code == EACCES) {
        next = "Check the file's permissions.";
    } else if (code == EISDIR) {
        next = "Name a file inside it.";
    }
    throw Error(fmt::format("Cannot read {}: {}.", path.string(), std::generic_category().message(code)),
                next);
}

[[noreturn]] void failToWrite(const fs::path& path, int code) {
    const char* next = "Choose another place, or change the permissions.";
    if (code == ENOENT) {
        next = "Create the folder first, or choose another.";
    } else if (code == ENOSPC || code == EDQUOT || code == EFBIG) {
        next = "Free some space, or choose another disk.";
    } else if (code == EISDIR) {
        next = "Name a file, not a folder.";
    }
    throw Error(fmt::format("Cannot write {}: {}.", path.string(), std::generic_category().message(code)),
                next);
}

bool put(std::FILE* file, std::string_view bytes) {
    return std::fwrite(bytes.data(), 1, bytes.size(), file) == bytes.size() && std::fflush(file) == 0;
}

void drain(const Writer& write, std::function<void(std::string_view)> sink) {
    Output out(std::move(sink));
    write(out);
    out.flush();
}

/// The name of a file that is being written. Of several at once, it is the first.
std::atomic<const char*>& unfinishedFile() {
    static std::atomic<const char*> name;
    return name;
}

/// Removes a file that has not been renamed by the time that this ends.
class Unfinished {
public:
    explicit Unfinished(const fs::path& path) : name_(path.c_str()) {
        const char* none = nullptr;
        unfinishedFile().compare_exchange_strong(none, name_);
    }
    Unfinished(const Unfinished&) = delete;
    Unfinished& operator=(const Unfinished&) = delete;
    ~Unfinished() {
        unlink(name_);
        unfinishedFile().compare_exchange_strong(name_, nullptr);
    }

private:
    const char* name_;
};

} // namespace

void discardUnfinishedFile() {
    if (const char* name = unfinishedFile()) {
        unlink(name);
    }
}

void FileCloser::operator()(std::FILE* file) const {
    static_cast<void>(std::fclose(file)); // Writers have flushed, and checked that.
}

std::string readFile(const fs::path& path, std::size_t limit, std::size_t offset) {
    const File file(std::fopen(path.c_str(), "rbe"));
    if (!file || (offset > 0 && std::fseek(file.get(), static_cast<long>(offset), SEEK_SET) != 0)) {
        failToRead(path, errno);
    }
    std::string bytes;
    std::error_code problem;
    const std::uintmax_t size = fs::file_size(path, problem);
    const std::size_t expected =
        problem || size < offset ? 0 : size - offset + 1; // One more, to meet the end.
    while (bytes.size() < limit && std::feof(file.get()) == 0) {
        const std::size_t have = bytes.size();
        bytes.resize(have + std::min(limit - have, std::max<std::size_t>({have, expected, 1U << 16U})));
        bytes.resize(have + std::fread(&bytes[have], 1, bytes.size() - have, file.get()));
        if (std::ferror(file.get()) != 0) {
            failToRead(path, errno);
        }
    }
    return bytes;
}

fs::path destinationOf(const fs::path& path) {
    constexpr int mostLinks = 40;
    std::error_code ignored;
    fs::path target = fs::absolute(path, ignored);
    for (int links = 0; fs::is_symlink(target, ignored) && !fs::exists(target, ignored); ++links) {
        if (links == mostLinks) {
            failToWrite(path, ELOOP);
        }
        target = target.parent_path() / fs::read_symlink(target, ignored);
    }
    const fs::path resolved = fs::weakly_canonical(target, ignored);
    return resolved.empty() ? path : resolved;
}

void requireWritable(const fs::path& path) {
    const fs::path target = destinationOf(path);
    std::error_code ignored;
    if (fs::is_directory(target, ignored)) {
        failToWrite(path, EISDIR);
    }
    const bool exists = fs::exists(target, ignored);
    const bool special = exists && !fs::is_regular_file(target, ignored);
    if ((exists && access(target.c_str(), W_OK) != 0) ||
        (!special && access(target.parent_path().c_str(), W_OK) != 0)) {
        failToWrite(path, errno);
    }
}

void requireApart(const std::vector<std::string>& outputs, const FileSet& inputs) {
    std::error_code ignored;
    for (const std::string& output : outputs) {
        const fs::path target = destinationOf(output);
        for (const fs::path& input : fs::is_regular_file(target, ignored) ? inputs : FileSet()) {
            if (fs::equivalent(input, target, ignored)) {
                throw UsageError("The output would overwrite " + input.string() + ", which is an input.",
                                 "Give it another name.");
            }
        }
    }
}

Output& Output::operator+=(std::string_view text) {
    waiting_ += text;
    if (waiting_.size() >= 1U << 20U) {
        flush();
    }
    return *this;
}

void Output::flush() {
    sink_(waiting_);
    waiting_.clear();
}

std::string writeToString(const Writer& write) {
    std::string text;
    drain(write, [&](std::string_view more) { text += more; });
    return text;
}

void writeFile(const fs::path& path, std::string_view bytes) {
    writeFileWith(path, [&](Output& out) { out += bytes; });
}

void writeFileWith(const fs::path& path, const Writer& write) {
    requireWritable(path);
    const fs::path target = destinationOf(path);
    std::error_code problem;
    const fs::file_status old = fs::status(target, problem);
    if (fs::exists(old) && !fs::is_regular_file(old)) { // A pipe or a device must not be replaced.
        GrowingFile file(path);
        drain(write, [&](std::string_view more) { file.append(more); });
        return;
    }

    const fs::path draft =
        target.parent_path() / fmt::format(".fusescope-{:08x}.part", std::random_device()());
    const Unfinished unfinished(draft);
    const File file(std::fopen(draft.c_str(), "wbxe"));
    if (!file) {
        failToWrite(path, errno);
    }
    if (fs::exists(old)) {
        fs::permissions(draft, old.permissions(), problem);
    }
    drain(write, [&](std::string_view more) {
        if (!put(file.get(), more)) {
            failToWrite(path, errno);
        }
    });
    if (fsync(fileno(file.get())) != 0 || std::rename(draft.c_str(), target.c_str()) != 0) {
        failToWrite(path, errno);
    }
}

GrowingFile::GrowingFile(const fs::path& path) : path_(path), file_(std::fopen(path.c_str(), "wbe")) {
    if (!file_) {
        failToWrite(path_, errno);
    }
}

void GrowingFile::append(std::string_view bytes) {
    if (!put(file_.get(), bytes)) {
        failToWrite(path_, errno);
    }
}

} // namespace fusescope
