// Opening, recording and moving around in the real window, through mouse and key events.
#include "tests/ui/user.h"
#include "ui/panels/change_list.h"
#include "ui/panels/memory_plot.h"
#include "ui/window/record_dialog.h"

#include <QCheckBox>
#include <QClipboard>
#include <QComboBox>
#include <QHeaderView>
#include <QMimeData>
#include <QPlainTextEdit>
#include <QPushButton>
#include <QWindow>

#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include <csignal>

using namespace fusescope;
using Catch::Matchers::ContainsSubstring;
using testing::patience;
using testing::User;

TEST_CASE("a model is opened, explored and exported") {
    User user;
    user.press(Qt::CTRL | Qt::Key_O);
    user.chooseFile(FUSESCOPE_TESTS "/fixtures/format-1.fsr");
    CHECK(user.window.windowHandle()->title().toStdString() == "format-1.fsr — fusescope");
    auto& canvas = user.canvas();

    QTest::mouseClick(&canvas, Qt::LeftButton, {}, user.at("conv2d 7×7 /2"));
    CHECK_THAT(user.details(), ContainsSubstring("aten::conv2d") && ContainsSubstring("64×3×7×7"));
    QTest::keyClick(&canvas, Qt::Key_Down);
    CHECK_THAT(user.details(), ContainsSubstring("aten::batch_norm"));

    QTest::keyClick(&canvas, Qt::Key_Space);
    const QPoint before = user.at("layer3");
    user.doubleClick("layer3");
    CHECK(user.scene().view[user.box("layer3")].kind == BoxKind::OpenLayer);
    CHECK((user.at("layer3") - before).manhattanLength() <= 2);

    user.exportTo(user.scratch("picture"));
    CHECK_THAT(readFile(user.scratch("picture.svg")), ContainsSubstring("layer3.0"));
    user.doubleClick("layer3");
    CHECK(user.scene().view[user.box("layer3")].kind == BoxKind::ClosedLayer);
}

TEST_CASE("dragging pans, Ctrl+wheel zooms about the pointer, and Space fits") {
    User user;
    user.open("example:resnet");
    auto& canvas = user.canvas();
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

TEST_CASE("a dropped script lists its models, opens on the failing op, and is recorded again once fixed") {
    User user;
    const std::string head = "from torch import nn\nclass Net(nn.Module):\n    def __init__(self):\n"
                             "        super().__init__()\n        self.a = nn.Linear(4, 2)\n"
                             "    def forward(self, x):\n        return self.a(x.relu()";
    QMimeData dropped;
    dropped.setUrls({QUrl::fromLocalFile(QString::fromStdString(user.file("net.py", head + ".t())\n")))});
    QDragEnterEvent enter(QPointF(50, 50), Qt::CopyAction, &dropped, {}, {});
    QDropEvent drop({50, 50}, Qt::CopyAction, &dropped, {}, {});
    QCoreApplication::sendEvent(&user.window, &enter);
    QCoreApplication::sendEvent(&user.window, &drop);

    auto* inputs = user.the<RecordDialog>().findChild<QPlainTextEdit*>();
    CHECK(user.the<QComboBox>("model").currentText() == "Net");
    CHECK(inputs->toPlainText() == "1x4");
    QTest::keyClicks(inputs, "3x");
    QTest::keyClick(&user.the<QLineEdit>("source"), Qt::Key_Return);
    CHECK_FALSE(user.document().isBusy());
    CHECK_THAT(user.text("verdict"), ContainsSubstring("3x"));
    QTest::keyClicks(inputs, "4");
    QTest::keyClick(&user.the<QLineEdit>("source"), Qt::Key_Return);
    user.wait();
    CHECK_THAT(user.error(), ContainsSubstring("cannot be multiplied"));
    CHECK_THAT(user.details(), ContainsSubstring("aten::linear") && ContainsSubstring("4×3") &&
                                   ContainsSubstring("return self.a(x.relu().t())"));

    user.click("relu");
    user.file("net.py", head + ")\n");
    user.press(Qt::Key_F5);
    CHECK(user.error().empty());
    CHECK(user.canvas().selection() == user.box("relu"));
    CHECK(RecordDialog({user.scratch("net.py")}, {}, nullptr).request().inputs ==
          std::vector<std::string>{"3x4"});
}

TEST_CASE("find goes to each hit, opens the layers around it, and Back returns") {
    User user;
    user.open("example:resnet");
    user.click("conv2d 7×7 /2");
    user.find("layer3.1.bn2");
    CHECK(user.canvas().viewport().area.intersects(user.scene().rect(user.canvas().selection())));
    CHECK_THAT(user.details(), ContainsSubstring("layer3.1.bn2"));
    CHECK_THAT(user.text("crumbs"), ContainsSubstring(">layer3<") && ContainsSubstring(">bn2<"));
    CHECK(user.the<QTreeView>("layers").currentIndex().data().toString().contains("bn2"));
    user.press(Qt::ALT | Qt::Key_Left);
    CHECK(user.canvas().selection() == user.box("conv2d 7×7 /2"));
    user.find("no such thing");
    CHECK(user.text("hits") == "No match");
}

TEST_CASE("the layer list sorts by cost, and a row selects its box") {
    User user;
    user.open("example:resnet");
    user.the<QCheckBox>("flat").click();
    auto& tree = user.the<QTreeView>("layers");
    int column = 0;
    while (tree.model()->headerData(column, Qt::Horizontal).toString() != "FLOPs") {
        REQUIRE(++column < tree.model()->columnCount());
    }
    tree.scrollTo(tree.model()->index(0, column));
    QTest::mouseClick(tree.header()->viewport(), Qt::LeftButton, {},
                      {tree.header()->sectionViewportPosition(column) + 20, 8});
    user.clickRow(tree, tree.model()->index(0, column), 20);
    // The stem has 2 × 64 × 112² × 3 × 7² FLOPs, a little more than any 3×3 convolution.
    CHECK(tree.model()->index(0, column).data().toString().startsWith("236"));
    CHECK(user.canvas().selection() == user.box("conv2d 7×7 /2"));
}

TEST_CASE("a click on the memory plot selects that op") {
    User user;
    user.open("example:resnet");
    user.press(Qt::ALT | Qt::Key_4);
    auto& plot = user.the<MemoryPlot>();
    QTest::mouseClick(&plot, Qt::LeftButton, {}, {plot.width() - 1, plot.height() / 2});
    user.wait();
    CHECK_THAT(user.text("crumbs"), ContainsSubstring(">fc<"));
}

TEST_CASE("the picture is copied as an image") {
    User user;
    user.open("example:qat");
    user.press(Qt::CTRL | Qt::SHIFT | Qt::Key_C);
    CHECK(QGuiApplication::clipboard()->image().height() >= user.scene().bounds().height);
}

TEST_CASE("a comparison lists the changes, and draws both sides") {
    User user;
    user.open("example:resnet");
    user.document().compareWith({.source = "example:resnet", .training = true});
    user.wait();
    CHECK(user.the<Canvas>("twin").isVisible());
    auto& changes = user.the<ChangeList>();
    REQUIRE(changes.model()->rowCount() >= 20);
    user.clickRow(changes, changes.model()->index(1, 0), 20);
    CHECK(user.the<Canvas>("twin").selection());
}

TEST_CASE("bad input leaves what was open usable") {
    User user;
    user.open("example:qat");
    user.open(user.file("empty.pt", ""));
    CHECK_THAT(user.error(), ContainsSubstring("is empty"));
    user.open(user.file("crash.py", "import os, torch\nos.abort()\n"));
    CHECK_THAT(user.error(), ContainsSubstring("SIGABRT"));
    QTest::mouseClick(&user.canvas(), Qt::LeftButton, {}, user.at("batch_norm"));
    CHECK_THAT(user.details(), ContainsSubstring("aten::batch_norm"));
    user.open("example:transformer");
    CHECK(user.error().empty());
}

TEST_CASE("Stop ends the worker") {
    User user;
    user.window.open(
        {user.file("hang.py", "import os, time, torch\nprint(os.getpid(), end='!')\ntime.sleep(600)\n")});
    const auto& log = user.the<QPlainTextEdit>("log");
    auto& stop = user.the<QPushButton>("stop");
    REQUIRE(QTest::qWaitFor([&] { return log.toPlainText().endsWith('!') && stop.isVisible(); }, patience));
    const int worker = log.toPlainText().chopped(1).toInt();
    REQUIRE(worker > 0);
    QTest::mouseClick(&stop, Qt::LeftButton);
    CHECK_FALSE(user.window.document().isBusy());
    CHECK(QTest::qWaitFor([&] { return kill(worker, 0) != 0; }, patience));
}

TEST_CASE("a failure offers the options by its code, whatever its words") {
    const auto [name, content, offers] = GENERATE(table<const char*, const char*, bool>(
        {{"two.py", "from torch import nn\nclass A(nn.Module): pass\nclass B(nn.Module): pass\n", true},
         {"broken.py", "import torch\nraise ValueError('Name one, as in --input')\n", false}}));
    User user;
    user.window.open({user.file(name, content)});
    user.wait();
    REQUIRE_FALSE(user.error().empty());
    const QList<QPushButton*> buttons = user.the<QWidget>("banner").findChildren<QPushButton*>();
    CHECK(std::ranges::any_of(buttons, [](const QPushButton* button) {
              return button->isVisible() && button->text() == "Options…";
          }) == offers);
}
