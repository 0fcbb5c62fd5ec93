"""Notes which files a model reads, so that no output of the command replaces one."""

import os
import sys
from collections.abc import Callable
from typing import Any

import torch

from .._patching import wrapped


class FilesRead:
    """Watches for the rest of the process. It does not see a file that only native code opens."""

    def __init__(self) -> None:
        self._opened: set[bytes] = set()
        sys.addaudithook(self._note)
        self._patch = wrapped(torch.export, "load", self._load)  # Its file is the likeliest to be saved over.
        self._patch.__enter__()

    def _note(self, event: str, args: tuple[Any, ...]) -> None:
        if event == "open" and not isinstance(args[0], int) and not args[2] & os.O_WRONLY:
            self._add(args[0])

    def _load(self, load: Callable[[], Any], f: object, **_: object) -> Any:
        if isinstance(f, (str, os.PathLike)):
            self._add(f)
        return load()

    def _add(self, path: Any) -> None:
        self._opened.add(os.path.join(os.getcwdb(), os.fsencode(path)))

    def so_far(self) -> list[bytes]:
        """With the source of each module, which Python does not open if it has the bytecode."""
        sources = [getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values())]
        return [*self._opened, *(os.fsencode(source) for source in sources if isinstance(source, str))]
