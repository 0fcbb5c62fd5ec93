// fusescope-worker FOLDER: records a TorchScript file or a built-in example, without Python.
#include "recorder/models/native_pass.h"

#include <iostream>

int main(int argc, char** argv) try {
    if (argc != 2) {
        std::cerr << "fusescope starts this program itself. Run: fusescope --help\n";
        return 2;
    }
    const fusescope::Mailbox mailbox(argv[1]);
    try {
        fusescope::recordNatively(mailbox);
        return 0;
    } catch (const fusescope::Error& error) {
        mailbox.reportError(error);
        return 1;
    }
} catch (const std::exception& problem) {
    std::cerr << problem.what() << '\n';
    return 1;
}
