"""pip's `fusescope` command. It stands outside the package, so that reading a recording imports no torch."""

import os
import signal
import sys
from typing import NoReturn


def main() -> NoReturn:
    package = os.path.join(os.path.dirname(os.path.abspath(__file__)), "fusescope")
    program = os.path.join(package, "_kit", "fusescope-headless")
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and the program would inherit that.
    os.execv(program, [program, sys.executable, package, *sys.argv[1:]])
