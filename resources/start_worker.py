"""What the app gives to `python -c` to start a worker. It must parse in an old Python, to say that that is too old."""

import importlib
import json
import os
import sys

package, folder, events = sys.argv[1:]


def report(**event: str) -> None:
    """As Mailbox would, if it could be imported yet."""
    with open(events, "a") as file:
        file.write(json.dumps(event) + "\n")


def refuse(reason: str) -> None:
    step = "Give --python one from 3.11 on that has torch and numpy, or leave it out."
    report(code="options", cause=sys.executable + " " + reason, next=step)
    sys.exit(1)


if sys.version_info < (3, 11):  # noqa: UP036
    refuse("is Python " + sys.version.split()[0] + ", which is too old.")

import importlib.util  # noqa: E402

# The current folder is taken off until the model is imported, so that a file there cannot shadow torch. Our package is
# loaded by its path, so that this Python sees nothing else of ours, and needs no fusescope of its own.
sys.path = [each for each in sys.path if each]
spec = importlib.util.spec_from_file_location("fusescope", os.path.join(package, "__init__.py"))
assert spec is not None and spec.loader is not None
sys.modules["fusescope"] = importlib.util.module_from_spec(spec)
building = importlib.import_module("fusescope._building")
try:
    importlib.util.find_spec("numpy") or importlib.import_module("numpy")
    building.provide(lambda stage: report(stage=stage))
    spec.loader.exec_module(sys.modules["fusescope"])
except building.Error as error:
    report(code=error.code, cause=error.cause, next=error.next_step)
    sys.exit(1)
except (ImportError, OSError) as error:
    refuse("cannot import what fusescope needs: " + str(error))
importlib.import_module("fusescope._worker").main(folder)
