// Someone at the real window, with a mouse, a keyboard and a scratch folder.
#pragma once

#include "graph/core/files.h"
#include "ui/canvas/canvas.h"
#include "ui/window/main_window.h"

#include <QLineEdit>
#include <QTemporaryDir>
#include <QTest>
#include <QTreeView>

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
    /// The row of a rule in the fusion table, or of one of its candidates.
    QModelIndex row(const char* rule, std::optional<int> candidate = {});
    std::string text(const char* label);
    std::string details();
    /// What the banner says, if it shows.
    std::string error();

    // Each of these returns once the work that it started is done.
    void wait();
    void open(const std::string& source);
    void press(QKeyCombination keys);
    void click(std::string_view title, Qt::KeyboardModifiers modifiers = {});
    void doubleClick(std::string_view title);
    void clickRow(QAbstractItemView& view, const QModelIndex& index, int x);
    void tick(const QModelIndex& index) { clickRow(the<QTreeView>("fusions"), index, 9); }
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
