"""Starts the fusescope program, for what needs Qt: PNG, PDF and the window."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from .. import _native
from .._errors import Error

Setting = bytes | bool | int | list[bytes]


def find(name: str) -> str:
    """One of the app's programs."""
    built_or_installed_beside = [str(Path(_native.__file__).parents[2] / "bin"), os.path.dirname(sys.executable)]
    program = shutil.which("fusescope", path=os.pathsep.join([*built_or_installed_beside, *os.get_exec_path()]))
    if program is None:
        raise Error(
            "Pictures and the window need the fusescope program, which is not on the PATH.",
            "Call save('net.fsr') instead, and open that file where fusescope is installed.",
        )
    return str(Path(program).resolve().with_name(name))


def run(arguments: Sequence[str | bytes], *recordings: bytes) -> str:
    """Gives it the recordings as files, and returns its warnings."""
    with tempfile.TemporaryDirectory(prefix="fusescope-") as folder:
        files = [os.path.join(folder, name) for name in ("recording.fsr", "other.fsr")[: len(recordings)]]
        for file, recording in zip(files, recordings, strict=True):
            Path(file).write_bytes(recording)
        command = [find("fusescope"), *arguments, *files]
        done = subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace", check=False)
    if done.returncode != 0:
        raise Error(done.stderr.strip() or f"fusescope ended with status {done.returncode}.")
    return done.stderr.strip().removeprefix("warning: ")


def export(recording: bytes, path: bytes, settings: Mapping[str, Setting]) -> str:
    """`settings` are the attributes of a `Drawing`."""
    with tempfile.NamedTemporaryFile(prefix="fusescope-style-") as style:
        given = dict(settings)
        if isinstance(text := given.pop("style_text", None), bytes):
            Path(style.name).write_bytes(text)
            given["style"] = os.fsencode(style.name)
        given["no_fold"] = not given.pop("fold", True)
        given["no_source"] = not given.pop("source", True)
        arguments = []
        for name, value in given.items():
            flag = f"--{name.replace('_', '-')}"
            for each in filter(None, value if isinstance(value, list) else [value]):
                arguments.append(
                    flag if each is True else f"{flag}={os.fsdecode(each) if isinstance(each, bytes) else each}"
                )
        return run(["export", "-o", path, *arguments], recording)
