#include "graph/api/layout_helper.h"

#include "graph/core/error.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <utility>

namespace fusescope {

LayoutHelper::LayoutHelper(CommandLine program, std::stop_token stop, std::chrono::milliseconds patience)
    : program_(std::move(program)), stop_(std::move(stop)), patience_(patience) {}

LayoutHelper::~LayoutHelper() {
    end();
}

std::optional<std::vector<double>> LayoutHelper::place(const LayeredGraph& graph) {
    constexpr int mostFailures = 3; // After that, waiting for each further frame is not worth it.
    if (failures_ >= mostFailures) {
        return std::nullopt;
    }
    const auto answer = process_ != 0 || start() ? ask(encodeGraph(graph)) : std::nullopt;
    auto places = answer ? decodePlaces(*answer, graph.vertices.size()) : std::nullopt;
    if (!places) {
        ++failures_;
        end();
    }
    return places;
}

bool LayoutHelper::start() {
    std::array<int, 2> ends{}; // Unlike a pipe, a socket can be written to without the risk of SIGPIPE.
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
        return false;
    }
    socket_ = ends[0];
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, ends[1], STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&files, ends[1], STDOUT_FILENO);
    posix_spawn_file_actions_addopen(&files, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    std::vector<char*> arguments;
    std::ranges::transform(program_, std::back_inserter(arguments),
                           [](std::string& word) { return word.data(); });
    arguments.push_back(nullptr);
    const bool started = !program_.empty() && posix_spawn(&process_, arguments.front(), &files, nullptr,
                                                          arguments.data(), environ) == 0;
    posix_spawn_file_actions_destroy(&files);
    close(ends[1]);
    process_ = started ? process_ : 0;
    return started;
}

std::optional<std::string> LayoutHelper::ask(std::string_view line) {
    const auto deadline = std::chrono::steady_clock::now() + patience_;
    std::string answer;
    std::array<char, 4096> piece{};
    while (!answer.ends_with('\n')) {
        if (stop_.stop_requested()) {
            throw Stopped();
        }
        if (std::chrono::steady_clock::now() > deadline) {
            return std::nullopt;
        }
        const bool sends = !line.empty();
        if (pollfd waited{socket_, static_cast<short>(sends ? POLLOUT : POLLIN), 0};
            poll(&waited, 1, 25) <= 0) {
            continue;
        }
        const ssize_t count = sends ? send(socket_, line.data(), line.size(), MSG_DONTWAIT | MSG_NOSIGNAL)
                                    : recv(socket_, piece.data(), piece.size(), 0);
        if (count <= 0) {
            return std::nullopt;
        }
        if (sends) {
            line.remove_prefix(static_cast<std::size_t>(count));
        } else {
            answer.append(piece.data(), static_cast<std::size_t>(count));
        }
    }
    return answer;
}

void LayoutHelper::end() {
    if (socket_ >= 0) {
        close(std::exchange(socket_, -1));
    }
    if (const pid_t process = std::exchange(process_, 0); process != 0) {
        kill(process, SIGKILL);
        while (waitpid(process, nullptr, 0) < 0 && errno == EINTR) {
        }
    }
}

} // namespace fusescope
