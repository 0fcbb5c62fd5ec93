// Carries out an order to record a NativeModel. This header needs no torch.
#pragma once

#include "graph/protocol/mailbox.h"

namespace fusescope {

/// Leaves the recording in the mailbox, with warm times if they were asked for. Throws Error.
void recordNatively(const Mailbox& mailbox);

} // namespace fusescope
