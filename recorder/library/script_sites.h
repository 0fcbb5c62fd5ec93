// Finds the line of the original Python source that the TorchScript interpreter is running.
#pragma once

#include "graph/core/nodes.h"

#include <map>
#include <memory>

namespace fusescope {

class Capture;

class ScriptSites {
public:
    /// No id if this thread is not in the interpreter, or every line on its stack is torch's own.
    SiteId current(Capture& capture);

private:
    /// Keyed by source text and offset. The pointer owns the text, so that its address is not reused.
    std::map<std::pair<std::shared_ptr<const void>, std::size_t>, SiteId> known_;
};

} // namespace fusescope
