// Whole tasks in the real window, through mouse and key events.
#include "graph/core/files.h"
#include "graph/view/labels.h"
#include "ui/canvas/canvas.h"
#include "ui/window/main_window.h"
#include "ui/window/record_dialog.h"

#include <QAbstractItemModelTester>
#include <QFileDialog>
#include <QLabel>
#include <QLineEdit>
#include <QMimeData>
#include <QPlainTextEdit>
#include <QPushButton>
#include <QTemporaryDir>
#include <QTest>
#include <QTextBrowser>
#include <QTreeView>

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include <csignal>

using namespace fusescope;
using Catch::Matchers::ContainsSubstring;

namespace {

constexpr int patience = 120'000;

class User {
public:
    User() {
        window.show();
        window.activateWindow();
        REQUIRE(QTest::qWaitForWindowActive(&window));
        for (const QTreeView* tree : window.findChildren<QTreeView*>()) {
            new QAbstractItemModelTester(tree->model(), QAbstractItemModelTester::FailureReportingMode::Fatal,
                                         tree->model());
        }
    }

    template <class Widget>
    Widget& the(const char* name = nullptr) {
        Widget* widget = name != nullptr ? window.findChild<Widget*>(name) : window.findChild<Widget*>();
        REQUIRE(widget != nullptr);
        return *widget;
    }

    void wait() {
        REQUIRE(QTest::qWaitFor([&] { return !window.document().isBusy(); }, patience));
    }
    void open(const std::string& source) {
        window.open({source});
        wait();
    }
    std::string file(const char* name, std::string_view content) {
        const std::string path = folder_.filePath(name).toStdString();
        writeFile(path, content);
        return path;
    }

    const Scene& scene() { return window.document().picture()->scene; }
    BoxId box(std::string_view title) {
        for (const BoxId id : scene().view.ids()) {
            if (labelOf(scene().view, id).title.left == title) {
                return id;
            }
        }
        return {};
    }
    /// A point just inside the top of a box, which for a frame is not on any child.
    QPoint at(std::string_view title) {
        REQUIRE(box(title));
        const Rect& rect = scene().rect(box(title));
        return the<Canvas>().toScreen({rect.centre().x, rect.y + 6}).toPoint();
    }
    void doubleClick(std::string_view title) {
        QTest::mouseDClick(&the<Canvas>(), Qt::LeftButton, {}, at(title));
        wait();
    }
    void tick(const QModelIndex& index) {
        auto& tree = the<QTreeView>("fusions");
        tree.scrollTo(index);
        const QRect row = tree.visualRect(index);
        QTest::mouseClick(tree.viewport(), Qt::LeftButton, {}, {row.left() + 9, row.center().y()});
        wait();
    }
    void chooseFile(Qt::Key shortcut, const std::string& path) {
        window.activateWindow();
        REQUIRE(QTest::qWaitForWindowActive(&window));
        QTest::keyClick(&window, shortcut, Qt::ControlModifier);
        auto& name = the<QLineEdit>("fileNameEdit");
        name.setText(QString::fromStdString(path));
        QTest::keyClick(&name, Qt::Key_Return);
        REQUIRE(QTest::qWaitFor([&] { return window.findChild<QFileDialog*>() == nullptr; }));
        wait();
    }
    std::string details() { return the<QTextBrowser>().toPlainText().toStdString(); }
    std::string error() {
        return the<QLabel>("cause").isVisible() ? the<QLabel>("cause").text().toStdString() : "";
    }
    std::string scratch(const char* name) { return folder_.filePath(name).toStdString(); }

    MainWindow window;

private:
    QTemporaryDir folder_;
};

} // namespace

TEST_CASE("a model is opened, explored and exported") {
    User user;
    user.chooseFile(Qt::Key_O, FUSESCOPE_TESTS "/fixtures/format-1.fsr");
    CHECK(user.window.windowTitle().toStdString() == "format-1.fsr — fusescope");
    auto& canvas = user.the<Canvas>();

    QTest::mouseClick(&canvas, Qt::LeftButton, {}, user.at("conv2d 7×7 /2"));
    CHECK_THAT(user.details(), ContainsSubstring("aten::conv2d") && ContainsSubstring("64×3×7×7"));
    QTest::keyClick(&canvas, Qt::Key_Down);
    CHECK_THAT(user.details(), ContainsSubstring("aten::batch_norm"));

    QTest::keyClick(&canvas, Qt::Key_Space);
    const QPoint before = user.at("layer3");
    user.doubleClick("layer3");
    CHECK(user.scene().view[user.box("layer3")].kind == BoxKind::OpenLayer);
    CHECK((user.at("layer3") - before).manhattanLength() <= 2);

    user.chooseFile(Qt::Key_E, user.scratch("picture"));
    CHECK_THAT(readFile(user.scratch("picture.svg")), ContainsSubstring("layer3.0"));
    user.doubleClick("layer3");
    CHECK(user.scene().view[user.box("layer3")].kind == BoxKind::ClosedLayer);
}

TEST_CASE("dragging pans, Ctrl+wheel zooms about the pointer, and Space fits") {
    User user;
    user.open("example:resnet");
    auto& canvas = user.the<Canvas>();
    const QPoint start = user.at("layer2");
    QTest::mousePress(&canvas, Qt::LeftButton, {}, start);
    QTest::mouseMove(&canvas, start + QPoint(60, -40));
    QTest::mouseRelease(&canvas, Qt::LeftButton, {}, start + QPoint(60, -40));
    const QPoint moved = user.at("layer2");
    CHECK((moved - start - QPoint(60, -40)).manhattanLength() <= 1);

    const double scale = canvas.scale();
    QWheelEvent wheel(moved, moved, {}, {0, 240}, Qt::NoButton, Qt::ControlModifier, Qt::NoScrollPhase,
                      false);
    QCoreApplication::sendEvent(&canvas, &wheel);
    CHECK(canvas.scale() > scale);
    CHECK((user.at("layer2") - moved).manhattanLength() <= 2);
    QTest::keyClick(&canvas, Qt::Key_Space);
    CHECK(user.at("layer2") == start);
}

TEST_CASE("ticking a candidate redraws it fused, with the candidate that it needs") {
    User user;
    user.open("example:resnet");
    const QAbstractItemModel& model = *user.the<QTreeView>("fusions").model();
    const QModelIndex convBn = model.index(0, 0, model.index(0, 0));
    const QModelIndex convAct = model.index(0, 0, model.index(1, 0));
    CHECK(model.rowCount(model.index(0, 0)) == 20);
    CHECK(user.scene().marks.outlines.size() == 2);

    user.tick(convAct);
    CHECK(user.box("conv2d 7×7 /2 + batch_norm + relu"));
    CHECK(convBn.data(Qt::CheckStateRole) == Qt::Checked);
    CHECK(user.scene().marks.outlines.empty());

    user.tick(convBn);
    CHECK(user.box("conv2d 7×7 /2"));
    CHECK(user.window.document().options().plan.empty());
}

TEST_CASE("choosing a candidate opens the layers around it, even in a folded copy") {
    User user;
    user.open("example:resnet");
    auto& tree = user.the<QTreeView>("fusions");
    tree.setCurrentIndex(tree.model()->index(3, 0, tree.model()->index(0, 0)));
    user.wait();
    CHECK(user.scene().view[user.box("layer1.0–1")].kind == BoxKind::OpenLayer);
    CHECK_THAT(user.details(), ContainsSubstring("layer1.1.bn1"));
}

TEST_CASE("a dropped model without inputs asks for them, and a wrong shape opens on the failing op") {
    User user;
    QMimeData dropped;
    dropped.setUrls({QUrl::fromLocalFile(QString::fromStdString(
        user.file("net.py", "from torch import nn\nmodel = nn.Sequential(nn.ReLU(), nn.Linear(4, 2))\n")))});
    QDragEnterEvent enter(QPointF(50, 50), Qt::CopyAction, &dropped, {}, {});
    QDropEvent drop({50, 50}, Qt::CopyAction, &dropped, {}, {});
    QCoreApplication::sendEvent(&user.window, &enter);
    QCoreApplication::sendEvent(&user.window, &drop);
    user.wait();
    CHECK_THAT(user.error(), ContainsSubstring("no example inputs"));

    auto& dialog = user.the<RecordDialog>();
    QTest::keyClicks(dialog.findChild<QPlainTextEdit*>(), "1x5");
    QTest::keyClick(dialog.findChild<QLineEdit*>("source"), Qt::Key_Return);
    user.wait();
    CHECK_THAT(user.error(), ContainsSubstring("cannot be multiplied"));
    CHECK_THAT(user.details(), ContainsSubstring("aten::linear") && ContainsSubstring("1×5"));
}

TEST_CASE("bad input leaves what was open usable") {
    User user;
    user.open("example:qat");
    user.open(user.file("empty.pt", ""));
    CHECK_THAT(user.error(), ContainsSubstring("is empty"));
    user.open(user.file("crash.py", "import os, torch\nos.abort()\n"));
    CHECK_THAT(user.error(), ContainsSubstring("SIGABRT"));
    QTest::mouseClick(&user.the<Canvas>(), Qt::LeftButton, {}, user.at("batch_norm"));
    CHECK_THAT(user.details(), ContainsSubstring("aten::batch_norm"));
    user.open("example:transformer");
    CHECK(user.error().empty());
}

TEST_CASE("Stop ends the worker") {
    User user;
    user.window.open(
        {user.file("hang.py", "import os, time, torch\nprint(os.getpid(), end='!')\ntime.sleep(600)\n")});
    const auto& log = user.the<QPlainTextEdit>();
    auto& stop = user.the<QPushButton>("stop");
    REQUIRE(QTest::qWaitFor([&] { return log.toPlainText().endsWith('!') && stop.isVisible(); }, patience));
    const int worker = log.toPlainText().chopped(1).toInt();
    REQUIRE(worker > 0);
    QTest::mouseClick(&stop, Qt::LeftButton);
    CHECK_FALSE(user.window.document().isBusy());
    CHECK(QTest::qWaitFor([&] { return kill(worker, 0) != 0; }, patience));
}
