#include "ui/document/programs.h"

#include <QCoreApplication>
#include <QDir>
#include <QProcess>

#include <csignal>
#include <sys/prctl.h>
#include <unistd.h>

namespace fusescope {

QString helperProgram(const QString& name) {
    return QDir(QCoreApplication::applicationDirPath()).filePath(name);
}

QString defaultPython() {
    return FUSESCOPE_PYTHON;
}

QString pythonPackageFolder() {
    return QDir::cleanPath(helperProgram("../python"));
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
