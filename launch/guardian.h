// Cleans up after us if we are killed, which no handler of ours could do.
#pragma once

#include <string>
#include <sys/types.h>

namespace fusescope {

/// A shell that waits on a pipe from us, and runs its script if that pipe closes while this still lives.
class Guardian {
public:
    /// The script finds `argument` as "$1".
    Guardian(const char* script, std::string argument);
    Guardian(const Guardian&) = delete;
    Guardian& operator=(const Guardian&) = delete;
    ~Guardian();

private:
    pid_t process_ = 0;
    int lifeline_ = -1;
};

} // namespace fusescope
