// What was opened lately, and the options that each model was last recorded with.
#pragma once

#include "ui/document/request.h"

#include <QList>

namespace fusescope {

void remember(const Request& request);
/// The latest first.
QList<Request> recentRequests();
std::optional<Request> lastRequestFor(const std::string& source);
/// For any model in this Python file.
std::optional<Request> lastRequestIn(const std::string& file);

} // namespace fusescope
