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
class Canvas;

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
    void buildCentre();
    void buildPanels();
    void buildStatusBar();
    void buildMenus();
    QDockWidget* addPanel(const QString& title, QWidget* content, Qt::DockWidgetArea area);

    void browse();
    void askForOptions(const QString& hint = {});
    void askWhereToSave(const QString& title, const QStringList& filters,
                        const std::function<void(std::string)>& save);
    void exportPicture();
    void saveRecording();
    void onRecording();
    void showError(const QString& cause, const QString& nextStep, bool aboutInputs);

    Document document_;
    Banner* banner_;
    QStackedWidget* pages_;
    Canvas* canvas_;
    QPlainTextEdit* log_;
    QLabel* overview_;
    QList<QDockWidget*> panels_;
    QList<QAction*> needRecording_;
    QTimer busyDelay_;
};

} // namespace fusescope
