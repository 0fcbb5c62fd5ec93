// The helper programs, and how they are started.
#pragma once

#include <QString>

class QProcess;

namespace fusescope {

/// The Python that the package was built for, and the folder that holds the package.
QString defaultPython();
QString pythonPackageFolder();
/// What `pip install` builds the package from.
QString sourceFolder();

/// Makes the child die when the calling thread does, and gives it a process group of its own.
void tieToCaller(QProcess& process);
/// Kills a child that was tied, with any processes that it started, and waits for it.
void killGroup(QProcess& process, qint64 id);

} // namespace fusescope
