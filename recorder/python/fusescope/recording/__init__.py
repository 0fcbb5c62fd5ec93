"""A recorded pass, and what can be done with one."""

import functools
import json
import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, TypedDict, TypeVar, Unpack

from .. import _native
from .._arguments import listed, with_rank
from .._errors import Error
from . import _app, _showing
from ._styling import Style, Styler, with_functions

Depth = int | Literal["all"] | None
By = Literal["layer", "op", "class", "source"]
_T = TypeVar("_T")


class Options(TypedDict, total=False):
    """The options of `fusescope export`, and the two styling functions."""

    fold: bool
    fusions: bool
    fused: bool
    hide_views: bool
    tensors: bool
    left_to_right: bool
    hide_params: bool
    layer: str
    call: int
    open: str | Sequence[str]
    close: str | Sequence[str]
    page: str
    source: bool
    trace: bool
    theme: Literal["light", "dark", "print"]
    caption: str
    color_by: Literal["category", "time", "flops", "bytes", "params", "dtype", "saved", "gradient"]
    kernels: bool
    phase: Literal["forward", "backward", "both"]
    plan: str | os.PathLike[str]
    node_style: Styler
    edge_style: Styler


class Recording:
    """One forward pass, as the bytes of a .fsr file. It holds no tensor and no part of the model."""

    _raised: str | None = None  # In this process, so that no warning need tell of it again.

    def __init__(self, data: bytes, error: str | None = None) -> None:
        self.data = data
        self.error = self._raised = error

    @functools.cached_property
    def error(self) -> str | None:
        """What the model raised, or None. A failed pass is recorded up to the failing op."""
        return _native.failure_of(self.data)

    @staticmethod
    def load(path: str | os.PathLike[str]) -> "Recording":
        """Reads a .fsr file, which runs nothing."""
        Path(path).open("rb").close()  # For Python's own errors.
        recording = Recording(_native.read_recording_file(os.fsencode(path)))
        del recording.error  # It is read when it is asked for, which takes seconds for millions of ops.
        return recording

    def __repr__(self) -> str:
        try:
            state = "complete" if not self.error else f"failed with {self.error.splitlines()[0]!r}"
        except Error:
            state = "unreadable"
        return f"<fusescope.Recording, {len(self.data):,} bytes, {state}>"

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a .fsr file. `{rank}` in the path becomes this process's torch.distributed rank."""
        _native.write_file(os.fsencode(with_rank(path)), self.data)

    def export(
        self, path: str | os.PathLike[str], depth: Depth = None, *, style: Style = None, **options: Unpack[Options]
    ) -> None:
        """Writes what `fusescope export` writes, in the format that the path's suffix names.

        `style` is a style file or its content as a dict. `node_style` and `edge_style` are functions
        that take a node or an edge of the JSON export, and return a style rule's settings or None.
        """
        target = os.fsencode(Path(with_rank(path)).absolute())
        settings = self._settings(depth, style, options)
        if _native.is_painted(target):
            self._warn(_app.export(self.data, target, settings))
        else:
            self._report(lambda reports: reports.export(target, _drawing(settings)))

    def to_svg(self, depth: Depth = None, *, style: Style = None, **options: Unpack[Options]) -> str:
        drawing = _drawing(self._settings(depth, style, options))
        return self._report(lambda reports: reports.text(b"graph.svg", drawing))

    def to_html(self, depth: Depth = None, *, style: Style = None, **options: Unpack[Options]) -> str:
        """A page to explore in a browser. It quotes the lines around each op's source, unless `source` is false."""
        drawing = _drawing(self._settings(depth, style, options))
        return self._report(lambda reports: reports.text(b"graph.html", drawing))

    def to_dot(self, depth: Depth = None, *, style: Style = None, **options: Unpack[Options]) -> str:
        drawing = _drawing(self._settings(depth, style, options))
        return self._report(lambda reports: reports.text(b"graph.dot", drawing))

    def to_dict(self) -> dict[str, Any]:
        """The JSON export."""
        return dict(json.loads(self._report(lambda reports: reports.text(b"graph.json", _native.Drawing()))))

    def summary(
        self, depth: Depth = 2, *, by: By = "layer", top: int | None = None, memory: str | int | None = None
    ) -> dict[str, Any]:
        """What `fusescope summary --json` prints. `memory`, such as "24GB", asks for the largest batch that fits it."""
        return dict(json.loads(self._report(_summary(depth, by, top, memory, fold=False, as_json=True))))

    def table(
        self,
        depth: Depth = 2,
        *,
        by: By = "layer",
        top: int | None = None,
        fold: bool = True,
        memory: str | int | None = None,
    ) -> str:
        """The same as text, in which repeats share a row unless `fold` is false."""
        return self._report(_summary(depth, by, top, memory, fold=fold, as_json=False))

    def fusions(self, rules: Sequence[str] = ()) -> dict[str, Any]:
        """What `fusescope fuse --json` prints. `fusescope.fuse` verifies them too."""
        return dict(json.loads(self._report(lambda reports: reports.fusions(listed(rules)))))

    def diff(
        self, after: "Recording", path: str | os.PathLike[str] | None = None, *, source: bool = True
    ) -> dict[str, Any]:
        """What `fusescope diff --json` prints. With `path`, it also draws the two side by side.

        With `source=False`, a page in .html quotes none of your code.
        """
        target = b"" if path is None else os.fsencode(Path(with_rank(path)).absolute())
        if target and _native.is_painted(target):
            _app.run(["diff", "-o", target], self.data, after.data)
            target = b""
        other = _native.Reports(after.data, "The other", [])
        return dict(json.loads(self._report(lambda reports: reports.diff(other, target, source))))

    def show(self) -> Path | None:
        """Opens the window on this recording, and returns when it is closed.

        Without a display or the app, it writes a page for a browser instead, and returns its path.
        """
        if _showing.has_display() and _app.find():
            self._warn(_app.run([], self.data))
            return None
        return _showing.keep(self.to_html())

    def _repr_html_(self) -> str:
        """What a notebook shows."""
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # The page has them, and the notebook asks for the SVG too.
            return _showing.framed(self.to_html(), self.to_svg())

    def _repr_svg_(self) -> str:
        """What a notebook shows that takes no HTML."""
        return self.to_svg()

    def _settings(self, depth: Depth, style: Style, options: Options) -> dict[str, _app.Setting]:
        """The options that were given, as `Drawing` and the command line take them."""
        if unknown := options.keys() - Options.__optional_keys__:
            raise TypeError(f"export() has no option {unknown.pop()!r}. It has: {', '.join(Options.__annotations__)}.")
        given: dict[str, Any] = {**options, "depth": depth}
        node_style, edge_style = given.pop("node_style", None), given.pop("edge_style", None)
        if node_style or edge_style:
            style = with_functions(style, self.to_dict(), node_style, edge_style)
        given |= {"style_text": json.dumps(style, indent=1)} if isinstance(style, Mapping) else {"style": style}
        return {name: _setting(name, value) for name, value in given.items() if value is not None}

    def _report(self, make: Callable[[_native.Reports], _T]) -> _T:
        result = make(reports := _native.Reports(self.data, "This", _app.layout_command()))
        self._warn("\n".join(reports.warnings), stacklevel=4)
        return result

    def _warn(self, text: str, stacklevel: int = 3) -> None:
        if text and self._raised is None:
            warnings.warn(text, stacklevel=stacklevel)


def _summary(
    depth: Depth, by: By, top: int | None, memory: str | int | None, *, fold: bool, as_json: bool
) -> Callable[[_native.Reports], str]:
    if top is not None and top < 1:
        raise ValueError(f"top is how many rows to keep, and must be 1 or more, not {top}.")
    return lambda reports: reports.summary(
        None if depth is None else str(depth), by, top, fold, as_json, None if memory is None else str(memory)
    )


def _setting(name: str, value: Any) -> _app.Setting:
    if Options.__annotations__.get(name) is bool:
        return bool(value)
    if name == "call":
        if value < 0:
            raise ValueError(f"Calls are counted from 0, so there is no call {value}.")
        return int(value)
    if name in ("open", "close"):
        return [os.fsencode(pattern) for pattern in ([value] if isinstance(value, str) else value)]
    return os.fsencode(value if isinstance(value, (bytes, os.PathLike)) else str(value))


def _drawing(settings: Mapping[str, _app.Setting]) -> _native.Drawing:
    drawing = _native.Drawing()
    for name, value in settings.items():
        setattr(drawing, name, value)
    return drawing
