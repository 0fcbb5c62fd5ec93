// Fusing, grouping and proving in the real window.
#include "graph/analysis/cost.h"
#include "graph/api/index.h"
#include "tests/ui/user.h"
#include "ui/panels/fusion_list.h"

#include <QAction>
#include <QApplication>
#include <QDialog>

#include <catch2/generators/catch_generators_range.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "graph/view/labels.h"
#include <QTextBrowser>
#include <random>

using namespace fusescope;
using Catch::Matchers::ContainsSubstring;
using testing::User;

namespace {

const Plan& planOf(User& user) {
    return user.document().draft()->choices.plan;
}

} // namespace

TEST_CASE("the list has a row for each distinct fusion, the most valuable first") {
    User user;
    user.open("example:resnet");
    // ResNet-18 has a stem, eight blocks of two convolutions, and three shortcuts with one.
    std::vector<std::string> rows;
    for (const FusionRow& row : FusionList::rowOf(&user.row("Proposed (20)"))->children) {
        rows.push_back(row.title + " in " + row.place);
    }
    CHECK(rows == std::vector<std::string>{"conv + bn + add + relu in layer(1–4).(0–1).conv2 ×8",
                                           "conv + bn + relu in conv1",
                                           "conv + bn + relu in layer(1–4).(0–1).conv1 ×8",
                                           "conv + bn in layer2–4.0.downsample.0 ×3"});
    // The stem no longer writes and reads two tensors of 64 × 112 × 112 floats.
    CHECK(FusionList::rowOf(&user.row("conv + bn + relu", "conv1"))->traffic == "≈ 12.8 MB");
}

TEST_CASE("ticking a row redraws it fused with its smaller steps, and unticking takes those away") {
    User user;
    user.open("example:resnet");
    user.tick(user.row("conv + bn + relu", "conv1"));
    CHECK(user.box("conv2d 7×7 /2 + batch_norm + relu"));
    CHECK(planOf(user).size() == 2);
    CHECK(user.row("Proposed (20)").checkState(0) == Qt::PartiallyChecked);
    user.tick(user.row("conv + bn + relu", "conv1"));
    CHECK(user.box("conv2d 7×7 /2"));
    CHECK(planOf(user).empty());
    CHECK_FALSE(user.document().hasUnsavedWork());

    user.tick(user.row("layer2.1.conv1"));
    CHECK(planOf(user).size() == 2);
    CHECK(user.row("conv + bn + relu", "×8").checkState(0) == Qt::PartiallyChecked);
    user.clickRow(user.row("layer2.1.conv1"));
    user.press(Qt::CTRL | Qt::Key_Space);
    CHECK(planOf(user).size() == 16);
}

TEST_CASE(
    "choosing a candidate opens the layers around it, even in a folded copy, and draws it before and after") {
    User user;
    user.open("example:resnet");
    user.clickRow(user.row("layer1.1.conv1"));
    CHECK(user.scene().view[user.box("layer1.0–1")].kind == BoxKind::OpenLayer);
    CHECK(user.scene().view[user.canvas().selection()].kind == BoxKind::Region);
    CHECK_THAT(user.details(), ContainsSubstring("layer1.1: conv1, bn1"));
    CHECK(QTest::qWaitFor([&] { return user.the<QTextBrowser>("details").toHtml().contains("<img"); }));
}

TEST_CASE("blocked candidates are one row for each reason, which the filter finds") {
    User user;
    user.window.open({.source = "example:resnet", .training = true});
    user.wait();
    QTest::keyClicks(&user.the<QLineEdit>("filter"), "eval()");
    user.wait();
    CHECK(user.the<FusionList>().topLevelItemCount() == 1);
    REQUIRE(user.row("Blocked (20)").childCount() < 6);
    CHECK_THAT(FusionList::rowOf(&user.row("conv-bn"))->reason, ContainsSubstring("eval()"));
    user.clickRow(user.row("conv-bn"));
    CHECK_THAT(user.details(), ContainsSubstring("Blocked: batch_norm") && ContainsSubstring("in the way"));
}

TEST_CASE("one fusion and then all of its kind are fused from the canvas alone") {
    User user;
    user.open("example:resnet");
    user.showDepth(1);
    user.click({Control::Kind::Count, user.box("layer1")});
    user.choose("conv + bn + add + relu");
    CHECK_THAT(user.text("cardText"),
               ContainsSubstring("layer1.0.conv2") && ContainsSubstring("Smaller steps"));
    user.clickButton("fuseOne");
    CHECK(planOf(user).size() == 2);
    CHECK(user.scene().view[user.canvas().selection()].kind == BoxKind::Region);
    user.clickButton("fuseFamily");
    CHECK(planOf(user).size() == 16);

    // The chip stands for both blocks of layer1.
    user.click({Control::Kind::Tick, user.region("conv + bn + add + relu")});
    CHECK(planOf(user).size() == 12);
    user.click({Control::Kind::Chip, user.region("conv + bn + relu")});
    CHECK(planOf(user).size() == 12);
    CHECK_THAT(user.details(), ContainsSubstring("conv1, bn1"));
    QTest::keyClick(&user.canvas(), Qt::Key_Return);
    user.wait();
    CHECK(planOf(user).size() == 14);
    QTest::keyClick(&user.canvas(), Qt::Key_Escape);
    CHECK_FALSE(user.the<QWidget>("card").isVisible());
}

TEST_CASE("next and previous step through the distinct fusions") {
    User user;
    user.open("example:resnet");
    for (const char* place :
         {">conv1 ", "layer1.0.conv1", "layer1.0.conv2", "layer2.0.downsample", ">conv1 "}) {
        user.press(Qt::Key_N);
        CHECK_THAT(user.text("cardText"), ContainsSubstring(place));
    }
    user.press(Qt::Key_P);
    CHECK_THAT(user.text("cardText"), ContainsSubstring("downsample"));
}

TEST_CASE("an op says which fusions it is in, or why it is in none") {
    User user;
    user.open("example:resnet");
    user.click("max_pool2d 3×3 /2");
    CHECK_THAT(user.details(),
               ContainsSubstring("No rule joins max_pool2d with the relu before it or the conv2d after it."));
    user.click("batch_norm");
    CHECK_THAT(user.details(), ContainsSubstring("conv + bn + relu · proposed") &&
                                   ContainsSubstring("conv + bn · a smaller step"));
    emit user.canvas().customContextMenuRequested(user.at("batch_norm"));
    user.choose("a smaller step");
    user.clickButton("fuseOne");
    CHECK(user.box("conv2d 7×7 /2 + batch_norm"));
    user.find("bn1"); // The layer is empty now.
    CHECK(user.canvas().selection() == user.box("conv2d 7×7 /2 + batch_norm"));
}

TEST_CASE("a fusion says what to write, and an estimate gets a kernel whose code is shown") {
    User user;
    user.open(user.file("net.py", "import torch\n"
                                  "class Net(torch.nn.Module):\n"
                                  "    def forward(self, x):\n"
                                  "        return x * x.sigmoid() * x.flip(0)\n"
                                  "def build():\n"
                                  "    return Net(), (torch.randn(4, 8),)\n") +
              ":build");
    user.clickRow(user.row("swiglu"));
    CHECK_THAT(user.details(), ContainsSubstring("F.silu(x)") && ContainsSubstring("Generate kernels"));
    user.the<QAction>("kernels").trigger();
    user.press(Qt::Key_F6);
    user.clickRow(user.row("swiglu"));
    CHECK_THAT(user.details(),
               ContainsSubstring("Verified, as a generated kernel") && ContainsSubstring("out_ptr0"));
    user.the<QAction>("whatToWrite").trigger();
    user.wait();
    CHECK_THAT(user.the<QTextBrowser>("advice").toPlainText().toStdString(),
               ContainsSubstring("net.py:4, once"));
}

TEST_CASE("a whole task: open, find, fuse, undo, verify, export, save and reopen") {
    User user;
    user.open("example:transformer");
    user.find("tanh");
    user.tick(user.row("gelu"));
    user.tick(user.row("attention"));
    CHECK(planOf(user).size() == 4);
    user.press(Qt::CTRL | Qt::Key_Z);
    user.press(Qt::CTRL | Qt::Key_Z);
    CHECK(planOf(user).empty());
    user.press(Qt::CTRL | Qt::SHIFT | Qt::Key_Z);
    const Plan plan = planOf(user);
    CHECK(plan.size() == 2);

    user.press(Qt::Key_F6);
    CHECK_THAT(user.text("totals"), ContainsSubstring("Verified: error"));
    CHECK(FusionList::rowOf(&user.row("gelu"))->result == "verified");
    user.exportTo(user.scratch("fused"));
    CHECK_THAT(readFile(user.scratch("fused.svg")), ContainsSubstring("gelu"));

    user.press(Qt::CTRL | Qt::Key_Q);
    user.answer("Cancel");
    CHECK(user.window.isVisible());
    user.press(Qt::CTRL | Qt::Key_Q);
    user.answer("Save");
    user.chooseFile(user.scratch("net"));
    CHECK_FALSE(user.window.isVisible());

    User later;
    later.open(user.scratch("net.fsr"));
    CHECK(planOf(later) == plan);
    CHECK(later.document().options().view.opened == user.document().options().view.opened);
    later.press(Qt::Key_F6);
    CHECK_FALSE(later.document().hasRunModel()); // A stored proof is no leave to run its code.
    later.answer("Run it");
    CHECK_THAT(later.text("totals"), ContainsSubstring("Verified: error"));
}

TEST_CASE("Ctrl+G makes a group, or says why not") {
    User user;
    user.open("example:resnet");
    user.click("conv2d 7×7 /2");
    user.click("relu", Qt::ControlModifier);
    user.press(Qt::CTRL | Qt::Key_G);
    CHECK_THAT(user.error(), ContainsSubstring("re-enters through batch_norm"));
    CHECK_FALSE(user.document().hasUnsavedWork());

    user.click("batch_norm", Qt::ControlModifier);
    user.press(Qt::CTRL | Qt::Key_G);
    CHECK(user.error().empty());
    CHECK_THAT(user.text("totals"), ContainsSubstring("→"));
    user.press(Qt::Key_F2);
    QTest::keyClicks(user.the<QDialog>().findChild<QLineEdit*>(), "<b>stem");
    user.answer("OK");
    user.click("<b>stem");
    CHECK_THAT(user.details(), ContainsSubstring("<b>stem"));
    user.press(Qt::CTRL | Qt::SHIFT | Qt::Key_G);
    CHECK(user.box("relu"));
    user.press(Qt::CTRL | Qt::Key_Z);
    CHECK(user.box("<b>stem"));
}

TEST_CASE("find takes a fused op by the name that its box has, for as long as it has that") {
    User user;
    user.open("example:resnet");
    user.tick(user.row("conv + bn + relu", "conv1"));
    user.find("batch_norm + relu");
    CHECK(user.text("hits") == "1 of 1");
    CHECK(user.canvas().selection() == user.box("conv2d 7×7 /2 + batch_norm + relu"));
    user.tick(user.row("conv + bn + relu", "conv1"));
    CHECK(QTest::qWaitFor([&] { return user.text("hits") == "No match"; }, testing::patience));

    user.tick(user.row("conv + bn + relu", "conv1"));
    user.find("batch_norm");
    CHECK(user.text("hits") == "1 of 20"); // The fused one counts once.
}

TEST_CASE("find lists a fused op with its own shape, and not that of its first part") {
    User user;
    user.open("example:transformer");
    user.tick(user.row("attention"));
    user.find("aten::softmax");
    const QTreeWidgetItem& hit = *user.the<QTreeWidget>("results").topLevelItem(0);
    CHECK(hit.text(0).toStdString() == "attention");
    CHECK(hit.text(2).toStdString() == "1×4×16×32"); // 4 heads share 128 features.
}

TEST_CASE("side by side scrolls, zooms, opens and folds in step") {
    User user;
    user.open("example:resnet");
    user.tick(user.row("layer1.0.conv1"));
    user.press(Qt::CTRL | Qt::Key_Backslash);
    auto& twin = user.the<Canvas>("twin");
    user.click({Control::Kind::Opener, user.box("layer2")});
    const auto titlesOf = [](const View& view) {
        std::vector<std::string> titles;
        for (const BoxId id : view.ids()) {
            if (view[id].kind == BoxKind::OpenLayer || view[id].contents) {
                titles.push_back(labelOf(view, id).title.left);
            }
        }
        return titles;
    };
    CHECK(titlesOf(twin.picture()->scene.view) == titlesOf(user.scene().view));

    const NodeId layer3 = user.document().picture()->recorded(user.scene().view[user.box("layer3")].node);
    const auto placeOn = [&](const Canvas& side) {
        return side.toScreen(side.picture()->scene.rect(side.picture()->boxOf(layer3)).centre());
    };
    twin.centreOn(twin.picture()->scene.rect(twin.picture()->boxOf(layer3)).centre());
    twin.zoomBy(1.3);
    CHECK(user.canvas().scale() == twin.scale());
    CHECK((placeOn(twin) - placeOn(user.canvas())).manhattanLength() <= 3);
}

TEST_CASE("the split view links its selections") {
    User user;
    user.open("example:resnet");
    user.press(Qt::CTRL | Qt::SHIFT | Qt::Key_A);
    user.press(Qt::CTRL | Qt::Key_Backslash);
    user.click("conv2d 7×7 /2 + batch_norm + relu");
    const auto& twin = user.the<Canvas>("twin");
    REQUIRE(twin.selection());
    CHECK(twin.picture()->graph().name(twin.picture()->scene.view[twin.selection()].node) == "aten::conv2d");
}

TEST_CASE("random actions, with Stop and closing during work, leave the picture true to the plan") {
    const unsigned seed = GENERATE(range(0U, 6U));
    CAPTURE(seed);
    std::mt19937 dice(seed);
    const auto roll = [&](int sides) {
        return static_cast<int>(dice() % static_cast<unsigned>(std::max(sides, 1)));
    };
    User user;
    user.open(seed % 2 == 0 ? "example:transformer" : "example:resnet");
    const QStringList names =
        QString(
            "undo redo stopWork fuseAll fuseNone repeats group group ungroup split deeper shallower only "
            "fold "
            "hideViews tensors sideways outlines back toggle toggleAll upstream downstream peak fit zoomIn "
            "findNext verify again copyImage nextFusion previousFusion tick forward")
            .split(' ');
    const auto act = [&] {
        auto& canvas = user.the<Canvas>(roll(5) == 0 ? "twin" : "canvas");
        const QPoint point(roll(canvas.width()), roll(canvas.height()));
        auto& tree = user.the<QTreeView>(roll(3) == 0 ? "layers" : "fusions");
        const QModelIndex top = tree.model()->index(roll(std::min(4, tree.model()->rowCount())), 0);
        const QModelIndex row = tree.model()->index(roll(tree.model()->rowCount(top)), 0, top);
        switch (roll(12)) {
        case 0:
            return QTest::mouseClick(&canvas, Qt::LeftButton,
                                     roll(2) == 0 ? Qt::ControlModifier : Qt::NoModifier, point);
        case 1:
            return QTest::mouseDClick(&canvas, Qt::LeftButton, {}, point);
        case 2:
            return QTest::keyClick(&canvas, static_cast<Qt::Key>(Qt::Key_Left + roll(4)), Qt::ShiftModifier);
        case 3:
            return tree.setCurrentIndex(row);
        case 4:
            return static_cast<void>(tree.model()->setData(row, roll(2) * Qt::Checked, Qt::CheckStateRole));
        case 5:
            return user.the<QLineEdit>("filter").setText(roll(2) == 0 ? "" : "conv");
        case 6:
            return roll(8) == 0 ? user.document().compareWith({FUSESCOPE_TESTS "/fixtures/format-1.fsr"})
                                : void();
        default:
            return user.the<QAction>(qPrintable(names[roll(static_cast<int>(names.size()))])).trigger();
        }
    };
    for (int step = 0; step < 300; ++step) {
        act();
        if (QWidget* menu = QApplication::activePopupWidget()) {
            menu->close();
        }
        QTest::qWait(roll(3) * roll(6));
    }
    user.wait();
    if (!user.document().comparison()) {
        CHECK(runningOpCount(user.document().picture()->graph()) == user.document().draft()->opsAfter);
    }
    CHECK(user.canvas().picture() == user.document().picture());
    user.the<QAction>("verify").trigger();
    user.the<QAction>("deeper").trigger();
    CHECK(user.document().isBusy()); // And so the window goes.
}

TEST_CASE("a search that was stopped is offered again") {
    User user;
    QObject::connect(
        &user.document(), &Document::pictureChanged, &user.window, [&] { user.document().stop(); },
        Qt::SingleShotConnection);
    user.open("example:resnet");
    CHECK(user.text("answer") == "Not searched for fusions");
    user.clickButton("search");
    CHECK(user.text("answer") == "Nothing is fused yet");
    CHECK(user.the<QWidget>("search").isHidden());
}

TEST_CASE("a large recording shows ticks on its own ops, until they are wanted as fused ops") {
    User user;
    const auto record = [&](const std::string& copies) {
        user.document().open({.source = user.file("long.py", R"(import torch
from torch import nn
class Gate(nn.Module):
    def forward(self, x):
        return (x * x.sigmoid()).flip(0)
def build():
    return nn.Sequential(*[Gate()] * )" + copies + "), (torch.ones(2),)\n") +
                                        ":build"});
        user.wait();
    };
    record("2");
    CHECK(user.the<QAction>("fused").isChecked());
    record("17_000");
    user.showDepth(2);
    const auto opsDrawn = [&] { return user.document().picture()->graph().ops().size(); };
    const auto chips = [&] {
        std::vector<std::pair<RegionState, std::size_t>> all;
        for (const Mark& mark : user.scene().view.marks.all) {
            all.emplace_back(mark.region.state, mark.ids.size());
        }
        return all;
    };
    user.tick(user.row("silu"));
    user.document().edit(edits::tick({5'000}, false));
    user.wait();
    const decltype(chips()) wanted{
        {RegionState::Fused, 5'000}, {RegionState::Fused, 11'999}, {RegionState::Proposed, 1}};
    CHECK(chips() == wanted);
    CHECK(opsDrawn() == 51'000);
    CHECK(user.row("silu").checkState(0) == Qt::PartiallyChecked);
    CHECK(user.row("0 #3").checkState(0) == Qt::Checked);
    // Each silu removes one op, and no longer writes and reads two floats.
    CHECK_THAT(user.text("totals"), ContainsSubstring("51,000 → 34,001 ops, and an estimated 272 kB less"));

    user.press(Qt::CTRL | Qt::Key_Backslash);
    CHECK(opsDrawn() == 34'001);
    user.press(Qt::CTRL | Qt::Key_Backslash);
    CHECK(opsDrawn() == 51'000);
    user.the<QAction>("fused").trigger();
    user.wait();
    CHECK(opsDrawn() == 34'001);
    CHECK(chips() == wanted);
    user.the<QAction>("fused").trigger();
    user.document().open({"example:resnet"});
    user.wait();
    CHECK(user.the<QAction>("fused").isChecked());
}

TEST_CASE("showing only a layer that is fused away shows the layer around it") {
    User user;
    user.open("example:resnet");
    PictureOptions options = user.document().options();
    options.view.only = "bn1";
    user.document().setOptions(options);
    user.document().edit(edits::tickAll(true));
    user.wait();
    CHECK(std::ranges::count(user.scene().view.boxes, BoxKind::Op, &Box::kind) > 0);
}
