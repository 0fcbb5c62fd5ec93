// The File menu: opening, recording, comparing, saving and exporting, without losing work.
#pragma once

#include "ui/document/document.h"

class QAction;
class QMenu;

namespace fusescope {

class Navigator;

class FileCommands : public QObject {
    Q_OBJECT
public:
    FileCommands(Document& document, Navigator& navigator, QMenu& menu, QWidget* window);

    /// Asks first if another source would replace unsaved work.
    void open(const Request& request);
    /// With the options that it last had. A Python file that is new here goes through the record dialog.
    void openSource(const std::string& source);
    void browse();
    void askForOptions(const Request& request, const QString& hint = {});
    /// Runs `then` at once if there is no unsaved work, and otherwise once it is saved or given up.
    void keepingWork(const std::function<void()>& then);

signals:
    void opening();

private:
    void save(bool elsewhere, const std::function<void()>& then = {});
    void compareValues();
    void recordAgain();
    /// What the Record dialog starts from: for a recording, the model that it names.
    [[nodiscard]] Request modelToRecord() const;
    void exportPicture();
    void listRecent(QMenu& menu);

    Document& document_;
    Navigator& navigator_;
    QWidget* window_;
};

} // namespace fusescope
