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
