// Advice is written for the command line. In the window it names the window's controls instead.
#pragma once

#include <QString>

namespace fusescope {

QString inWindowTerms(QString advice);

} // namespace fusescope
