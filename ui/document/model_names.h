// The models that can be recorded by name.
#pragma once

#include <QStringList>
#include <stop_token>

namespace fusescope {

/// Such as "torchvision:resnet18", from the libraries that are installed and the Hugging Face cache. It takes
/// seconds.
QStringList libraryModels(const std::stop_token& stop);

} // namespace fusescope
