// The window's icons: line drawings in the colour of the text.
#pragma once

#include <QIcon>

namespace fusescope {

/// That of the action with this name. Null if it has none.
QIcon iconFor(const QString& action);

} // namespace fusescope
