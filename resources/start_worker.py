"""What the app gives to `python -c` to start a worker. It must parse in an old Python, to say that that is too old."""

import json
import os
import shlex
import sys

ours, folder, events, source, version = sys.argv[1:]
# Our package comes last, so that one installed for this Python wins. The current folder is taken off until the model is
# imported, so that a file there cannot shadow torch.
sys.path = [each for each in sys.path if each and os.path.realpath(each) != ours] + [ours]
is_old = sys.version_info < (3, 11)
try:
    if is_old:
        raise ImportError("it needs Python 3.11 or later")
    import fusescope

    if fusescope.__version__ != version:
        raise ImportError(f"it has version {fusescope.__version__}, and this is {version}")
    from fusescope._worker import main
except ImportError as error:
    reason = str(error).partition("\n")[0]
    words = [sys.executable, "-m", "pip", "install", "--no-build-isolation", "--no-deps", "--force-reinstall", source]
    step = "Build it for that Python's torch: " + " ".join(map(shlex.quote, words))
    if is_old or error.name in ("torch", "numpy"):
        step = "Name a Python from 3.11 on that has torch and numpy with --python, or leave it out."
    event = {"code": "options", "cause": f"{sys.executable} cannot import fusescope: {reason}", "next": step}
    with open(events, "a") as file:  # As Mailbox::reportError would, if it could be imported.
        print(json.dumps(event), file=file)
    sys.exit(1)
main(folder)
