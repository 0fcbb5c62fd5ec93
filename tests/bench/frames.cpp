// ui-bench RECORDING QUERY: the milliseconds that the real window takes for a frame, a find and opening a
// layer.
#include "graph/api/finding.h"
#include "ui/canvas/canvas.h"
#include "ui/document/query.h"
#include "ui/window/main_window.h"

#include <QApplication>
#include <QElapsedTimer>
#include <QSettings>
#include <QTemporaryDir>
#include <QThread>

#include <iostream>

using namespace fusescope;

namespace {

double medianOf(int rounds, const std::function<void(int)>& draft) {
    std::vector<double> times;
    for (int round = 0; round < rounds; ++round) {
        QElapsedTimer timer;
        timer.start();
        draft(round);
        times.push_back(static_cast<double>(timer.nsecsElapsed()) / 1e6);
    }
    std::ranges::sort(times);
    return times[times.size() / 2];
}

void measure(const std::string& file, const QString& query) {
    MainWindow window;
    window.resize(1280, 800);
    window.show();
    Document& document = window.document();
    Canvas& canvas = *window.findChild<Canvas*>("canvas");
    double stall = 0; // The longest that the UI thread went without looking at its events.
    const auto wait = [&] {
        while (document.isBusy()) {
            stall = std::max(stall, medianOf(1, [](int) { QCoreApplication::processEvents(); }));
            QThread::usleep(200);
        }
    };
    window.open({file});
    wait();
    const double opening = medianOf(6, [&](int) {
        const View& view = document.picture()->scene.view;
        const auto isLayer = [&](BoxId box) {
            return box.index() > 0 && view[box].node && view.graph->isLayer(view[box].node);
        };
        const auto boxes = view.ids();
        if (const auto layer = std::ranges::find_if(boxes, isLayer); layer != boxes.end()) {
            emit canvas.toggled(*layer, false);
        } else {
            document.setOptions(document.options());
        }
        wait();
    });
    const double finding =
        medianOf(5, [&](int) { findNodes(*document.opened()->graph, filterOf(query, false)); });

    PictureOptions options = document.options();
    options.view = {.depth = ViewOptions::allDepths, .fold = false};
    document.setOptions(options);
    wait();
    const std::vector<NodeId>& ops = document.opened()->graph->ops();
    const Point middle =
        document.picture()->scene.rect(document.picture()->boxOf(ops[ops.size() / 2])).centre();
    canvas.zoomBy(1 / canvas.scale());
    const double pan = medianOf(200, [&](int round) {
        canvas.centreOn({middle.x, middle.y + (round * 20)});
        canvas.repaint();
    });
    canvas.zoomBy(0.1);
    const double zoom = medianOf(200, [&](int round) {
        canvas.zoomBy(round % 20 < 10 ? 0.9 : 1 / 0.9);
        canvas.repaint();
    });
    canvas.fit();
    const double whole = medianOf(50, [&](int) { canvas.repaint(); });
    std::cout << pan << ' ' << zoom << ' ' << whole << ' ' << finding << ' ' << opening << ' ' << stall
              << '\n';
}

} // namespace

int main(int argc, char** argv) { // NOLINT(bugprone-exception-escape): a benchmark may end that way.
    qputenv("QT_QPA_PLATFORM", "offscreen");
    qputenv("QT_LOGGING_RULES", "default.warning=false");
    const QApplication application(argc, argv);
    const QTemporaryDir settings;
    QCoreApplication::setOrganizationName("fusescope-bench");
    QSettings::setPath(QSettings::NativeFormat, QSettings::UserScope, settings.path());
    measure(QCoreApplication::arguments().value(1).toStdString(), QCoreApplication::arguments().value(2));
}
