"""The one exception that reaches users. The native module raises it too."""

import re
from typing import Literal

#: What kind of step would help: see ErrorCode in graph/core/error.h.
Code = Literal["failed", "usage", "options", "inputs"]


class Error(Exception):
    """What went wrong, and what to do about it."""

    __module__ = "fusescope"

    def __init__(self, cause: str = "", next_step: str = "", code: Code = "failed") -> None:
        super().__init__(f"{cause}\n{next_step}" if next_step else cause)
        self.cause = cause
        self.next_step = next_step
        self.code = code


def describe_exception(error: BaseException) -> str:
    if isinstance(error, SystemExit):
        return f"The model called exit({error.code!r})."
    text = str(error).strip()
    if "<--- HERE" in text:  # TorchScript puts two tracebacks before the message.
        found = re.search(r"^[\w.]+: .*", text.rpartition("<--- HERE")[2], re.MULTILINE | re.DOTALL)
        text = found[0] if found else text.partition("  File ")[0].strip(":\n")  # When it loads, the message is first.
        return text.encode(errors="replace").decode()
    described = f"{type(error).__name__}: {text}" if text else type(error).__name__
    return described.encode(errors="replace").decode()  # A lone surrogate cannot be written as UTF-8.


def describe_briefly(error: BaseException) -> str:
    """Its first paragraph. Libraries go on with advice that is not for our users."""
    return describe_exception(error).partition("\n\n")[0]
