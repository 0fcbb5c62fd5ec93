#include "ui/document/script_scan.h"

#include "embedded/scanScript.h"
#include "launch/installation.h"

#include <QProcess>
#include <nlohmann/json.hpp>

namespace fusescope {

QList<ScannedModel> scanScript(const QByteArray& source) {
    constexpr int patience = 3000; // Milliseconds. The dialog waits for it, usually for a few tens.
    QProcess python;
    python.start(QString::fromStdString(installation().python), {"-I", "-S", "-c", embedded::scanScript});
    python.write(source);
    python.closeWriteChannel();
    QList<ScannedModel> models;
    if (python.waitForFinished(patience) && python.exitStatus() == QProcess::NormalExit &&
        python.exitCode() == 0) {
        for (const nlohmann::json& model :
             nlohmann::json::parse(python.readAllStandardOutput().toStdString())) {
            models.append(
                {QString::fromStdString(model.at("name")), QString::fromStdString(model.at("input"))});
        }
    }
    return models;
}

} // namespace fusescope
