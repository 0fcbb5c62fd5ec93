// What was opened lately, and the options that each model was last recorded with.
#pragma once

#include "launch/request.h"

#include <QList>

namespace fusescope {

void remember(const Request& request);
/// From now on, the list leads to the file in place of the model, until that is recorded again.
void rememberSaved(const Request& model, const std::string& path);
/// What to offer, the latest first.
QList<Request> recentEntries();
std::optional<Request> lastRequestFor(const std::string& source);
/// For any model in this Python file.
std::optional<Request> lastRequestIn(const std::string& file);

} // namespace fusescope
