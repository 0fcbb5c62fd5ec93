"""A recorded pass, and what can be done with one."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Literal

import torch

from . import _native


class Recording:
    """One forward pass, as the bytes of a .fsr file. It holds no tensor and no part of the model."""

    def __init__(self, data: bytes, error: str | None = None) -> None:
        self.data = data
        #: What the model raised, or None. A failed pass is recorded up to the failing op.
        self.error = error

    def __repr__(self) -> str:
        state = "complete" if self.error is None else f"failed with {self.error.splitlines()[0]!r}"
        return f"<fusescope.Recording, {len(self.data):,} bytes, {state}>"

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a .fsr file. `{rank}` in the path becomes this process's torch.distributed rank."""
        _native.write_file(os.fsencode(_with_rank(path)), self.data)

    def export(
        self,
        path: str | os.PathLike[str],
        depth: int | Literal["all"] | None = None,
        *,
        fold: bool = True,
        fusions: bool = False,
        fused: bool = False,
    ) -> None:
        """Writes what `fusescope export` writes, in the format that the path's suffix names."""
        flags = {"--no-fold": not fold, "--fusions": fusions, "--fused": fused, f"--depth={depth}": depth is not None}
        output = os.path.abspath(_with_rank(path))
        self._run_app(["export", "-o", output, *(flag for flag, wanted in flags.items() if wanted)])

    def show(self) -> None:
        """Opens the window on this recording, and returns when it is closed."""
        self._run_app([])

    def _run_app(self, arguments: list[str]) -> None:
        with tempfile.TemporaryDirectory(prefix="fusescope-") as folder:
            file = Path(folder, "recording.fsr")
            file.write_bytes(self.data)
            done = subprocess.run(
                [_program(), *arguments, str(file)], capture_output=True, text=True, errors="replace", check=False
            )
        if done.returncode != 0:
            raise _native.Error(done.stderr.strip() or f"fusescope ended with status {done.returncode}.")


def _with_rank(path: str | os.PathLike[str]) -> str:
    distributed = torch.distributed.is_available() and torch.distributed.is_initialized()
    rank = str(torch.distributed.get_rank()) if distributed else os.environ.get("RANK", "0")
    return os.fspath(path).replace("{rank}", rank)


def _program() -> str:
    built_beside = Path(__file__).parents[2] / "bin"
    program = shutil.which("fusescope", path=built_beside) or shutil.which("fusescope")
    if program is None:
        raise _native.Error(
            "Pictures and the window need the fusescope program, which is not on the PATH. "
            "Call save('net.fsr') instead, and open that file where fusescope is installed."
        )
    return program
