// The window: the canvas, its panels, and the menus.
#pragma once

#include "ui/document/document.h"

#include <QMainWindow>
#include <QTimer>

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

    void open(const Request& request);
    [[nodiscard]] Document& document() { return document_; }

protected:
    void dragEnterEvent(QDragEnterEvent* event) override;
    void dropEvent(QDropEvent* event) override;
    void closeEvent(QCloseEvent* event) override;

private:
    void buildPanels();
    void buildMenus();
    void buildCentre();
    void buildStatusBar();
    void addHelp();
    QDockWidget* addPanel(const QString& title, QWidget* content, Qt::DockWidgetArea area);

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
    QTimer busyDelay_;
    bool mayClose_ = false;
};

} // namespace fusescope
