// The summary, as a table under its totals.
#pragma once

#include "ui/document/document.h"

class QWidget;

namespace fusescope {

void showSummary(QWidget* parent, const Document& document);

} // namespace fusescope
