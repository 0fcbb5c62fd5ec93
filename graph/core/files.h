// Reading and writing whole files, with errors that a user can act on.
#pragma once

#include <cstdio>
#include <filesystem>
#include <functional>
#include <limits>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace fusescope {

/// Reads at most `limit` bytes, starting at `offset`.
std::string readFile(const std::filesystem::path& path,
                     std::size_t limit = std::numeric_limits<std::size_t>::max(), std::size_t offset = 0);

/// Replaces the file only once the new content is whole on disk, so a failure leaves the old one.
void writeFile(const std::filesystem::path& path, std::string_view bytes);

/// Text on its way to a file, handed on a megabyte at a time.
class Output {
public:
    explicit Output(std::function<void(std::string_view)> sink) : sink_(std::move(sink)) {}

    Output& operator+=(std::string_view text);
    Output& operator+=(char c) { return *this += std::string_view(&c, 1); }
    void flush();

private:
    std::function<void(std::string_view)> sink_;
    std::string waiting_;
};

using Writer = std::function<void(Output&)>;

/// As above, for content that need not all be in memory.
void writeFileWith(const std::filesystem::path& path, const Writer& write);
std::string writeToString(const Writer& write);
/// For a signal handler that ends the program: removes what writeFileWith has written so far.
void discardUnfinishedFile();

/// The file that a write replaces or makes: a link's target, so that the link survives.
std::filesystem::path destinationOf(const std::filesystem::path& path);

/// Throws what writeFile would for a missing or read-only folder, before any long work is done.
void requireWritable(const std::filesystem::path& path);

using FileSet = std::set<std::filesystem::path>;

/// Throws if writing one of the outputs would replace one of the inputs.
void requireApart(const std::vector<std::string>& outputs, const FileSet& inputs);

struct FileCloser {
    void operator()(std::FILE* file) const;
};

/// A new file whose bytes reach the operating system as they are appended, and so survive a crash.
class GrowingFile {
public:
    explicit GrowingFile(const std::filesystem::path& path);
    void append(std::string_view bytes);

private:
    std::filesystem::path path_;
    std::unique_ptr<std::FILE, FileCloser> file_;
};

} // namespace fusescope
