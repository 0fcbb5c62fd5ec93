// Fusing, grouping, proving and keeping work in the real window.
#include "graph/analysis/cost.h"
#include "tests/ui/user.h"
#include "ui/panels/fusion_model.h"

#include <QApplication>
#include <QComboBox>
#include <QDialog>

#include <catch2/generators/catch_generators_range.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include <random>

using namespace fusescope;
using Catch::Matchers::ContainsSubstring;
using testing::User;

namespace {

const Plan& planOf(User& user) {
    return user.document().draft()->choices.plan;
}

} // namespace

TEST_CASE("ticking a candidate redraws it fused, with the candidate that it needs") {
    User user;
    user.open("example:resnet");
    CHECK(user.the<FusionModel>().rowCount(user.row("conv-bn")) == 20);
    CHECK(user.the<FusionModel>().rowCount() == std::ssize(allRules()) + 1); // And one for groups.
    CHECK_FALSE(user.scene().marks.outlines.empty());

    user.tick(user.row("conv-act", 0));
    CHECK(user.box("conv2d 7×7 /2 + batch_norm + relu"));
    CHECK(user.row("conv-bn", 0).data(Qt::CheckStateRole) == Qt::Checked);
    CHECK(user.row("conv-bn").data(Qt::CheckStateRole) == Qt::PartiallyChecked);

    user.tick(user.row("conv-bn", 0));
    CHECK(user.box("conv2d 7×7 /2"));
    CHECK(planOf(user).empty());

    user.tick(user.row("conv-bn", 1));
    user.tick(user.row("conv-bn", 1));
    user.press(Qt::CTRL | Qt::Key_Space);
    CHECK(planOf(user).size() == 8); // conv1 and bn1 of each block.
}

TEST_CASE("choosing a candidate opens the layers around it, even in a folded copy") {
    User user;
    user.open("example:resnet");
    user.clickRow(user.the<QTreeView>("fusions"), user.row("conv-bn", 3), 60);
    CHECK(user.scene().view[user.box("layer1.0–1")].kind == BoxKind::OpenLayer);
    CHECK_THAT(user.details(), ContainsSubstring("layer1.1") && ContainsSubstring("batch_norm"));
}

TEST_CASE("the filter finds blocked candidates by their reason") {
    User user;
    user.window.open({.source = "example:resnet", .training = true});
    user.wait();
    QTest::keyClicks(&user.the<QLineEdit>("filter"), "eval()");
    user.wait();
    CHECK(user.the<FusionModel>().rowCount() == 1);
    user.clickRow(user.the<QTreeView>("fusions"), user.row("conv-bn", 19), 60);
    CHECK_THAT(user.details(), ContainsSubstring("Blocked: batch_norm") && ContainsSubstring("in the way"));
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
    CHECK(user.row("gelu", 0).siblingAtColumn(FusionModel::Result).data().toString().startsWith("ok"));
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
    CHECK_FALSE(later.document().measured());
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

TEST_CASE("a damaged plan beside a recording is reported, and saving keeps a copy of it") {
    User user;
    user.file("net.plan.json", "{ mine");
    user.open(user.file("net.fsr", readFile(FUSESCOPE_TESTS "/fixtures/format-1.fsr")));
    CHECK_THAT(user.error(), ContainsSubstring("is not a plan"));
    user.press(Qt::CTRL | Qt::Key_S);
    const std::filesystem::directory_iterator files(user.scratch(""));
    CHECK(std::ranges::count(files, "{ mine", [](const auto& file) { return readFile(file.path()); }) == 1);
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
            "findNext verify again copyImage")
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
            return user.the<QComboBox>("status").setCurrentIndex(roll(6));
        case 6:
            return roll(8) == 0 ? user.document().compareWith({FUSESCOPE_TESTS "/fixtures/format-1.fsr"})
                                : void();
        default:
            return user.the<QAction>(qPrintable(names[roll(static_cast<int>(names.size()))])).trigger();
        }
    };
    for (int step = 0; step < 300; ++step) {
        act();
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
