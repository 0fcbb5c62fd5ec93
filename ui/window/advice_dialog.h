// The edits that would fuse a model by hand, the most valuable first.
#pragma once

#include "ui/document/document.h"

class QWidget;

namespace fusescope {

void showAdvice(QWidget* parent, Document& document);

} // namespace fusescope
