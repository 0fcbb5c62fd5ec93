#include "ui/document/model_names.h"

#include "embedded/listModels.h"
#include "graph/core/error.h"
#include "launch/child.h"
#include "launch/installation.h"

#include <QRegularExpression>

namespace fusescope {

QStringList libraryModels(const std::stop_token& stop) {
    std::string printed;
    for (Child python({installation().python, "-I", "-c", embedded::listModels}); !python.status();) {
        printed += python.poll();
        if (stop.stop_requested()) {
            throw Stopped();
        }
    }
    static const QRegularExpression name(R"(^\w+:\S+$)"); // The libraries' warnings come with them.
    return QString::fromStdString(printed).split('\n').filter(name);
}

} // namespace fusescope
