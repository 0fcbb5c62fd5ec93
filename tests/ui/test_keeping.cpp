// A plan and its timings outlast saving, restarting and recording again.
#include "graph/analysis/cost.h"
#include "graph/api/index.h"
#include "tests/ui/user.h"
#include "ui/window/recent.h"

#include <QSettings>
#include <catch2/matchers/catch_matchers_string.hpp>

using namespace fusescope;
using Catch::Matchers::ContainsSubstring;
using testing::User;

TEST_CASE("a fused op takes its parts' time until it is timed, and timings outlast saving and restarting") {
    QSettings().clear();
    User user;
    user.open("example:qat");
    CHECK(user.document().index()->times == "medians of 3 warm passes");
    const auto shownCost = [](User& who) {
        return who.document().picture()->shown->index->findings.costs.total;
    };
    const double whole = shownCost(user).time;
    user.press(Qt::CTRL | Qt::SHIFT | Qt::Key_A);
    CHECK(shownCost(user).time == whole);
    CHECK(shownCost(user).unfusedTime > 0);
    CHECK_THAT(user.details(), ContainsSubstring("have not been timed"));

    user.press(Qt::Key_F7);
    const std::string answer = user.text("answer");
    CHECK_THAT(answer, Catch::Matchers::Matches(R"((.*× (faster|slower), .*s to .*s)|No measurable gain.*)"));
    const Cost timed = shownCost(user);
    CHECK(timed.time != whole);
    user.press(Qt::Key_F8);
    user.answer("Save anyway…");
    user.chooseFile(user.scratch("fused.pt2"));
    CHECK(std::filesystem::exists(user.scratch("fused.pt2")));
    CHECK(user.text("answer") == answer);
    user.press(Qt::CTRL | Qt::Key_S);
    user.chooseFile(user.scratch("net"));
    CHECK_FALSE(user.document().hasUnsavedWork());

    REQUIRE(recentEntries().size() == 1);
    User later;
    later.window.open(recentEntries().front());
    later.wait();
    CHECK(later.text("answer") == answer);
    CHECK_THAT(later.text("totals"), ContainsSubstring("Timed on " + machineText({})));
    CHECK(shownCost(later).time == timed.time);

    later.press(Qt::Key_F5);
    later.answer("Run it");
    CHECK(later.document().opened()->wasRecordedNow());
    CHECK(later.document().draft()->choices.plan == user.document().draft()->choices.plan);
    CHECK(later.text("answer") == "Not timed yet");

    // They are not shown for another recording in that file.
    user.file("net.fsr", later.document().opened()->bytes);
    User other;
    other.open(user.scratch("net.fsr"));
    CHECK(other.text("answer") == "Not timed yet");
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

TEST_CASE("the plan outlasts a pass that fails before it reaches the fusions") {
    User user;
    const auto record = [&](const std::string& width) {
        user.open(user.file("net.py", "import torch\nfrom torch import nn\ndef build():\n"
                                      "    layers = nn.Linear(8, 8), nn.BatchNorm1d(8), nn.ReLU()\n"
                                      "    return nn.Sequential(*layers).eval(), (torch.ones(2, " +
                                          width + "),)\n") +
                  ":build");
    };
    record("8");
    user.document().edit(edits::tickAll(true));
    user.wait();
    const Plan ticked = user.document().draft()->choices.plan;
    REQUIRE_FALSE(ticked.empty());
    for (const char* wrong : {"77", "777"}) {
        record(wrong);
        REQUIRE(user.document().opened()->graph->info().failure);
        CHECK(user.document().hasUnsavedWork());
    }
    user.document().saveWork(user.scratch("failed.fsr"));
    user.wait();
    CHECK(readFile(user.scratch("failed.plan.json")).find("linear-bn") != std::string::npos);
    record("8");
    CHECK(user.document().draft()->choices.plan == ticked);
}

TEST_CASE("the plan outlasts a pass in training mode") {
    User user;
    user.open("example:resnet");
    user.document().edit(edits::tickAll(true));
    user.wait();
    const Plan ticked = user.document().draft()->choices.plan;
    user.document().open({.source = "example:resnet", .training = true});
    user.wait();
    CHECK(user.document().draft()->choices.plan != ticked);
    user.open("example:resnet");
    CHECK(user.document().draft()->choices.plan == ticked);
}

TEST_CASE("saving the fused model is not cut short by timing it, or by closing the window") {
    User user;
    user.open("example:qat");
    const Request model = modelBehind(*user.document().opened());
    user.document().prove(model, {.save = user.scratch("fused.pt2")});
    user.document().prove(model, {.times = true});
    CHECK_FALSE(user.window.close());
    user.answer("Cancel");
    CHECK(std::filesystem::exists(user.scratch("fused.pt2")));
}
