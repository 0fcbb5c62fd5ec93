#include "ui/window/file_commands.h"

#include "ui/canvas/painting.h"
#include "ui/panels/sheet.h"
#include "ui/window/actions.h"
#include "ui/window/dialogs.h"
#include "ui/window/export_dialog.h"
#include "ui/window/navigator.h"
#include "ui/window/recent.h"
#include "ui/window/record_dialog.h"

#include <QMenu>

namespace fusescope {
namespace {

const char* const openable = "Models and recordings (*.py *.pt *.pt2 *.pth *.fsr);;All files (*)";

} // namespace

FileCommands::FileCommands(Document& document, Navigator& navigator, QMenu& menu, QWidget* window)
    : QObject(window), document_(document), navigator_(navigator), window_(window) {
    const Actions file{menu, document};
    file.add("open", tr("&Open…"), QKeySequence::Open, [this] { browse(); });
    QMenu* recent = menu.addMenu(tr("Open r&ecent"));
    connect(recent, &QMenu::aboutToShow, this, [this, recent] { listRecent(*recent); });
    file.add("record", tr("&Record…"), Qt::CTRL | Qt::Key_R, [this] { askForOptions(modelToRecord()); });
    file.add("again", tr("Record &again"), Qt::Key_F5, [this] { recordAgain(); });
    file.addWhenOpen("compare", tr("&Compare with…"), Qt::CTRL | Qt::Key_D, [this] {
        askForFile(window_, tr("The earlier recording, or a model, which is run"), openable,
                   [this](const std::string& path) {
                       document_.compareWith(lastRequestIn(path).value_or(Request{path}));
                   });
    });
    file.addWhenOpen("compareRun", tr("Compare with another run…"), Qt::CTRL | Qt::SHIFT | Qt::Key_D, [this] {
        auto* dialog = new RecordDialog(
            modelToRecord(), tr("Change an option, such as the mode. That run is drawn on the left."),
            window_);
        dialog->setAttribute(Qt::WA_DeleteOnClose);
        connect(dialog, &QDialog::accepted, this,
                [this, dialog] { document_.compareWith(dialog->request()); });
        dialog->open();
    });
    file.addWhenOpen("compareValues", tr("Compare &values with another model…"), {},
                     [this] { compareValues(); });
    menu.addSeparator();
    file.addWhenOpen("save", tr("&Save"), QKeySequence::Save, [this] { save(false); })
        ->setToolTip(tr("Save your work: the recording, its ticks and its timings (Ctrl+S)"));
    file.addWhenOpen("saveAs", tr("Save as…"), Qt::CTRL | Qt::SHIFT | Qt::Key_S, [this] { save(true); });
    file.addWhenOpen("export", tr("E&xport…"), Qt::CTRL | Qt::Key_E, [this] { exportPicture(); });
    connect(&document, &Document::recordingChanged, this, [this] { remember(document_.opened()->request); });
    connect(&document, &Document::workSaved, this, [this] {
        const Opened& opened = *document_.opened();
        opened.wasRecordedNow() ? rememberSaved(opened.request, document_.savedAt())
                                : remember({document_.savedAt()});
    });
}

Request FileCommands::modelToRecord() const {
    const auto& opened = document_.opened();
    try {
        return opened && opened->request.source == document_.request().source ? storedModel(*opened)
                                                                              : document_.request();
    } catch (const Error&) {
        return {}; // It names no model.
    }
}

void FileCommands::compareValues() {
    try {
        Request own = storedModel(*document_.opened());
        own.compile = false;
        auto* dialog = new RecordDialog(
            own, plain("Name the other model. Both it and " + own.source + " are run, on the same inputs."),
            window_);
        dialog->setAttribute(Qt::WA_DeleteOnClose);
        connect(dialog, &QDialog::accepted, this,
                [this, dialog, own] { document_.compareValuesWith(dialog->request(), own); });
        dialog->open();
    } catch (const Error& error) {
        emit document_.failed(error);
    }
}

void FileCommands::recordAgain() {
    const std::shared_ptr<const Opened> opened = document_.opened();
    const Request last = document_.request();
    const bool isFile = opened && !opened->wasRecordedNow() && opened->request.source == last.source;
    if (!isFile ||
        opened->graph->fact(requestFact).empty()) { // A program may have written its recording anew.
        if (!last.source.empty()) {
            open(last);
        }
        return;
    }
    try {
        Request model = storedModel(*opened);
        model.trust = true;
        askToRun(window_, model.source, [this, model, opened] {
            emit opening();
            document_.open(model, navigator_.selectedNode(), document_.opened() == opened);
        });
    } catch (const Error& error) {
        emit document_.failed(error);
    }
}

void FileCommands::open(const Request& request) {
    const bool again = document_.opened() && request.source == document_.opened()->request.source;
    const auto go = [this, request] {
        emit opening();
        document_.open(request, navigator_.selectedNode());
    };
    again ? go() : keepingWork(go);
}

void FileCommands::openSource(const std::string& source) {
    if (source.ends_with(".py")) {
        askForOptions({source});
    } else {
        open(lastRequestFor(source).value_or(Request{source}));
    }
}

void FileCommands::browse() {
    askForFile(window_, tr("Open a model, which runs its code, or a recording"), openable,
               [this](const std::string& path) { openSource(path); });
}

void FileCommands::askForOptions(const Request& request, const QString& hint) {
    auto* dialog = new RecordDialog(request, hint, window_);
    dialog->setAttribute(Qt::WA_DeleteOnClose);
    connect(dialog, &QDialog::accepted, this, [this, dialog] { open(dialog->request()); });
    dialog->open();
}

void FileCommands::keepingWork(const std::function<void()>& then) {
    if (document_.isSavingModel()) {
        ask(window_, tr("Stop saving the fused model?"), tr("Its file has not been written yet."),
            {{tr("S&top"), [this, then] {
                  document_.stop();
                  keepingWork(then);
              }}});
        return;
    }
    if (!document_.hasUnsavedWork()) {
        then();
        return;
    }
    ask(window_, tr("Save your work first?"),
        tr("Your ticks, groups and measurements are kept in a file beside the recording."),
        {{tr("&Save"), [this, then] { save(false, then); }}, {tr("&Discard"), then}});
}

void FileCommands::save(bool elsewhere, const std::function<void()>& then) {
    if (!elsewhere && !document_.savedAt().empty()) {
        document_.saveWork(document_.savedAt(), then);
        return;
    }
    askWhereToSave(window_, tr("Save the recording, with its plan and view"), tr("Recording (*.fsr)"),
                   document_.opened()->source.title,
                   [this, then](const std::string& path) { document_.saveWork(path, then, true); });
}

void FileCommands::exportPicture() {
    auto* dialog = new ExportDialog(document_, window_);
    dialog->setAttribute(Qt::WA_DeleteOnClose);
    connect(dialog, &QDialog::accepted, this, [this, dialog] {
        askWhereToSave(window_, tr("Export"), dialog->filter(), document_.opened()->source.title,
                       [this, exhibit = dialog->exhibit()](const std::string& path) {
                           document_.writeInBackground(tr("Exporting"), [exhibit, path] {
                               return "Exported " + path + ". " + exhibit.writeTo(path);
                           });
                       });
    });
    dialog->open();
}

void FileCommands::listRecent(QMenu& menu) {
    constexpr qsizetype mostListed = 12;
    menu.clear();
    for (const Request& request : recentEntries().mid(0, mostListed)) {
        menu.addAction(plain(request.source).replace('&', "&&"), this, [this, request] { open(request); });
    }
    if (menu.isEmpty()) {
        menu.addAction(tr("Nothing yet"))->setEnabled(false);
    }
}

} // namespace fusescope
