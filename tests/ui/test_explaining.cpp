// What the window shows of torch.compile, of a training step, and of two models' values.
#include "tests/ui/user.h"
#include "ui/panels/change_list.h"
#include "ui/window/export_dialog.h"
#include "ui/window/record_dialog.h"

#include <QAction>
#include <QComboBox>

#include <QLabel>
#include <catch2/matchers/catch_matchers_string.hpp>

using namespace fusescope;
using Catch::Matchers::ContainsSubstring;
using testing::User;

TEST_CASE("a kernel's code is a click away, and a switch brings the fusions back") {
    User user;
    user.open(FUSESCOPE_TESTS "/fixtures/compiled.fsr");
    CHECK_THAT(user.details(),
               ContainsSubstring("4 graphs, 1 graph break") && ContainsSubstring("Data-dependent branching"));
    user.showDepth(ViewOptions::allDepths);
    user.click({Control::Kind::Chip, user.region("layer_norm")});
    CHECK_THAT(user.details(),
               ContainsSubstring("A kernel that Inductor generated") && ContainsSubstring("extern \"C\""));
    user.find("gt");
    CHECK_THAT(user.details(), ContainsSubstring("then a break") && ContainsSubstring("torch.cond"));

    user.the<QAction>("compiled").trigger();
    user.wait();
    CHECK_FALSE(user.region("library"));
    CHECK(user.region("linear + relu"));
}

TEST_CASE("ticks replace the kernels, and reach the web page, though they are not drawn as fused ops") {
    User user;
    user.open(FUSESCOPE_TESTS "/fixtures/compiled.fsr");
    user.showDepth(ViewOptions::allDepths);
    user.the<QAction>("fused").trigger();
    user.document().edit(edits::tickAll(true));
    user.wait();
    CHECK(user.document().picture()->shown->stage.matchCount == 0);
    const View& view = user.scene().view;
    REQUIRE(user.region("linear + relu"));
    CHECK(view.marks.all[view[user.region("linear + relu")].mark].region.state == RegionState::Fused);

    CHECK(Exhibit(user.document(), Theme::light()).writeTo(user.scratch("net.html")).empty());
    // The page's looks are as recorded, with fusions marked, and fused.
    CHECK_THAT(readFile(user.scratch("net.html")), ContainsSubstring(R"("firstLook":2)"));
}

TEST_CASE("the toolbar chooses the phase of a training step") {
    User user;
    user.open(FUSESCOPE_TESTS "/fixtures/step.fsr");
    CHECK_THAT(user.details(), ContainsSubstring("optimizer state"));
    CHECK(user.the<QLabel>("layersNote").text() == "Forward and backward together");
    user.showDepth(ViewOptions::allDepths);
    CHECK_FALSE(user.box("tanh_backward"));
    QTest::keyClick(&user.the<QComboBox>("phases"), Qt::Key_Down);
    user.wait();
    CHECK_FALSE(user.box("tanh"));
    user.click("tanh_backward");
    CHECK_THAT(user.details(), ContainsSubstring("the backward of tanh"));
}

TEST_CASE("comparing values leads to the op where two models part") {
    User user;
    const std::string script =
        user.file("nets.py", "import torch\nfrom torch import nn\n"
                             "def net(eps=1e-5):\n    torch.manual_seed(0)\n"
                             "    layers = nn.Linear(8, 8), nn.LayerNorm(8, eps), nn.Tanh()\n"
                             "    return nn.Sequential(*layers), (torch.randn(4, 8),)\n"
                             "def port():\n    return net(0.5)\n");
    user.open(script + ":port");
    user.the<QAction>("compareValues").trigger();
    user.the<QLineEdit>("source").setText(QString::fromStdString(script + ":net"));
    user.the<RecordDialog>().accept();
    user.wait();
    auto& changes = user.the<ChangeList>();
    const QList<QTreeWidgetItem*> rows = changes.findItems("they part at", Qt::MatchExactly);
    REQUIRE(rows.size() == 1);
    user.clickRow(*rows.front());
    CHECK_THAT(user.details(), ContainsSubstring("aten::layer_norm"));
}

TEST_CASE("in the split view, Fit shows both pictures whole, and an export names them") {
    User user;
    user.open("example:resnet");
    user.showDepth(ViewOptions::allDepths);
    user.clickButton("fuseAll");
    user.press(Qt::CTRL | Qt::Key_Backslash);
    QTest::keyClick(&user.canvas(), Qt::Key_Space);
    for (const char* name : {"canvas", "twin"}) {
        const Canvas& side = user.the<Canvas>(name);
        const Rect& bounds = side.picture()->scene.bounds();
        CHECK(side.viewport().area.y <= bounds.y + 1);
        CHECK(side.viewport().area.y + side.viewport().area.height >= bounds.y + bounds.height - 1);
    }
    user.exportTo(user.scratch("both"));
    CHECK_THAT(readFile(user.scratch("both.svg")),
               ContainsSubstring(">original: ") && ContainsSubstring(">fused: "));
}

TEST_CASE("the backward phase has the recording's warnings, and ends with the recording") {
    User user;
    user.open(FUSESCOPE_TESTS "/fixtures/step.fsr");
    QTest::keyClick(&user.the<QComboBox>("phases"), Qt::Key_Down);
    user.wait();
    CHECK_THAT(user.details(), !ContainsSubstring("returned no tensor"));
    user.open("example:resnet");
    CHECK(user.document().options().view.phases == Phases::Forward);
}

TEST_CASE("an op that only the other recording has is described, whatever its phase") {
    User user;
    user.open("example:qat");
    user.document().compareWith({FUSESCOPE_TESTS "/fixtures/step.fsr"});
    user.wait();
    const Graph& other = *user.document().comparison()->before->graph;
    for (const std::string name : {"tanh_backward", "tanh"}) {
        const auto op =
            std::ranges::find(other.ops(), "aten::" + name, [&](NodeId id) { return other.name(id); });
        REQUIRE(op != other.ops().end());
        emit user.the<ChangeList>().changeChosen(*op, {});
        user.wait();
        const Canvas& twin = user.the<Canvas>("twin");
        REQUIRE(twin.selection());
        CHECK(twin.picture()->recorded(twin.picture()->scene.view[twin.selection()].node) == *op);
        CHECK_THAT(user.details(), ContainsSubstring("aten::" + name));
    }
}
