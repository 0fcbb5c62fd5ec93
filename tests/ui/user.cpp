#include "tests/ui/user.h"

#include "graph/view/labels.h"
#include "ui/panels/fusion_model.h"

#include <QAbstractItemModelTester>
#include <QApplication>
#include <QFileDialog>
#include <QLabel>
#include <QPushButton>
#include <QTextBrowser>

namespace fusescope::testing {

User::User() {
    window.resize(1280, 800);
    window.show();
    window.activateWindow();
    REQUIRE(QTest::qWaitForWindowActive(&window));
    for (const QTreeView* tree : window.findChildren<QTreeView*>()) {
        if (!tree->inherits("QTreeWidget")) { // Its model is Qt's, and fails as it is destroyed.
            new QAbstractItemModelTester(tree->model(), QAbstractItemModelTester::FailureReportingMode::Fatal,
                                         tree->model());
        }
    }
}

BoxId User::box(std::string_view title) {
    for (const BoxId id : scene().view.ids()) {
        if (labelOf(scene().view, id).title.left == title) {
            return id;
        }
    }
    return {};
}

QPoint User::at(std::string_view title) {
    CAPTURE(title);
    REQUIRE(box(title));
    const Rect& rect = scene().rect(box(title));
    return canvas().toScreen({rect.centre().x, rect.y + 6}).toPoint();
}

QModelIndex User::row(const char* rule, std::optional<int> candidate) {
    const auto& model = the<FusionModel>();
    int found = 0;
    while (found < model.rowCount() && model.ruleAt(model.index(found, 0)) != rule) {
        ++found;
    }
    REQUIRE(found < model.rowCount());
    return candidate ? model.index(*candidate, 0, model.index(found, 0)) : model.index(found, 0);
}

std::string User::text(const char* label) {
    return the<QLabel>(label).text().toStdString();
}

std::string User::details() {
    return the<QTextBrowser>().toPlainText().toStdString();
}

std::string User::error() {
    return the<QLabel>("cause").isVisible() ? text("cause") : "";
}

void User::wait() {
    QTest::qWait(1);
    REQUIRE(
        QTest::qWaitFor([&] { return !document().isBusy() && !the<FusionModel>().isFiltering(); }, patience));
}

void User::open(const std::string& source) {
    window.open({source});
    wait();
}

void User::press(QKeyCombination keys) {
    window.activateWindow();
    REQUIRE(QTest::qWaitForWindowActive(&window));
    QTest::keyClick(&window, keys.key(), keys.keyboardModifiers());
    wait();
}

void User::click(std::string_view title, Qt::KeyboardModifiers modifiers) {
    QTest::mouseClick(&canvas(), Qt::LeftButton, modifiers, at(title));
    wait();
}

void User::doubleClick(std::string_view title) {
    QTest::mouseDClick(&canvas(), Qt::LeftButton, {}, at(title));
    wait();
}

void User::clickRow(QAbstractItemView& view, const QModelIndex& index, int x) {
    view.scrollTo(index);
    const QRect cell = view.visualRect(index);
    QTest::mouseClick(view.viewport(), Qt::LeftButton, {}, {cell.left() + x, cell.center().y()});
    wait();
}

void User::find(const char* query) {
    press(Qt::CTRL | Qt::Key_F);
    the<QLabel>("hits").clear();
    QTest::keyClicks(QApplication::focusWidget(), query);
    QTest::keyClick(QApplication::focusWidget(), Qt::Key_Return);
    REQUIRE(QTest::qWaitFor([&] { return !text("hits").empty(); }, patience));
    wait();
}

void User::answer(const char* button) {
    CAPTURE(button);
    REQUIRE(QApplication::activeModalWidget() != nullptr);
    const QList<QPushButton*> buttons = QApplication::activeModalWidget()->findChildren<QPushButton*>();
    const auto found =
        std::ranges::find(buttons, button, [](QPushButton* each) { return each->text().remove('&'); });
    REQUIRE(found != buttons.end());
    QTest::mouseClick(*found, Qt::LeftButton);
    wait();
}

void User::chooseFile(const std::string& path) {
    auto& name = the<QLineEdit>("fileNameEdit");
    name.setText(QString::fromStdString(path));
    QTest::keyClick(&name, Qt::Key_Return);
    REQUIRE(QTest::qWaitFor([&] { return window.findChild<QFileDialog*>() == nullptr; }));
    wait();
}

void User::exportTo(const std::string& path) {
    press(Qt::CTRL | Qt::Key_E);
    REQUIRE(QTest::qWaitFor([&] { return !the<QLabel>("preview").pixmap().isNull(); }, patience));
    answer("Export…");
    chooseFile(path);
}

std::string User::file(const char* name, std::string_view content) {
    writeFile(scratch(name), content);
    return scratch(name);
}

} // namespace fusescope::testing
