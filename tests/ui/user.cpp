#include "tests/ui/user.h"

#include "graph/view/labels.h"
#include "ui/panels/fusion_list.h"
#include "ui/panels/fusion_panel.h"

#include <QAbstractItemModelTester>
#include <QApplication>
#include <QFileDialog>
#include <QLabel>
#include <QMenu>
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
        if (scene().view[id].kind != BoxKind::Region && labelOf(scene().view, id).title.left == title) {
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

QTreeWidgetItem& User::row(std::string_view title, std::string_view place) {
    CAPTURE(title, place);
    QTreeWidgetItemIterator each(&the<FusionList>());
    while (*each != nullptr && (FusionList::rowOf(*each)->title != title ||
                                FusionList::rowOf(*each)->place.find(place) == std::string::npos)) {
        ++each;
    }
    REQUIRE(*each != nullptr);
    return **each;
}

BoxId User::region(std::string_view label) {
    const std::vector<Mark>& marks = scene().view.marks.all;
    const auto found = std::ranges::find(marks, label, [](const Mark& mark) { return mark.region.label; });
    return found != marks.end() ? found->frames.front() : BoxId();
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
        QTest::qWaitFor([&] { return !document().isBusy() && !the<FusionPanel>().isListing(); }, patience));
}

void User::open(const std::string& source) {
    window.open({source});
    wait();
}

void User::showDepth(std::uint32_t depth) {
    PictureOptions options = document().options();
    options.view.depth = depth;
    document().setOptions(options);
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

void User::clickRow(QTreeWidgetItem& row, int x) {
    clickRow(*row.treeWidget(), row.treeWidget()->indexFromItem(&row), x);
}

void User::click(Control control) {
    REQUIRE(control.box);
    const Point middle = rectOf(scene(), control).value().centre();
    if (!canvas().rect().adjusted(0, 0, 0, -100).contains(canvas().toScreen(middle).toPoint())) {
        canvas().centreOn(middle);
    }
    QTest::mouseClick(&canvas(), Qt::LeftButton, {}, canvas().toScreen(middle).toPoint());
    wait();
}

void User::clickButton(const char* name) {
    REQUIRE(the<QAbstractButton>(name).isVisible());
    QTest::mouseClick(&the<QAbstractButton>(name), Qt::LeftButton);
    wait();
}

void User::choose(const char* entry) {
    CAPTURE(entry);
    auto* menu = qobject_cast<QMenu*>(QApplication::activePopupWidget());
    REQUIRE(menu != nullptr);
    const QList<QAction*> actions = menu->actions();
    const auto found =
        std::ranges::find_if(actions, [&](const QAction* each) { return each->text().contains(entry); });
    REQUIRE(found != actions.end());
    menu->setActiveAction(*found);
    QTest::keyClick(menu, Qt::Key_Return);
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
    QTest::keyClick(&the<QLineEdit>("caption"), Qt::Key_Return);
    wait();
    chooseFile(path);
}

std::string User::file(const char* name, std::string_view content) {
    writeFile(scratch(name), content);
    return scratch(name);
}

} // namespace fusescope::testing
