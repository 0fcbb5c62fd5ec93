#include "app/commands.h"

#include "graph/analysis/gaps.h"
#include "graph/core/files.h"
#include "graph/core/text.h"
#include "graph/export/json.h"
#include "graph/export/report.h"
#include "ui/canvas/exporting.h"
#include "ui/window/main_window.h"

#include <QApplication>
#include <QIcon>

#include <clocale>
#include <csignal>
#include <iostream>
#include <langinfo.h>
#include <malloc.h>
#include <unistd.h>

namespace fusescope {
namespace {

/// Qt gets none of our arguments, so that it claims none of them.
template <class Application>
std::unique_ptr<QCoreApplication> startQt() {
    static std::string name = "fusescope";
    static std::array<char*, 2> arguments{name.data(), nullptr};
    static int count = 1;
    if (std::setlocale(LC_ALL, "") == nullptr || std::string_view(nl_langinfo(CODESET)) != "UTF-8") {
        qputenv("LC_ALL", "C.UTF-8"); // Qt would switch too, with four lines of warning.
    }
    QCoreApplication::setOrganizationName("fusescope");
    return std::make_unique<Application>(count, arguments.data());
}

/// While it lives, Ctrl+C stops the worker and removes its files instead of killing us at once.
class Interruption {
public:
    Interruption() {
        source();
        handle([](int) { source().request_stop(); });
    }
    Interruption(const Interruption&) = delete;
    Interruption& operator=(const Interruption&) = delete;
    ~Interruption() { handle(SIG_DFL); }

    static std::stop_source& source() {
        static std::stop_source stop;
        return stop;
    }

private:
    static void handle(void (*handler)(int)) {
        for (const int signal : {SIGINT, SIGTERM}) {
            static_cast<void>(std::signal(signal, handler));
        }
    }
};

void warn(const std::string& message) {
    if (!message.empty()) {
        std::cerr << "warning: " << printable(message) << '\n';
    }
}

Opened openInTerminal(const Request& request) {
    const Interruption interruption;
    const auto stage = [](const std::string& text) {
        if (isatty(STDERR_FILENO) != 0) {
            std::cerr << text << "…\n";
        }
    };
    Opened opened = openSource(request, {stage, [](const std::string& text) { std::cerr << text; },
                                         Interruption::source().get_token()});
    std::ranges::for_each(caveatsOf(*opened.graph), warn);
    return opened;
}

/// A pass that failed just now is an error. One that failed before it was saved is a warning.
int statusOf(const Opened& opened) {
    if (opened.failure && opened.wasRecordedNow()) {
        printError(*opened.failure);
        return 1;
    }
    warn(opened.failure ? opened.failure->what() : "");
    return 0;
}

ViewOptions withStyle(const ExportOptions& options) {
    Style style = options.style.empty() ? Style() : parseStyle(readFile(options.style), options.style);
    if (!options.theme.empty()) {
        Theme::named(style.theme = options.theme);
    }
    if (!options.caption.empty()) {
        style.caption = options.caption;
    }
    ViewOptions view = options.view;
    view.style = std::make_shared<const Style>(std::move(style));
    return view;
}

void checkOutput(const Request& request, const std::string& output) {
    std::error_code ignored;
    for (const std::string& input : {identify(request.source).location, request.weights}) {
        if (std::filesystem::equivalent(input, output, ignored)) {
            throw UsageError("The output would overwrite " + input + ".", "Give -o another name.");
        }
    }
    requireWritable(output);
}

} // namespace

void printError(const Error& error) {
    std::cerr << "error: " << printable(error.what()) << '\n';
}

int runRecord(const Request& request, const std::string& output) {
    const auto qt = startQt<QCoreApplication>();
    checkOutput(request, output);
    const Opened opened = openInTerminal(request);
    writeFile(output, opened.bytes);
    std::cerr << printable("Saved " + output) << ": " << overviewText(*opened.graph) << ".\n";
    return statusOf(opened);
}

int runExport(const Request& request, const ExportOptions& options, const std::vector<std::string>& rules) {
    // Each step of a large layout frees arrays that the next could use. By default glibc gives those
    // back to the system, and fetching their pages again is what grows faster than the graph.
    mallopt(M_MMAP_MAX, 0);
    mallopt(M_TRIM_THRESHOLD, std::numeric_limits<int>::max());
    const Format format = formatOf(options.output);
    const ViewOptions view = withStyle(options);
    const Theme theme = themeFor(view.style.get(), Theme::light());
    const std::vector<Rule> chosen = rulesNamed(rules);
    const bool paints = format == Format::Png || format == Format::Pdf;
    if (paints) {
        qputenv("QT_QPA_PLATFORM", "offscreen");
    }
    const auto qt = paints ? startQt<QGuiApplication>() : startQt<QCoreApplication>();
    checkOutput(request, options.output);

    const Opened opened = openInTerminal(request);
    Illustrator illustrator(opened.graph, chosen);
    std::optional<Picture> picture;
    warn(exportTo(options.output, *opened.graph, [&] {
        picture = illustrator.draw(
            {view, options.outlines, options.fused ? illustrator.fusions().defaultPlan : Plan()});
        warn(picture->warning());
        return Page{picture->scene, theme, view.style->caption};
    }));
    return statusOf(opened);
}

int runFuse(const Request& request, const FuseOptions& options, const std::vector<std::string>& rules) {
    const auto qt = startQt<QCoreApplication>();
    const std::vector<Rule> chosen = rulesNamed(rules);
    if (!options.graph.empty()) {
        checkOutput(request, options.graph);
    }
    const Opened opened = openInTerminal(request);
    const Fusions fusions = findFusions(opened.graph, chosen);
    if (!options.graph.empty()) {
        const Stage fused = applyPlan(opened.graph, fusions, fusions.defaultPlan);
        writeFileWith(options.graph, [&](Output& out) { writeJson(out, *fused.graph); });
    }
    if (!(std::cout << (options.asJson ? writeToString([&](Output& out) { writeJson(out, fusions); })
                                       : fusionsText(*opened.graph, fusions))
                    << std::flush)) {
        throw Error("Cannot write to standard output.", "Check the disk or the pipe that it goes to.");
    }
    return statusOf(opened);
}

int runWindow(const Request& request, const ExportOptions& options) {
    const ViewOptions view = withStyle(options);
    if (std::ranges::all_of(std::array{"DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"},
                            qEnvironmentVariableIsEmpty)) {
        throw Error("There is no display to open the window on.",
                    "Make a picture instead: fusescope export " +
                        (request.source.empty() ? "MODEL" : request.source) + " -o graph.svg");
    }
    const auto qt = startQt<QApplication>();
    QApplication::setWindowIcon(QIcon(":/icon.svg"));
    if (qEnvironmentVariableIsEmpty("XDG_CURRENT_DESKTOP")) { // No desktop has chosen a font.
        QApplication::setFont(QFont(diagramFont, 10));
    }
    MainWindow window;
    window.document().setOptions({view, true});
    window.show();
    if (!request.source.empty()) {
        window.open(request);
    }
    return QApplication::exec();
}

} // namespace fusescope
