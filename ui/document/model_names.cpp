#include "ui/document/model_names.h"

#include "embedded/listModels.h"
#include "graph/core/error.h"
#include "ui/document/programs.h"
#include <QProcess>
#include <QScopeGuard>

namespace fusescope {

QStringList libraryModels(const std::stop_token& stop) {
    QProcess python;
    tieToCaller(python);
    python.start(defaultPython(), {"-P", "-c", embedded::listModels});
    const auto cleanUp = qScopeGuard([&, id = python.processId()] { killGroup(python, id); });
    while (python.state() != QProcess::NotRunning && !python.waitForFinished(25)) {
        if (stop.stop_requested()) {
            throw Stopped();
        }
    }
    return QString(python.readAllStandardOutput()).split('\n', Qt::SkipEmptyParts);
}

} // namespace fusescope
