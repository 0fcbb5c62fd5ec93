// The app: the command line, with the window and the painter.
#include "command/arguments.h"
#include "ui/canvas/painter_surface.h"
#include "ui/canvas/painting.h"
#include "ui/window/main_window.h"

#include <QApplication>
#include <QIcon>

#include <array>
#include <clocale>
#include <langinfo.h>

namespace fusescope {
namespace {

/// Qt gets none of our arguments, so that it claims none of them.
template <class Application>
Application startQt() {
    static std::string name = "fusescope";
    static std::array<char*, 2> arguments{name.data(), nullptr};
    static int count = 1;
    if (std::setlocale(LC_ALL, "") == nullptr || std::string_view(nl_langinfo(CODESET)) != "UTF-8") {
        qputenv("LC_ALL", "C.UTF-8"); // Qt would switch too, with four lines of warning.
    }
    QCoreApplication::setOrganizationName("fusescope");
    return Application(count, arguments.data());
}

std::string paintWithoutDisplay(Painted format, const Page& page, const Warn& warn) {
    qputenv("QT_QPA_PLATFORM", "offscreen");
    const auto qt = startQt<QGuiApplication>();
    return paintFile(format, page, warn);
}

int showWindow(const Request& request, const ViewOptions& view) {
    const auto qt = startQt<QApplication>();
    QApplication::setWindowIcon(QIcon(":/icon.svg"));
    QApplication::setDesktopFileName("fusescope");
    if (qEnvironmentVariableIsEmpty("XDG_CURRENT_DESKTOP")) { // No desktop has chosen a font.
        QApplication::setFont(QFont(diagramFont, 10));
    }
    MainWindow* window = MainWindow::showNew();
    window->document().setOptions({view, true, true});
    if (!request.source.empty()) {
        window->open(request);
    }
    return QApplication::exec();
}

} // namespace
} // namespace fusescope

int main(int argc,
         char** argv) { // NOLINT(bugprone-exception-escape): only copying the arguments could throw.
    return fusescope::runCommandLine({argv + 1, argv + argc},
                                     {fusescope::paintWithoutDisplay, fusescope::showWindow});
}
