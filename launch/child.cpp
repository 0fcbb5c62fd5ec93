#include "launch/child.h"

#include "graph/core/error.h"
#include "system/linux.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdlib>
#include <fmt/format.h>
#include <utility>

namespace fusescope {
namespace {

std::vector<char*> pointersTo(std::vector<std::string>& words) {
    std::vector<char*> pointers;
    std::ranges::transform(words, std::back_inserter(pointers),
                           [](std::string& word) { return word.data(); });
    pointers.push_back(nullptr);
    return pointers;
}

std::vector<std::string> environmentWith(const std::map<std::string, std::string>& changes) {
    std::vector<std::string> entries;
    for (char** entry = environ; *entry != nullptr; ++entry) {
        if (const std::string text = *entry; !changes.contains(text.substr(0, text.find('=')))) {
            entries.push_back(text);
        }
    }
    for (const auto& [name, value] : changes) {
        entries.push_back(fmt::format("{}={}", name, value));
    }
    return entries;
}

std::array<int, 2> newPipe() {
    std::array<int, 2> ends{};
    if (pipe2(ends.data(), O_CLOEXEC) != 0) {
        throw std::system_error(errno, std::generic_category());
    }
    return ends;
}

} // namespace

std::string environmentVariable(const char* name) {
    const char* value = std::getenv(name); // NOLINT(concurrency-mt-unsafe): nothing is set once threads run.
    return value != nullptr ? value : "";
}

Child::Child(CommandLine command, const std::filesystem::path& folder,
             const std::map<std::string, std::string>& changes) {
    if (command.front().find('/') != std::string::npos) {
        command.front() = std::filesystem::absolute(command.front());
    }
    std::vector<std::string> entries = environmentWith(changes);
    const std::vector<char*> arguments = pointersTo(command);
    std::vector<char*> variables = pointersTo(entries);
    const std::array<int, 2> output = newPipe();
    const std::array<int, 2> failure = newPipe(); // A successful exec closes it.
    process_ = fork();
    int problem = errno;
    if (process_ == 0) { // Another thread may hold any lock, so nothing here allocates.
        setpgid(0, 0);
        dieWithParent();
        dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
        dup2(output[1], STDOUT_FILENO);
        dup2(output[1], STDERR_FILENO);
        environ = variables.data();
        if (folder.empty() || chdir(folder.c_str()) == 0) {
            execvp(arguments.front(), arguments.data());
        }
        problem = errno;
        _exit(static_cast<int>(write(failure[1], &problem, sizeof problem)));
    }
    close(output[1]);
    close(failure[1]);
    output_ = output[0];
    const bool failed = process_ < 0 || read(failure[0], &problem, sizeof problem) > 0;
    close(failure[0]);
    if (failed) {
        end();
        throw std::system_error(problem, std::generic_category());
    }
    guardian_.emplace(R"(kill -s KILL -- "-$1")", std::to_string(process_));
}

Child::~Child() {
    end();
}

std::string Child::poll() {
    if (int status = 0; !status_ && waitpid(process_, &status, WNOHANG) == process_) {
        status_ = status;
    }
    // One that has closed its output is about to end, and one that has ended has printed all that it will.
    const int milliseconds = status_ ? 0 : output_ < 0 ? 1 : 25;
    std::string printed;
    if (pollfd waited{output_, POLLIN, 0}; ::poll(&waited, 1, milliseconds) > 0) {
        printed.resize(1U << 20U); // As much as a pipe can hold.
        const ssize_t count = read(output_, printed.data(), printed.size());
        printed.resize(static_cast<std::size_t>(std::max<ssize_t>(count, 0)));
        if (count == 0) {
            close(std::exchange(output_, -1));
        }
    }
    return printed;
}

void Child::end() {
    if (output_ >= 0) {
        close(std::exchange(output_, -1));
    }
    if (process_ > 0) {
        kill(-process_, SIGKILL);
        while (!status_ && waitpid(process_, nullptr, 0) < 0 && errno == EINTR) {
        }
    }
}

TemporaryFolder::TemporaryFolder() {
    const std::string parent = environmentVariable("TMPDIR");
    std::string name = std::filesystem::absolute(parent.empty() ? "/tmp" : parent) / "fusescope-XXXXXX";
    if (mkdtemp(name.data()) == nullptr) {
        throw Error("Cannot make a temporary folder: " + std::generic_category().message(errno),
                    "Point TMPDIR at a folder that you can write to.");
    }
    path_ = name;
    guardian_.emplace(R"(command -p rm -rf -- "$1")", name);
}

TemporaryFolder::~TemporaryFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
}

} // namespace fusescope
