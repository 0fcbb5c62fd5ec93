// Someone at the real window, with a mouse, a keyboard and a scratch folder.
#pragma once

#include "graph/core/files.h"
#include "ui/canvas/canvas.h"
#include "ui/window/main_window.h"

#include <QLineEdit>
#include <QTemporaryDir>
#include <QTest>
#include <QTreeWidget>

#include <catch2/catch_test_macros.hpp>

namespace fusescope::testing {

constexpr int patience = 120'000;

class User {
public:
    /// Every item model of the window is under QAbstractItemModelTester.
    User();

    template <class Widget>
    Widget& the(const char* name = nullptr) {
        Widget* widget = name != nullptr ? window.findChild<Widget*>(name) : window.findChild<Widget*>();
        REQUIRE(widget != nullptr);
        return *widget;
    }
    Canvas& canvas() { return the<Canvas>("canvas"); }
    Document& document() { return window.document(); }
    const Scene& scene() { return document().picture()->scene; }

    BoxId box(std::string_view title);
    /// A point just inside the top of a box, which for a frame is not on any child.
    QPoint at(std::string_view title);
    /// The first row in the list of fusions with this title, and this in its place.
    QTreeWidgetItem& row(std::string_view title, std::string_view place = {});
    /// The region whose chip has this name.
    BoxId region(std::string_view label);
    std::string text(const char* label);
    std::string details();
    /// What the banner says, if it shows.
    std::string error();

    // Each of these returns once the work that it started is done.
    void wait();
    void open(const std::string& source);
    void showDepth(std::uint32_t depth);
    void press(QKeyCombination keys);
    void click(std::string_view title, Qt::KeyboardModifiers modifiers = {});
    void doubleClick(std::string_view title);
    void clickRow(QAbstractItemView& view, const QModelIndex& index, int x);
    void clickRow(QTreeWidgetItem& row, int x = 60);
    void tick(QTreeWidgetItem& row) { clickRow(row, 9); }
    void click(Control control);
    void clickButton(const char* name);
    /// In the menu that is open.
    void choose(const char* entry);
    void find(const char* query);
    /// In the dialog that is open.
    void answer(const char* button);
    void chooseFile(const std::string& path);
    void exportTo(const std::string& path);

    std::string scratch(const char* name) { return folder_.filePath(name).toStdString(); }
    std::string file(const char* name, std::string_view content);

    MainWindow window;

private:
    QTemporaryDir folder_;
};

} // namespace fusescope::testing
