// What only Linux and glibc can do. The pip package is built without: there these do nothing, and return
// nothing.
#pragma once

#include <filesystem>
#include <string>

namespace fusescope {

std::filesystem::path runningProgram();
/// Has this process killed when the thread that started it ends. It is safe between fork and exec.
void dieWithParent();
/// Each step on a large graph frees arrays that the next could use. By default glibc gives those back to the
/// system, and fetching their pages again is what grows faster than the graph.
void keepFreedMemory();
std::string processorName();

} // namespace fusescope
