// The window: the canvas, its panels, and the menus.
#pragma once

#include "ui/document/document.h"

#include <QMainWindow>

class QLabel;
class QPlainTextEdit;
class QStackedWidget;

namespace fusescope {

class Banner;
class FileCommands;
class FusionPanel;
class Navigator;
class Workspace;

class MainWindow : public QMainWindow {
    Q_OBJECT
public:
    MainWindow();
    MainWindow(const MainWindow&) = delete;
    MainWindow& operator=(const MainWindow&) = delete;
    ~MainWindow() override;

    /// Shows an empty window, which deletes itself when it is closed.
    static MainWindow* showNew();

    void open(const Request& request);
    [[nodiscard]] Document& document() { return document_; }

protected:
    void dragEnterEvent(QDragEnterEvent* event) override;
    void dropEvent(QDropEvent* event) override;
    void keyPressEvent(QKeyEvent* event) override;
    void closeEvent(QCloseEvent* event) override;
    void resizeEvent(QResizeEvent* event) override;

private:
    void buildPanels();
    void buildMenus();
    void buildCentre();
    void buildStatusBar();
    void addWindowCommands(QMenu& file);
    QDockWidget* addPanel(const QString& title, QWidget* content, Qt::DockWidgetArea area);

    /// Runs `then` and closes, once any unsaved work is saved or given up.
    void closeAfter(const std::function<void()>& then);
    void quit();
    void leaveHalfForThePicture();
    void onRecording();
    void showError(const Error& error);

    Document document_;
    Banner* banner_;
    QStackedWidget* pages_;
    Workspace* workspace_;
    FusionPanel* fusions_;
    QPlainTextEdit* log_;
    QLabel* overview_;
    Navigator* navigator_ = nullptr;
    FileCommands* files_ = nullptr;
    QList<QDockWidget*> panels_;

    bool mayClose_ = false;
};

} // namespace fusescope
