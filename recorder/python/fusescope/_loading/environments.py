"""Says which Python to use instead, when this one lacks something."""

import shlex
import subprocess

from .._native import WorkOrder


def advice(order: WorkOrder, test: str, has: str) -> str:
    """`test` is code that passes in a Python that would do, and `has` says what that one has."""
    if python := order.active_python:
        command = [python, "-P", "-c", f"import numpy, torch; assert torch.__version__ >= (2, 8); {test}"]
        try:
            subprocess.run(command, capture_output=True, timeout=60, check=True)
        except (OSError, subprocess.SubprocessError):
            pass
        else:
            return f"Your active environment {has}. Add: --python {shlex.quote(python)}"
    return f"Name a Python that {has} with --python."
