// Says what the document is busy with: in the status bar, and over the canvas while a model loads.
#pragma once

#include "ui/document/document.h"

class QStatusBar;
class QWidget;

namespace fusescope {

void addProgress(QStatusBar& status, QWidget& canvasArea, Document& document);

} // namespace fusescope
