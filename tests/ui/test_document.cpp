#include "graph/api/illustrator.h"
#include "graph/api/kept_work.h"
#include "graph/api/layout_helper.h"
#include "graph/core/files.h"
#include "launch/opening.h"
#include "tests/graph/geometry_checks.h"
#include "tests/graph/sketch.h"
#include "ui/canvas/painter_surface.h"
#include "ui/document/script_scan.h"

#include <QFontInfo>
#include <QFontMetricsF>
#include <QTemporaryDir>

#include "launch/installation.h"
#include "ui/document/document.h"
#include <QTest>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators_range.hpp>
#include <catch2/matchers/catch_matchers_container_properties.hpp>

using namespace fusescope;
using Catch::Matchers::IsEmpty;

namespace {

void checkEveryDepth(const std::string& source) {
    const auto quiet = [](const std::string&) {};
    const auto graph = openSource({source}, {quiet, quiet}).graph;
    std::vector<std::string> misfits;
    const Choices choices = Choices::find(graph, {}, nullptr, misfits);
    Illustrator illustrator(graph, installation().layout);
    for (const std::uint32_t depth : {0U, 1U, 2U, 3U, ViewOptions::allDepths}) {
        for (const bool fused : {false, true}) {
            CAPTURE(source, depth, fused);
            const Picture picture = illustrator.draw({{.depth = depth}, !fused, fused}, choices);
            CHECK(picture.warning().empty());
            CHECK_THAT(testing::faultsOf(picture.scene), IsEmpty());
        }
    }
}

void settle(const Document& document) {
    REQUIRE(QTest::qWaitFor([&] { return !document.isBusy(); }, 60'000));
}

/// Saves a recording of an example in the folder, and returns its path.
std::string savedExample(const QTemporaryDir& folder) {
    const auto quiet = [](const std::string&) {};
    const std::string path = folder.filePath("net.fsr").toStdString();
    writeFile(path, openSource({"example:resnet"}, {quiet, quiet}).bytes);
    return path;
}

} // namespace

TEST_CASE("shapes are read as people type them") {
    for (const char* text :
         {"1x3x224x224", "1,3,224,224", "(1, 3, 224, 224)", "[1, 3, 224, 224,]", " 1 X 3 X 224 X 224 ",
          "1×3×224×224", "1 3 224 224", "torch.Size([1, 3, 224, 224])"}) {
        CAPTURE(text);
        CHECK(parseInput(text).shape == Shape{1, 3, 224, 224});
    }
    for (const char* text :
         {"input_ids=2x16:int64", "input_ids = (2, 16) : long", "input_ids=2x16:torch.int64"}) {
        const InputSpec spec = parseInput(text);
        CHECK(std::tie(spec.name, spec.shape, spec.dtype) == std::tuple("input_ids", Shape{2, 16}, "int64"));
    }
    CHECK(parseInput("()").shape.empty());
    for (const char* text :
         {"", "1x", "1x-3", "2.5x3", "batch x 3", "1x3:floot", "99999999999x99999999999"}) {
        CAPTURE(text);
        CHECK_THROWS_AS(parseInput(text), UsageError);
    }
}

TEST_CASE("random graphs are drawn without faults through Graphviz") {
    const unsigned seed = GENERATE(range(100U, 130U));
    CAPTURE(seed);
    const Picture picture = Illustrator(testing::Sketch::random(seed, 60), installation().layout)
                                .draw({{.depth = ViewOptions::allDepths}});
    CHECK(picture.warning().empty());
    CHECK_THAT(testing::faultsOf(picture.scene), IsEmpty());
}

TEST_CASE("the examples are drawn without faults, at every depth") {
    checkEveryDepth(GENERATE("example:resnet", "example:transformer", "example:qat"));
}

// tests/recorder/test_corpus.py runs this on each model that it records.
TEST_CASE("a given recording is drawn without faults", "[.given]") {
    checkEveryDepth(qEnvironmentVariable("FUSESCOPE_RECORDING").toStdString());
}

TEST_CASE("a layout helper that crashes, hangs, babbles or is missing gives no answer") {
    const QTemporaryDir folder;
    const std::string program = folder.filePath("helper").toStdString();
    if (const std::string body = GENERATE("kill -SEGV $$", "exec sleep 60", "echo nonsense", "");
        !body.empty()) {
        writeFile(program, "#!/bin/sh\nread line\n" + body + "\n");
        std::filesystem::permissions(program, std::filesystem::perms::owner_all);
    }
    LayoutHelper helper({program}, {}, std::chrono::milliseconds(100));
    CHECK_FALSE(helper.place({{{10, 0}, {10, 0}}, {}}));
}

TEST_CASE("the built-in metrics are those of the font that Qt loads") {
    const Font font{12, GENERATE(false, true)};
    const QFont loaded = diagramQFont(font, 100);
    REQUIRE(QFontInfo(loaded).family().startsWith(diagramFont));
    for (char c = ' '; c <= '~'; ++c) {
        const double real = QFontMetricsF(loaded).horizontalAdvance(QLatin1Char(c)) / 100;
        CHECK(textWidth({&c, 1}, font) >= real);
        CHECK(textWidth({&c, 1}, font) <= real * 1.06);
    }
}

TEST_CASE("a Python file's models are read from its syntax, and not from its comments or strings") {
    const QByteArray source = "\xEF\xBB\xBF"
                              R"(import torch.nn as nn
NOTE = """
class Quoted(nn.Module):
    pass
"""
class Stem(
    nn.Module,  # (a comment with a bracket)
):
    def __init__(self):
        # self.old = nn.Linear(7, 7)
        self.conv = nn.Conv2d(in_channels=1, out_channels=8, kernel_size=3)
class Net(nn.Module):
    def __init__(self):
        self.stem = Stem()
model: nn.Module = Net().eval()
def build(width=4):
    return Net(), (example,)
def helper(x):
    return Net()
open("ran", "w")
)";
    for (const QByteArray& saved : {source, QByteArray(source).replace("\n", "\r\n")}) {
        QStringList found;
        for (const ScannedModel& model : scanScript(saved)) {
            found << model.name + " " + model.input;
        }
        CHECK(found.join(", ").toStdString() == "model 1x1x28x28, build , Net 1x1x28x28, Stem 1x1x28x28");
    }
    CHECK_FALSE(std::filesystem::exists("ran"));
    CHECK(scanScript("class Broken(nn.Module:").empty());
}

TEST_CASE("the first picture comes before the fusions, and an edit waits for them") {
    Document document;
    std::vector<std::size_t> candidates;
    QObject::connect(&document, &Document::pictureChanged, [&] {
        candidates.push_back(document.draft()->fusions().candidates.size());
        if (candidates.size() == 1) {
            document.edit([](Choices& choices, const auto&) { choices.plan = choices.fusions->defaultPlan; });
        }
    });
    document.open({"example:resnet"});
    REQUIRE(QTest::qWaitFor([&] { return !document.isBusy(); }, 60'000));
    REQUIRE(candidates.size() == 2);
    CHECK(candidates.front() == 0);
    CHECK(document.draft()->choices.plan.size() >= 20);
}

TEST_CASE("a recording past the limit is searched only when its fusions are needed") {
    Document document(10);
    const auto settles = [&] { return QTest::qWaitFor([&] { return !document.isBusy(); }, 60'000); };
    document.open({"example:resnet"});
    REQUIRE(settles());
    CHECK(document.picture());
    CHECK_FALSE(document.isSearched());
    std::size_t found = 0;
    CHECK(document.awaitsSearch([&] { found = document.draft()->fusions().candidates.size(); }));
    REQUIRE(settles());
    CHECK(found >= 20);
    CHECK_FALSE(document.awaitsSearch());
}

TEST_CASE("saving keeps a copy of work that names a rule which this version lacks") {
    const QTemporaryDir folder;
    const std::string path = savedExample(folder);
    const std::string work = R"({"format": 1, "rules": ["-newer-rule"], "fusions": []})";
    writeFile(workFileOf(path), work);
    Document document;
    document.open({path});
    settle(document);
    document.saveWork(path);
    settle(document);
    CHECK(readFile(workFileOf(path) + ".broken") == work);
}

TEST_CASE("saving writes a recording whose file has gone, or that is saved as a replaced one") {
    const QTemporaryDir folder;
    const std::string path = savedExample(folder);
    const std::string bytes = readFile(path);
    Document document;
    document.open({path});
    settle(document);
    const bool isReplaced = GENERATE(false, true);
    isReplaced ? writeFile(path, "another") : static_cast<void>(std::filesystem::remove(path));
    document.saveWork(path, {}, isReplaced);
    settle(document);
    CHECK((readFile(path) == bytes));
}

TEST_CASE("ticks that are made while the model is recorded again are kept") {
    Document document;
    document.open({"example:resnet"});
    settle(document);
    document.open({"example:resnet"});
    document.edit(edits::tickAll(true));
    settle(document);
    CHECK(document.draft()->choices.plan == document.draft()->fusions().defaultPlan);
    CHECK(document.hasUnsavedWork());
}

TEST_CASE("a comparison that cannot be drawn is dropped, so that later pictures can be") {
    Document document;
    document.open({"example:resnet"});
    settle(document);
    PictureOptions options = document.options();
    options.view.only = "layer1";
    document.setOptions(options);
    settle(document);
    if (GENERATE(false, true)) {
        document.compareWith({"example:resnet"});
        settle(document);
    }
    document.compareWith({"example:transformer"});
    settle(document);
    options.view.depth = 3;
    document.setOptions(options);
    settle(document);
    CHECK(document.picture()->scene.view.options.depth == 3U);
}

TEST_CASE("the patterns that open and close layers are saved with the view") {
    const QTemporaryDir folder;
    const std::string path = folder.filePath("net.fsr").toStdString();
    writeWork(path, {.view = ViewOptions{.openPatterns = {"layer*"}, .closePatterns = {"*.0", "Block"}}});
    const ViewOptions view = readWork(path).value().view.value();
    CHECK(view.openPatterns == std::vector<std::string>{"layer*"});
    CHECK(view.closePatterns == std::vector<std::string>{"*.0", "Block"});
}

TEST_CASE("saving puts no plan beside a recording that another program has replaced") {
    const QTemporaryDir folder;
    const std::string path = savedExample(folder);
    Document document;
    document.open({path});
    settle(document);
    std::string cause;
    QObject::connect(&document, &Document::failed, [&](const Error& error) { cause = error.cause(); });
    writeFile(path, "another");
    document.saveWork(path);
    settle(document);
    CHECK(cause.find("replaced") != std::string::npos);
    CHECK(readFile(path) == "another");
    CHECK_FALSE(std::filesystem::exists(workFileOf(path)));
}

TEST_CASE("saving does not overwrite the plan that another window has saved") {
    const QTemporaryDir folder;
    const std::string path = savedExample(folder);
    std::array windows{Document(), Document()};
    for (Document& document : windows) {
        document.open({path});
        settle(document);
    }
    std::string cause;
    QObject::connect(windows.data(), &Document::failed, [&](const Error& error) { cause = error.cause(); });
    for (const bool ticks : {false, true}) { // Its own saves do not stop it.
        windows[1].edit(edits::tickAll(ticks));
        settle(windows[1]);
        windows[1].saveWork(path);
        settle(windows[1]);
        CHECK_FALSE(windows[1].hasUnsavedWork());
    }
    const std::string theirs = readFile(workFileOf(path));
    windows[0].saveWork(path);
    settle(windows[0]);
    CHECK(cause.find("another window") != std::string::npos);
    CHECK(readFile(workFileOf(path)) == theirs);
    windows[0].saveWork(path, {}, true);
    settle(windows[0]);
    CHECK(readFile(workFileOf(path)) != theirs);
}
