// ui-bench frames|clicks|search|ticks|fused RECORDING: the milliseconds that the real window takes for those.
// drawing.py says which it prints. `search` is `clicks`, after asking for the fusions, and `fused` is one
// tick that is drawn as fused ops.
#include "graph/api/finding.h"
#include "graph/api/index.h"
#include "ui/canvas/canvas.h"
#include "ui/document/query.h"
#include "ui/panels/fusion_panel.h"
#include "ui/window/main_window.h"

#include <QApplication>
#include <QElapsedTimer>
#include <QSettings>
#include <QTemporaryDir>
#include <QThread>

#include <iostream>

using namespace fusescope;

namespace {

/// In order of size.
std::vector<double> timesOf(int rounds, const std::function<void(int)>& work) {
    std::vector<double> times;
    for (int round = 0; round < rounds; ++round) {
        QElapsedTimer timer;
        timer.start();
        work(round);
        times.push_back(static_cast<double>(timer.nsecsElapsed()) / 1e6);
    }
    std::ranges::sort(times);
    return times;
}

double medianOf(int rounds, const std::function<void(int)>& work) {
    return timesOf(rounds, work)[static_cast<std::size_t>(rounds / 2)];
}

class Bench {
public:
    explicit Bench(const std::string& file) {
        window_.resize(1280, 800);
        window_.show();
        firstPicture_ = medianOf(1, [&](int) {
            window_.open({file});
            wait([&] { return document_.isOpening(); });
        });
        wait();
    }

    /// For a recording so large that the window waits to be asked.
    void search() {
        document_.awaitsSearch();
        wait();
    }

    void measureFrames() {
        PictureOptions options = document_.options();
        options.view = {.depth = ViewOptions::allDepths, .fold = false};
        document_.setOptions(options);
        wait();
        const std::vector<NodeId>& ops = document_.opened()->graph->ops();
        const Point middle =
            document_.picture()->scene.rect(document_.picture()->boxOf(ops[ops.size() / 2])).centre();
        canvas_.zoomBy(1 / canvas_.scale());
        print(medianOf(200, [&](int round) {
            canvas_.centreOn({middle.x, middle.y + (round * 20)});
            canvas_.repaint();
        }));
        canvas_.zoomBy(0.1);
        print(medianOf(200, [&](int round) {
            canvas_.zoomBy(round % 20 < 10 ? 0.9 : 1 / 0.9);
            canvas_.repaint();
        }));
        canvas_.fit();
        print(medianOf(50, [&](int) { canvas_.repaint(); }));
        print(stall_);
    }

    void measureClicks() {
        print(firstPicture_);
        const std::vector<double> toggles = timesOf(10, [&](int) { toggleInnerLayer(); });
        print(toggles[toggles.size() / 2]);
        print(toggles.back());
        print(medianOf(5, [&](int) {
            findNodes(*document_.opened()->graph, document_.index()->findings.axes, filterOf("tanh", false));
        }));
    }

    void measureTicks() {
        drawFused(false);
        const std::vector<std::size_t> family = firstFamily();
        const double all = medianOf(1, [&](int) { tick(family, true); });
        const std::vector<double> ones = timesOf(10, [&](int round) {
            const std::size_t member = family[family.size() * static_cast<std::size_t>(round) / 10];
            tick({member}, !document_.draft()->isTicked(member));
        });
        print(ones[ones.size() / 2]);
        print(ones.back());
        print(all);
    }

    void measureFusedTick() {
        drawFused(true);
        const std::vector<std::size_t> family = firstFamily();
        print(medianOf(1, [&](int) { tick({family[family.size() / 2]}, true); }));
    }

private:
    static void print(double milliseconds) { std::cout << milliseconds << ' '; }

    void wait(const std::function<bool()>& isBusy) {
        while (isBusy()) {
            stall_ = std::max(stall_, medianOf(1, [](int) { QCoreApplication::processEvents(); }));
            QThread::usleep(200);
        }
    }
    void wait() {
        wait([&] { return document_.isBusy() || fusions_.isListing(); });
    }

    /// The first layer inside the model. A flat model has none, and is drawn again.
    void toggleInnerLayer() {
        const View& view = document_.picture()->scene.view;
        const auto boxes = view.ids();
        const auto layer = std::ranges::find_if(boxes, [&](BoxId box) {
            return view[box].opens() && view[box].node && view.graph->depth(view[box].node) > 0;
        });
        if (layer != boxes.end()) {
            emit canvas_.toggled(*layer, false);
        } else {
            document_.setOptions(document_.options());
        }
        wait();
    }

    void drawFused(bool fused) {
        PictureOptions options = document_.options();
        options.fused = fused;
        document_.setOptions(options);
        wait();
    }

    [[nodiscard]] std::vector<std::size_t> firstFamily() const {
        return document_.draft()->catalogue->families.at(0).members;
    }

    void tick(const std::vector<std::size_t>& candidates, bool ticked) {
        document_.edit(edits::tick(candidates, ticked));
        wait();
    }

    MainWindow window_;
    Document& document_ = window_.document();
    Canvas& canvas_ = *window_.findChild<Canvas*>("canvas");
    FusionPanel& fusions_ = *window_.findChild<FusionPanel*>();
    double firstPicture_ = 0;
    double stall_ = 0; ///< The longest that the UI thread went without looking at its events.
};

} // namespace

int main(int argc, char** argv) { // NOLINT(bugprone-exception-escape): a benchmark may end that way.
    qputenv("QT_QPA_PLATFORM", "offscreen");
    qputenv("QT_LOGGING_RULES", "default.warning=false");
    const QApplication application(argc, argv);
    const QTemporaryDir settings;
    QCoreApplication::setOrganizationName("fusescope-bench");
    QSettings::setPath(QSettings::NativeFormat, QSettings::UserScope, settings.path());
    const QStringList arguments = QCoreApplication::arguments();
    Bench bench(arguments.value(2).toStdString());
    if (arguments.value(1) == "frames") {
        bench.measureFrames();
    } else if (arguments.value(1) == "search") {
        bench.search();
        bench.measureClicks();
    } else if (arguments.value(1) == "ticks") {
        bench.measureTicks();
    } else if (arguments.value(1) == "fused") {
        bench.measureFusedTick();
    } else {
        bench.measureClicks();
    }
}
