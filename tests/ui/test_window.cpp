// Opening, recording and moving around in the real window, through mouse and key events.
#include "tests/ui/user.h"
#include "ui/canvas/painter_surface.h"
#include "ui/panels/change_list.h"
#include "ui/panels/memory_plot.h"
#include "ui/window/export_dialog.h"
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

#include "graph/api/options.h"
#include "graph/api/revealing.h"
#include "graph/core/files.h"
#include "ui/window/control_names.h"
#include "ui/window/export_dialog.h"
#include <QApplication>
#include <QTableWidget>
#include <QTextBlock>
#include <QTextBrowser>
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
    user.showDepth(1);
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
    CHECK(canvas.scale() >= 0.8); // It opens where it can be read, at the top.
    CHECK(canvas.viewport().area.y <= 0);
    QTest::keyClick(&canvas, Qt::Key_Space);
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

TEST_CASE("a curve that reaches far outside the view is not bent") {
    QImage image(100, 100, QImage::Format_RGB32);
    image.fill(Qt::white);
    {
        // At t = 1/4 it is at (6250, 118.75), which is the middle of the view.
        QPainter painter(&image);
        PainterSurface surface(painter, {{6200, 68.75, 100, 100}, 1}, "");
        surface.path(
            {{Segment::Kind::Move, {0, 0}}, {Segment::Kind::Curve, {40000, 400}, {0, 200}, {40000, 200}}}, {},
            {0, 3});
    }
    CHECK(image.pixelColor(50, 50) == Qt::black);
    CHECK(image.pixelColor(50, 40) == Qt::white);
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
    user.press(Qt::ALT | Qt::Key_Right);
    CHECK_THAT(user.details(), ContainsSubstring("layer3.1.bn2"));
    user.find("downsample.1");
    auto& results = user.the<QTreeWidget>("results");
    REQUIRE(results.topLevelItemCount() >= 3);
    user.clickRow(*results.topLevelItem(results.topLevelItemCount() - 1));
    CHECK_THAT(user.details(), ContainsSubstring("layer4.0.downsample.1"));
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
    user.the<QComboBox>("cost").setCurrentText("FLOPs");
    CHECK(tree.header()->length() <= tree.viewport()->width());
    QTest::mouseClick(tree.header()->viewport(), Qt::LeftButton, {},
                      {tree.header()->sectionViewportPosition(column) + 20, 8});
    user.clickRow(tree, tree.model()->index(0, column), 20);
    // The stem has 2 × 64 × 112² × 3 × 7² FLOPs, a little more than any 3×3 convolution.
    CHECK(tree.model()->index(0, column).data().toString().startsWith("236"));
    CHECK(user.canvas().selection() == user.box("conv2d 7×7 /2"));
    QTest::keyClick(&tree, Qt::Key_Escape);
    CHECK_FALSE(user.canvas().selection());
}

TEST_CASE("the list of innermost layers has the ops that run beside a layer's children") {
    User user;
    user.open(user.file("net.py",
                        "import torch\nfrom torch import nn\nclass Outer(nn.Linear):\n"
                        "    def forward(self, x):\n        return self.inner(super().forward(x))\n"
                        "def build():\n    outer = Outer(20, 10)\n    outer.inner = nn.Linear(10, 2)\n"
                        "    return nn.Sequential(outer), (torch.ones(1, 20),)\n") +
              ":build");
    user.the<QCheckBox>("flat").click();
    QAbstractItemModel& rows = *user.the<QTreeView>("layers").model();
    constexpr int flops = 2;
    rows.sort(flops, Qt::DescendingOrder);
    REQUIRE(rows.rowCount() == 2);
    const auto cell = [&](int row, int column) {
        return rows.index(row, column).data().toString().toStdString();
    };
    CHECK(std::array{cell(0, 0), cell(0, flops), cell(0, flops + 1)} ==
          std::array<std::string, 3>{"0 (own ops)", "400", "210"});
    CHECK(std::array{cell(1, 0), cell(1, flops), cell(1, flops + 1)} ==
          std::array<std::string, 3>{"0.inner", "40", "22"});
}

TEST_CASE("find takes a shape as a box has it, with the names of its axes") {
    User user;
    user.document().open({.source = "example:resnet", .dims = {"batch"}});
    user.wait();
    user.find("batchx1000");
    CHECK_THAT(user.text("crumbs"), ContainsSubstring(">fc<"));
}

TEST_CASE("another model starts without the last one's filter, and its colours for training") {
    User user;
    user.document().open({.source = "example:resnet", .backward = true});
    user.wait();
    PictureOptions options = user.document().options();
    options.view.colourBy = ColourBy::Saved;
    user.document().setOptions(options);
    user.the<QLineEdit>("filter").setText("no such rule");
    user.open("example:qat");
    CHECK(user.the<QLineEdit>("filter").text().isEmpty());
    CHECK(user.document().options().view.colourBy == ColourBy::Category);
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
    user.clickRow(changes, changes.model()->index(2, 0), 20);
    CHECK(user.the<Canvas>("twin").selection());
    const std::shared_ptr<const Comparison> first = user.document().comparison();
    user.press(Qt::Key_F5);
    REQUIRE(user.document().comparison());
    CHECK(user.document().comparison() != first);
    CHECK(user.document().comparison()->before == first->before);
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

TEST_CASE("Stop ends the worker, and F5 then records the model that is on screen") {
    User user;
    user.open("example:qat");
    user.window.open(
        {user.file("hang.py", "import os, time, torch\nprint(os.getpid(), end='!')\ntime.sleep(600)\n")});
    const auto& log = user.the<QPlainTextEdit>("log");
    auto& stop = user.the<QPushButton>("loadingStop");
    REQUIRE(QTest::qWaitFor([&] { return log.toPlainText().endsWith('!') && stop.isVisible(); }, patience));
    const int worker = log.toPlainText().chopped(1).toInt();
    REQUIRE(worker > 0);
    QTest::mouseClick(&stop, Qt::LeftButton);
    CHECK_FALSE(user.window.document().isBusy());
    CHECK(QTest::qWaitFor([&] { return kill(worker, 0) != 0; }, patience));
    const auto before = user.document().opened();
    user.press(Qt::Key_F5);
    CHECK(user.document().opened() != before);
    CHECK(user.document().opened()->request.source == "example:qat");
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

TEST_CASE("a click on an edge selects its tensor and moves nothing, and a box lights its edges") {
    User user;
    user.open("example:resnet");
    user.showDepth(1);
    auto& canvas = user.canvas();
    const Rect above = user.scene().rect(user.box("layer1"));
    const Point corner = canvas.viewport().area.corner();
    const std::size_t boxes = user.scene().view.boxes.size();
    QTest::mouseClick(&canvas, Qt::LeftButton, {},
                      canvas.toScreen({above.centre().x, above.bottom() + 7}).toPoint());
    user.wait();
    CHECK_THAT(user.details(), ContainsSubstring("Tensor") && ContainsSubstring("1×64×56×56"));
    CHECK(canvas.selectedLinks().size() == 1);
    CHECK(canvas.viewport().area.corner() == corner);
    CHECK(user.scene().view.boxes.size() == boxes);
    user.click("layer1");
    CHECK(canvas.selectedLinks().size() == 2);
}

TEST_CASE("a card is selected, stepped over and opened like a layer, and the window exports a web page") {
    User user;
    user.open(user.file("net.py",
                        "import torch\nclass Net(torch.nn.Linear):\n    def forward(self, x):\n"
                        "        x.sin().cos().exp()  # idle\n        return super().forward(x).tanh()\ndef "
                        "make():\n    return Net(2, 2), torch.ones(2)\n") +
              ":make");
    user.click("unused");
    CHECK_THAT(user.details(), ContainsSubstring("3 ops"));
    for (const Qt::Key key : {Qt::Key_Left, Qt::Key_Right, Qt::Key_Right, Qt::Key_Left}) {
        QTest::keyClick(&user.canvas(), key);
    }
    user.doubleClick("unused");
    CHECK(user.scene().view[user.box("unused")].kind == BoxKind::OpenCard);
    CHECK(user.box("cos"));
    user.exportTo(user.scratch("net.html"));
    CHECK_THAT(readFile(user.scratch("net.html")), ContainsSubstring("# idle"));
}

TEST_CASE("a selection of several shows their totals") {
    User user;
    user.open("example:resnet");
    user.click("conv2d 7×7 /2");
    user.click("layer1", Qt::ControlModifier);
    // 2 × 64 × 112² × 3 × 7², and four times 2 × 64 × 56² × 64 × 3².
    CHECK_THAT(user.details(),
               ContainsSubstring("2 selected") && ContainsSubstring("15 ops") && ContainsSubstring("1.16G"));
    // 64 × 3 × 7², and four times 64 × 64 × 3² + 2 × 64.
    CHECK_THAT(user.details(), ContainsSubstring("157,376"));
}

TEST_CASE("at 1100 × 700 the picture has half of the width") {
    User user;
    user.open("example:transformer");
    user.window.resize(1100, 700);
    CHECK(QTest::qWaitFor([&] { return user.window.width() == 1100 && user.canvas().width() >= 550; }));
}

TEST_CASE("times stay cold if the passes differ") {
    User user;
    user.open(user.file("net.py",
                        "import itertools, torch\ncalls = itertools.count()\nclass Net(torch.nn.Module):\n"
                        "    def forward(self, x):\n        return x.sin() if next(calls) else x.cos()\n"
                        "def build():\n    return Net(), (torch.ones(2),)\n") +
              ":build");
    CHECK(user.error().empty());
    CHECK(user.box("cos"));
    CHECK(user.document().index()->times == "of one cold pass");
}

TEST_CASE("advice names the window's controls") {
    const auto [advice, wanted] = GENERATE(table<const char*, const char*>(
        {{"Give its shape, as in --input 1x3x224x224.", "Give its shape, as in 1x3x224x224 under “Inputs”."},
         {"Raise --timeout, or record with --device meta.",
          "Raise “Time limit”, or record with “Device” set to meta."},
         {"If you trust it, add --trust. Use it with --weights.",
          "If you trust it, tick “Trust the file”. Use it with “Weights”."}}));
    CHECK(inWindowTerms(advice).toStdString() == wanted);
}

TEST_CASE("opening a layer whole also opens one inside it that was closed whole") {
    User user;
    user.open("example:resnet");
    user.showDepth(ViewOptions::allDepths);
    const View& view = user.scene().view;
    ViewOptions options = view.options;
    const std::size_t whole = makeView(view.graph, options).boxes.size();
    toggleBox(view, user.box("layer2.0"), true, options);
    toggleBox(view, user.box("layer2"), true, options);
    const View closed = makeView(view.graph, options);
    REQUIRE(closed.boxes.size() < whole);
    toggleBox(closed, closed.boxOf(view[user.box("layer2")].node), true, options);
    CHECK(makeView(view.graph, options).boxes.size() == whole);
}

TEST_CASE("DOT of a comparison has the main picture, and says that it lacks the other") {
    User user;
    user.open("example:resnet");
    user.document().compareWith({.source = "example:resnet", .training = true});
    user.wait();
    const std::string path = user.scratch("both.dot");
    CHECK(Exhibit(user.document(), Theme::light()).writeTo(path).find("lacks the one on the left") !=
          std::string::npos);
    CHECK(readFile(path).starts_with("digraph"));
}

TEST_CASE("a page is exported with only as much open as stays readable") {
    User user;
    user.open("example:transformer");
    user.showDepth(ViewOptions::allDepths);
    Exhibit exhibit(user.document(), Theme::light());
    exhibit.paper = parsePaper("500x400");
    CHECK_THAT(exhibit.settled().page().warning(), ContainsSubstring("smallest text"));
    exhibit.fitsPaper = true;
    CHECK(exhibit.settled().page().warning().empty());
}

TEST_CASE("the manual, the summary and other windows open") {
    User user;
    user.open("example:resnet");
    user.the<QAction>("summary").trigger();
    const auto& cells = user.the<QTableWidget>("summary");
    REQUIRE(QTest::qWaitFor([&] { return cells.rowCount() > 0; }, testing::patience));
    CHECK(cells.item(0, 2)->text() == "11,689,512");
    user.the<QComboBox>("by").setCurrentText("By op");
    REQUIRE(QTest::qWaitFor([&] { return cells.item(0, 0)->text() == "aten::conv2d"; }, testing::patience));
    CHECK(cells.item(0, 1)->text() == "20");
    user.open("example:transformer");
    CHECK(QTest::qWaitFor([&] { return cells.item(0, 0)->text() != "aten::conv2d"; }, testing::patience));
    for (const QLabel* label : cells.window()->findChildren<QLabel*>()) {
        CHECK_FALSE(label->text().contains("11,689,512"));
    }
    user.the<QAction>("keys").trigger();
    CHECK(user.the<QTextBrowser>("manual").textCursor().block().text() == "Mouse and keys");

    user.the<QAction>("close").trigger();
    CHECK_FALSE(user.window.isVisible());
    const QWidgetList all = QApplication::topLevelWidgets();
    const auto fresh = std::ranges::find_if(
        all, [](QWidget* each) { return each->isVisible() && qobject_cast<MainWindow*>(each) != nullptr; });
    REQUIRE(fresh != all.end());
    CHECK_FALSE(qobject_cast<MainWindow*>(*fresh)->document().opened());
    delete *fresh;
}

TEST_CASE("whoever hears that a smaller picture has moved finds the selection in it") {
    User user;
    user.open("example:resnet");
    user.showDepth(ViewOptions::allDepths);
    user.find("fc");
    Canvas& canvas = user.canvas();
    std::vector<std::size_t> heard;
    const auto connection =
        QObject::connect(&canvas, &Canvas::moved, [&] { heard.push_back(canvas.selection().index()); });
    user.showDepth(0);
    QObject::disconnect(connection);
    REQUIRE_FALSE(heard.empty());
    CHECK(std::ranges::max(heard) < user.scene().view.boxes.size());
}
