#include "ui/document/programs.h"

#include "graph/api/layout_helper.h"

#include <QDir>
#include <QProcess>

#include <csignal>
#include <sys/prctl.h>
#include <unistd.h>

namespace fusescope {

QString defaultPython() {
    const QString installedBeside = QString::fromStdString(helperProgram("python"));
    return QFileInfo::exists(installedBeside) ? installedBeside : FUSESCOPE_PYTHON;
}

QString pythonPackageFolder() {
    return QDir::cleanPath(QString::fromStdString(helperProgram("../python")));
}

QString sourceFolder() {
    const QString installed = QDir::cleanPath(QString::fromStdString(helperProgram("../share/fusescope")));
    return QFileInfo::exists(installed) ? installed
                                        : QDir::cleanPath(QString::fromStdString(helperProgram("../..")));
}

void tieToCaller(QProcess& process) {
    process.setChildProcessModifier([] {
        setpgid(0, 0);
        prctl(PR_SET_PDEATHSIG, SIGKILL);
    });
}

void killGroup(QProcess& process, qint64 id) {
    if (id > 0) {
        kill(-static_cast<pid_t>(id), SIGKILL);
    }
    process.waitForFinished();
}

} // namespace fusescope
