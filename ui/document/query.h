// What is typed into the find bar, as a filter.
#pragma once

#include "graph/api/finding.h"

#include <QString>

namespace fusescope {

/// Accepts the texts that hold `query`, in any case. Throws UsageError for a malformed regular expression.
TextFilter filterOf(const QString& query, bool isPattern);

} // namespace fusescope
