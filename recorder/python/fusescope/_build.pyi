# CMake writes this module. Its paths are from the package's folder, unless they are absolute.

VERSION: str
#: Of the torch that the app's own native module is for. Empty under pip, which installs none.
TORCH_VERSION: str
#: What the native module is compiled from, and the library of all that includes no torch.
SOURCES: str
ARCHIVE: str
#: The folder of the app's programs, and that of its compiler, CMake and Ninja. Empty under pip.
PROGRAMS: str
TOOLS: str
#: Under pip, the compiler that made the archive, if it did so on this machine.
COMPILER: str
