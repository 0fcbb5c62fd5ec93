#include "ui/document/programs.h"

#include <QDir>
#include <QProcess>

#include <csignal>
#include <sys/prctl.h>
#include <unistd.h>

namespace fusescope {

QString helperProgram(const QString& name) {
    // Qt would search the PATH for the name that the program was started under.
    return QFileInfo(QFileInfo("/proc/self/exe").canonicalFilePath()).dir().filePath(name);
}

QString defaultPython() {
    const QString installedBeside = helperProgram("python");
    return QFileInfo::exists(installedBeside) ? installedBeside : FUSESCOPE_PYTHON;
}

QString pythonPackageFolder() {
    return QDir::cleanPath(helperProgram("../python"));
}

QString sourceFolder() {
    const QString installed = QDir::cleanPath(helperProgram("../share/fusescope"));
    return QFileInfo::exists(installed) ? installed : QDir::cleanPath(helperProgram("../.."));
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
