#include "ui/panels/source_code.h"

#include "graph/core/text.h"
#include "ui/panels/sheet.h"

#include <QProcess>
#include <QStandardPaths>

namespace fusescope {

QString contextOf(const Site& site) {
    const auto [first, lines] = linesAround(site);
    QString html;
    for (std::size_t i = 0; i < lines.size(); ++i) {
        html += QString(first + i == site.line ? "<tr class='current'>" : "<tr>") +
                "<td class='muted code' align='right' style='white-space:pre'>" + QString::number(first + i) +
                "</td><td class='code' width='100%' style='white-space:pre-wrap'>" +
                QString::fromStdString(lines[i]).toHtmlEscaped() + "</td></tr>";
    }
    return html.isEmpty()
               ? html
               : "<table width='100%' cellspacing='0' cellpadding='1' class='listing'>" + html + "</table>";
}

QString listingOf(const std::string& code) {
    constexpr std::size_t longest = 40'000;
    return "<table width='100%' cellspacing='0' cellpadding='4' class='listing'><tr>"
           "<td class='code' style='white-space:pre-wrap'>" +
           QString::fromStdString(printable(code.substr(0, longest)) +
                                  (code.size() > longest ? "\n… The JSON export has the rest." : ""))
               .toHtmlEscaped() +
           "</td></tr></table>";
}

bool openInEditor(const Site& site) {
    const QStringList commands{qEnvironmentVariable("FUSESCOPE_EDITOR"),
                               "code -g {file}:{line}",
                               "pycharm --line {line} {file}",
                               "subl {file}:{line}",
                               "zed {file}:{line}",
                               "kate -l {line} {file}",
                               "gnome-text-editor {file}",
                               "gedit +{line} {file}",
                               "gvim +{line} {file}",
                               "emacs +{line} {file}",
                               "mousepad {file}"};
    for (const QString& command : commands) {
        QStringList words = QProcess::splitCommand(command); // No shell sees the file's name.
        if (isSourceHere(site) && !words.isEmpty() &&
            !QStandardPaths::findExecutable(words.front()).isEmpty()) {
            const QString program = words.takeFirst();
            words << (command.contains("{file}") ? QStringList() : QStringList("{file}"));
            words.replaceInStrings("{line}", QString::number(site.line))
                .replaceInStrings("{file}", QString::fromStdString(site.file));
            return QProcess::startDetached(program, words);
        }
    }
    return false;
}

} // namespace fusescope
