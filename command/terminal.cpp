#include "command/terminal.h"

#include "graph/api/reports.h"
#include "graph/core/text.h"

#include <csignal>
#include <iostream>
#include <unistd.h>

namespace fusescope {
namespace {

std::stop_source& interruptions() {
    static std::stop_source stop;
    return stop;
}

void handle(void (*handler)(int)) {
    for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
        if (std::signal(signal, handler) == SIG_IGN && signal == SIGHUP) { // As under nohup.
            static_cast<void>(std::signal(signal, SIG_IGN));
        }
    }
}

/// Each stage takes the place of the last.
void showStage(const std::string& text) {
    if (isatty(STDERR_FILENO) != 0) {
        std::cerr << "\x1b[K" << text << (text.empty() ? "" : "…") << '\r';
    } else if (text.starts_with("Compiling")) { // It takes long enough to belong in a log.
        std::cerr << text << '\n';
    }
}

} // namespace

void endCleanlyOnSignals() {
    static_cast<void>(std::signal(SIGXFSZ, SIG_IGN)); // A write past the size limit then fails as any other.
    handle([](int signal) {
        discardUnfinishedFile();
        static_cast<void>(std::signal(signal, SIG_DFL));
        static_cast<void>(std::raise(signal));
    });
}

Interruption::Interruption()
    : progress{showStage,
               [](const std::string& text) {
                   showStage("");
                   std::cerr << text;
               },
               interruptions().get_token()} {
    handle([](int) { interruptions().request_stop(); });
}

Interruption::~Interruption() {
    endCleanlyOnSignals();
    showStage("");
}

void warn(const std::string& message) {
    if (!message.empty()) {
        std::cerr << "warning: " << printable(message) << '\n';
    }
}

void printError(const Error& error) {
    std::cerr << "error: " << printable(error.what()) << '\n';
}

void print(const Writer& write) {
    Output out([](std::string_view text) {
        if (!(std::cout << text << std::flush)) {
            throw Error("Cannot write to standard output.", "Check the disk or the pipe that it goes to.");
        }
    });
    write(out);
    out.flush();
}

std::array<Opened, 2> openWithValuesInTerminal(const std::array<Request, 2>& requests) {
    std::array<Opened, 2> both = openWithValues(requests, Interruption().progress);
    std::ranges::for_each(both, [](const Opened& opened) { warnAbout(*opened.graph, warn); });
    return both;
}

Opened openInTerminal(const Request& request, const std::function<void(std::string_view)>& rescue) {
    Opened opened = openSource(request, Interruption().progress, rescue);
    warnAbout(*opened.graph, warn);
    return opened;
}

int statusOf(const Opened& opened) {
    if (opened.failure && opened.wasRecordedNow()) {
        printError(*opened.failure);
        return 1;
    }
    warn(opened.failure ? opened.failure->what() : "");
    return 0;
}

} // namespace fusescope
