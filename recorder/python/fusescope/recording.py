"""A recorded pass, and what can be done with one."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, TypedDict, Unpack

import torch

from . import _native
from ._styling import Style, Styler, with_functions

Depth = int | Literal["all"] | None
_SWITCHES = ("fusions", "fused", "hide_views", "tensors", "left_to_right")
_VALUES = ("depth", "layer", "theme", "caption", "color_by", "plan")


class Options(TypedDict, total=False):
    """The options of `fusescope export`, and the two styling functions."""

    fold: bool
    fusions: bool
    fused: bool
    hide_views: bool
    tensors: bool
    left_to_right: bool
    layer: str
    theme: Literal["light", "dark", "print"]
    caption: str
    color_by: Literal["category", "time", "flops", "bytes", "params", "dtype"]
    plan: str | os.PathLike[str]
    node_style: Styler
    edge_style: Styler


class Recording:
    """One forward pass, as the bytes of a .fsr file. It holds no tensor and no part of the model."""

    def __init__(self, data: bytes, error: str | None = None) -> None:
        self.data = data
        #: What the model raised, or None. A failed pass is recorded up to the failing op.
        self.error = error

    @staticmethod
    def load(path: str | os.PathLike[str]) -> "Recording":
        """Reads a .fsr file, which runs nothing."""
        return Recording(Path(path).read_bytes())

    def __repr__(self) -> str:
        state = "complete" if self.error is None else f"failed with {self.error.splitlines()[0]!r}"
        return f"<fusescope.Recording, {len(self.data):,} bytes, {state}>"

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a .fsr file. `{rank}` in the path becomes this process's torch.distributed rank."""
        _native.write_file(os.fsencode(_with_rank(path)), self.data)

    def export(
        self, path: str | os.PathLike[str], depth: Depth = None, *, style: Style = None, **options: Unpack[Options]
    ) -> None:
        """Writes what `fusescope export` writes, in the format that the path's suffix names.

        `style` is a style file or its content as a dict. `node_style` and `edge_style` are functions
        that take a node or an edge of the JSON export, and return a style rule's settings or None.
        """
        if unknown := options.keys() - Options.__optional_keys__:
            raise TypeError(f"export() has no option {unknown.pop()!r}. It has: {', '.join(Options.__annotations__)}.")
        given = {"fold": True, **options, "depth": depth}
        arguments = [f"--{name.replace('_', '-')}" for name in _SWITCHES if given.get(name)]
        arguments += [f"--{name.replace('_', '-')}={given[name]}" for name in _VALUES if given.get(name) is not None]
        arguments += [] if given["fold"] else ["--no-fold"]
        with tempfile.TemporaryDirectory(prefix="fusescope-") as folder:
            node_style, edge_style = options.get("node_style"), options.get("edge_style")
            if node_style or edge_style:
                style = with_functions(style, self.to_dict(), node_style, edge_style)
            if isinstance(style, Mapping):
                Path(folder, "style").write_text(json.dumps(style, indent=1))
                style = Path(folder, "style")
            arguments += [] if style is None else [f"--style={os.fspath(style)}"]
            self._run_app(["export", "-o", os.path.abspath(_with_rank(path)), *arguments])

    def to_svg(self, depth: Depth = None, *, style: Style = None, **options: Unpack[Options]) -> str:
        return self._text("svg", depth, style, options)

    def to_dot(self, depth: Depth = None, *, style: Style = None, **options: Unpack[Options]) -> str:
        return self._text("dot", depth, style, options)

    def to_dict(self) -> dict[str, Any]:
        """The JSON export."""
        return dict(json.loads(self._text("json", None, None, {})))

    def summary(self, depth: Depth = 2) -> dict[str, Any]:
        """What `fusescope summary --json` prints: cost by layer, totals, peak memory and the first NaN."""
        return dict(json.loads(self._run_app(["summary", "--json", f"--depth={2 if depth is None else depth}"])))

    def table(self, depth: Depth = 2) -> str:
        """The same as text."""
        return self._run_app(["summary", f"--depth={2 if depth is None else depth}"])

    def fusions(self, rules: Sequence[str] = ()) -> dict[str, Any]:
        """What `fusescope fuse --json` prints. `fusescope.fuse` verifies them too."""
        names = [rules] if isinstance(rules, str) else rules
        return dict(json.loads(self._run_app(["fuse", "--json", *(f"--rules={name}" for name in names)])))

    def diff(self, after: "Recording", path: str | os.PathLike[str] | None = None) -> dict[str, Any]:
        """What `fusescope diff --json` prints. With `path`, it also draws the two side by side."""
        picture = [] if path is None else ["-o", os.path.abspath(_with_rank(path))]
        return dict(json.loads(self._run_app(["diff", "--json", *picture], after)))

    def show(self) -> None:
        """Opens the window on this recording, and returns when it is closed."""
        self._run_app([])

    def _repr_svg_(self) -> str:
        """What a notebook shows."""
        return self.to_svg()

    def _text(self, suffix: str, depth: Depth, style: Style, options: Options) -> str:
        with tempfile.TemporaryDirectory(prefix="fusescope-") as folder:
            self.export(file := Path(folder, f"graph.{suffix}"), depth, style=style, **options)
            return file.read_text(encoding="utf-8")

    def _run_app(self, arguments: list[str], *others: "Recording") -> str:
        with tempfile.TemporaryDirectory(prefix="fusescope-") as folder:
            files = [Path(folder, name) for name in ("recording.fsr", "other.fsr")[: 1 + len(others)]]
            for file, recording in zip(files, (self, *others), strict=True):
                file.write_bytes(recording.data)
            done = subprocess.run(
                [_program(), *arguments, *files], capture_output=True, encoding="utf-8", errors="replace", check=False
            )
        if done.returncode != 0:
            raise _native.Error(done.stderr.strip() or f"fusescope ended with status {done.returncode}.")
        if done.stderr and self.error is None:
            warnings.warn(done.stderr.strip().removeprefix("warning: "), stacklevel=3)
        return done.stdout


def _with_rank(path: str | os.PathLike[str]) -> str:
    distributed = torch.distributed.is_available() and torch.distributed.is_initialized()
    rank = str(torch.distributed.get_rank()) if distributed else os.environ.get("RANK", "0")
    return os.fspath(path).replace("{rank}", rank)


def _program() -> str:
    built_or_installed_beside = [str(Path(__file__).parents[2] / "bin"), os.path.dirname(sys.executable)]
    program = shutil.which("fusescope", path=os.pathsep.join([*built_or_installed_beside, *os.get_exec_path()]))
    if program is None:
        raise _native.Error(
            "Pictures and the window need the fusescope program, which is not on the PATH. "
            "Call save('net.fsr') instead, and open that file where fusescope is installed."
        )
    return program
