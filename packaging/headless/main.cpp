// fusescope-headless PYTHON PACKAGE ARGS...: the command line without Qt, which pip's `fusescope` starts.
#include "command/arguments.h"
#include "launch/installation.h"

#include <iostream>

int main(int argc, char** argv) try {
    const std::vector<std::string> words(argv, argv + argc);
    const std::filesystem::path package = words.at(2);
    fusescope::installation() = {words[1], package, {words[1], "-P", package / "_layout.py"}};
    return fusescope::runCommandLine({words.begin() + 3, words.end()}, {});
} catch (const std::exception&) {
    std::cerr << "fusescope starts this program itself. Run: fusescope --help\n";
    return 2;
}
