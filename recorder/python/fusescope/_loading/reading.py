"""Tells the app which files a model reads, so that no output of the command replaces one."""

import os
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

import torch

from .._native import Mailbox
from .._patching import wrapped


class FilesRead:
    """Watches for the rest of the process, and in its forks. It does not see a file that only native code opens."""

    def __init__(self, mailbox: Mailbox) -> None:
        self._mailbox = mailbox
        sys.addaudithook(self._note)
        self._patch = wrapped(torch.export, "load", self._load)  # Its file is the likeliest to be saved over.
        self._patch.__enter__()

    def report_modules(self) -> None:
        """Python does not open a module's source if it has the bytecode."""
        modules = [each for each in list(sys.modules.values()) if issubclass(type(each), ModuleType)]
        # Any other look at a lazy module would load it.
        sources = [object.__getattribute__(module, "__dict__").get("__file__") for module in modules]
        self._mailbox.report_files_read([os.fsencode(source) for source in sources if isinstance(source, str)])

    def _note(self, event: str, args: tuple[Any, ...]) -> None:
        if event == "open" and not isinstance(args[0], int) and not args[2] & os.O_WRONLY:
            self._mailbox.report_files_read([os.fsencode(args[0])])

    def _load(self, load: Callable[[], Any], f: object, **_: object) -> Any:
        if isinstance(f, (str, os.PathLike)):
            self._mailbox.report_files_read([os.fsencode(f)])
        return load()
