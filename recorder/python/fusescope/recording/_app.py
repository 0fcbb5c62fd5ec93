"""Starts the fusescope program, for what needs Qt: PNG, PDF and the window."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from .. import _build
from .._building import installed
from .._errors import Error

Setting = bytes | bool | int | list[bytes]


def layout_command() -> list[bytes]:
    """Graphviz is in one of the app's programs, or else in pygraphviz."""
    if _build.PROGRAMS:
        return [os.fsencode(installed(_build.PROGRAMS) / "fusescope-layout")]
    return [os.fsencode(sys.executable), b"-P", os.fsencode(installed("_layout.py"))]


def find() -> Path | None:
    """The app. pip has a `fusescope` too, so it is told by a program that only the app has."""
    helper = shutil.which("fusescope-layout", path=installed(_build.PROGRAMS) if _build.PROGRAMS else None)
    return Path(helper).resolve().with_name("fusescope") if helper else None


def run(arguments: Sequence[str | bytes], *recordings: bytes) -> str:
    """Gives it the recordings as files, and returns its warnings."""
    if (program := find()) is None:
        raise Error(
            "PNG and PDF need the fusescope app, and this is the pip package alone.",
            "Export .svg or .html instead. To get the app, clone fusescope's repository and start ./run there.",
        )
    with tempfile.TemporaryDirectory(prefix="fusescope-") as folder:
        files = [os.path.join(folder, name) for name in ("recording.fsr", "other.fsr")[: len(recordings)]]
        for file, recording in zip(files, recordings, strict=True):
            Path(file).write_bytes(recording)
        command = [os.fsencode(program), *arguments, *files]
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
        given["no_kernels"] = not given.pop("kernels", True)
        arguments = []
        for name, value in given.items():
            flag = f"--{name.replace('_', '-')}"
            for each in filter(None, value if isinstance(value, list) else [value]):
                arguments.append(
                    flag if each is True else f"{flag}={os.fsdecode(each) if isinstance(each, bytes) else each}"
                )
        return run(["export", "-o", path, *arguments], recording)
