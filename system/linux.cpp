#include "system/linux.h"

#ifdef FUSESCOPE_PORTABLE

namespace fusescope {

std::filesystem::path runningProgram() {
    return {};
}
void dieWithParent() {}
void keepFreedMemory() {}
std::string processorName() {
    return {};
}

} // namespace fusescope

#else

#include <csignal>
#include <fstream>
#include <limits>
#include <malloc.h>
#include <sys/prctl.h>

namespace fusescope {

std::filesystem::path runningProgram() {
    return std::filesystem::canonical("/proc/self/exe");
}

void dieWithParent() {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
}

void keepFreedMemory() {
    mallopt(M_MMAP_MAX, 0);
    mallopt(M_TRIM_THRESHOLD, std::numeric_limits<int>::max());
}

std::string processorName() {
    std::ifstream processors("/proc/cpuinfo");
    for (std::string line; std::getline(processors, line);) {
        if (const std::size_t colon = line.find(": ");
            line.starts_with("model name") && colon != std::string::npos) {
            return line.substr(colon + 2);
        }
    }
    return {};
}

} // namespace fusescope

#endif
