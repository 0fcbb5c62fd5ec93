#include "app/terminal.h"

#include "graph/api/reports.h"
#include "graph/core/text.h"

#include <QApplication>

#include <array>
#include <clocale>
#include <csignal>
#include <iostream>
#include <langinfo.h>
#include <unistd.h>

namespace fusescope {
namespace {

std::stop_source& interruptions() {
    static std::stop_source stop;
    return stop;
}

void handle(void (*handler)(int)) {
    for (const int signal : {SIGINT, SIGTERM}) {
        static_cast<void>(std::signal(signal, handler));
    }
}

/// Each stage takes the place of the last.
void showStage(const std::string& text) {
    if (isatty(STDERR_FILENO) != 0) {
        std::cerr << "\x1b[K" << text << (text.empty() ? "" : "…") << '\r';
    }
}

} // namespace

/// Qt gets none of our arguments, so that it claims none of them.
std::shared_ptr<QCoreApplication> startQt(QtPart part) {
    static std::string name = "fusescope";
    static std::array<char*, 2> arguments{name.data(), nullptr};
    static int count = 1;
    if (std::setlocale(LC_ALL, "") == nullptr || std::string_view(nl_langinfo(CODESET)) != "UTF-8") {
        qputenv("LC_ALL", "C.UTF-8"); // Qt would switch too, with four lines of warning.
    }
    QCoreApplication::setOrganizationName("fusescope");
    if (part == QtPart::Painting) {
        qputenv("QT_QPA_PLATFORM", "offscreen");
        return std::make_shared<QGuiApplication>(count, arguments.data());
    }
    return part == QtPart::Window ? std::make_shared<QApplication>(count, arguments.data())
                                  : std::make_shared<QCoreApplication>(count, arguments.data());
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
    handle(SIG_DFL);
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

Opened openInTerminal(const Request& request) {
    Opened opened = openSource(request, Interruption().progress);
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

void checkOutput(const Request& request, const std::string& output) {
    if (output.empty()) {
        return;
    }
    std::error_code ignored;
    for (const std::string& input : {identify(request.source).location, request.weights}) {
        if (std::filesystem::equivalent(input, output, ignored)) {
            throw UsageError("The output would overwrite " + input + ".", "Give it another name.");
        }
    }
    requireWritable(output);
}

} // namespace fusescope
