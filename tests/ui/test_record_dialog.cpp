// What the Record dialog offers, and the request that it makes.
#include "tests/ui/user.h"
#include "ui/window/record_dialog.h"

#include <QComboBox>
#include <QCompleter>

#include <catch2/generators/catch_generators.hpp>

using namespace fusescope;
using testing::patience;
using testing::User;

TEST_CASE("the record dialog completes the names of a library's models") {
    User user;
    user.press(Qt::CTRL | Qt::Key_R);
    auto& source = user.the<QLineEdit>("source");
    CHECK(user.the<RecordDialog>().focusWidget() == &source);
    QTest::keyClicks(&source, "vision:densenet12");
    CHECK(QTest::qWaitFor(
        [&] { return source.completer()->currentCompletion() == "torchvision:densenet121"; }, patience));
}

TEST_CASE("the record dialog lists the environments around a model, and passes on its arguments") {
    User user;
    std::filesystem::create_directories(user.scratch(".venv/lib/python3.13/site-packages/torch"));
    std::filesystem::create_directories(user.scratch(".venv/bin"));
    std::filesystem::create_directories(user.scratch("venv/bin"));
    user.file(".venv/lib/python3.13/site-packages/torch/version.py", "__version__ = '2.9.0+cu128'\n");
    const QString python = QString::fromStdString(user.file(".venv/bin/python", ""));
    const QString withoutTorch = QString::fromStdString(user.file("venv/bin/python", ""));
    const RecordDialog dialog({.source = user.file("net.py", "import torch\n"),
                               .init = {"depth=2", "act=relu"},
                               .kwargs = {"use_cache=False"}},
                              {});
    const auto* pythons = dialog.findChild<QComboBox*>("python");
    CHECK(pythons->itemText(pythons->findData(python)).startsWith("torch 2.9.0+cu128 in "));
    CHECK(pythons->findData(withoutTorch) == -1);
    CHECK(dialog.request().python.empty());
    CHECK(dialog.request().init == std::vector<std::string>{"depth=2", "act=relu"});
    CHECK(dialog.request().kwargs == std::vector<std::string>{"use_cache=False"});
}

TEST_CASE("the record dialog keeps a move to the CPU") {
    const bool moves = GENERATE(false, true);
    Request request{.source = "example:resnet"};
    request.movesToCpu = moves;
    CHECK(RecordDialog(request, {}).request().movesToCpu == moves);
}

TEST_CASE("the record dialog does not pass one file's trust on to another") {
    Request request{.source = "one.pt"};
    request.trust = true;
    const RecordDialog dialog(request, {});
    CHECK(dialog.request().trust);
    dialog.findChild<QLineEdit*>("source")->setText("another.pt");
    CHECK_FALSE(dialog.request().trust);
}

TEST_CASE("the record dialog asks for pretrained weights only where a library has them") {
    const RecordDialog dialog({.source = "torchvision:resnet18", .pretrained = true}, {});
    for (const auto& [source, has] : {std::pair("net.pt2", false),
                                      {"timm:resnet18", true},
                                      {"example:resnet", false},
                                      {"hf:gpt2", true}}) {
        dialog.findChild<QLineEdit*>("source")->setText(source);
        CHECK(dialog.request().pretrained == has);
    }
}
