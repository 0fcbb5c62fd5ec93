// The summary by layer, as a table under its totals.
#pragma once

#include <string>
#include <vector>

class QWidget;

namespace fusescope {

/// Takes what a Summary gives.
void showSummaryTable(QWidget* parent, const std::vector<std::vector<std::string>>& table,
                      const std::vector<std::pair<std::string, std::string>>& totals);

} // namespace fusescope
