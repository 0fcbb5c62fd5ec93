#include "ui/panels/source_code.h"

#include <QFile>
#include <QFileInfo>
#include <QProcess>
#include <QStandardPaths>

namespace fusescope {

bool isSourceHere(const Site& site) {
    constexpr qint64 largest = 4'000'000;
    const QFileInfo file(QString::fromStdString(site.file));
    return file.isAbsolute() && file.isFile() && file.size() < largest &&
           QStringList{"py", "cpp", "cc", "h"}.contains(QFileInfo(file.canonicalFilePath()).suffix());
}

QString contextOf(const Site& site) {
    constexpr qsizetype around = 2;
    QFile file(QString::fromStdString(site.file));
    if (!isSourceHere(site) || !file.open(QIODevice::ReadOnly | QIODevice::Text)) {
        return {};
    }
    const qsizetype first = std::max<qsizetype>(site.line - 1 - around, 0);
    const QStringList lines =
        QString::fromUtf8(file.readAll()).split('\n').mid(first, site.line + around - first);
    qsizetype indent = 1000;
    for (const QString& line : lines) {
        indent = line.trimmed().isEmpty() ? indent : std::min(indent, line.indexOf(line.trimmed().front()));
    }
    QString html;
    for (qsizetype i = 0; i < lines.size(); ++i) {
        html += QString(first + i + 1 == site.line ? "<tr class='current'>" : "<tr>") +
                "<td class='muted code' align='right' style='white-space:pre'>" +
                QString::number(first + i + 1) +
                "</td><td class='code' width='100%' style='white-space:pre-wrap'>" +
                lines[i].mid(indent, 200).toHtmlEscaped() + "</td></tr>";
    }
    return html.isEmpty()
               ? html
               : "<table width='100%' cellspacing='0' cellpadding='1' class='listing'>" + html + "</table>";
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
