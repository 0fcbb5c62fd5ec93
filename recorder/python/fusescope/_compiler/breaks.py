"""Reads Dynamo's messages about graph breaks. It tells of one break again for each function around it."""

import dataclasses
import re
from collections.abc import Iterable
from traceback import FrameSummary
from types import CodeType

from .._capture.watch import is_internal
from .graphs import Graph
from .shadow import Position, Site

_LOCATION = re.compile(r"in user code at (.*):(\d+)$", re.MULTILINE)
_FRAME = re.compile(r'^  File "(.*)", line (\d+)', re.MULTILINE)
_CAUSE = re.compile(r"^(?:Graph Break Reason: )?(.*)\n  Explanation: (.*(?:\n    .*)*)", re.MULTILINE)
_HINT = re.compile(r"^  Hint: (.*(?:\n    .*)*)", re.MULTILINE)
_SKIPS = re.compile(r"Skipping the function|will skip tracing|skip the frame")


@dataclasses.dataclass(eq=False)
class Break:
    site: Site
    kind: str
    reason: str
    hint: str
    skips_function: bool = False
    #: Where its function began or, with a graph, where that first began to run.
    position: Position | None = None
    graph: Graph | None = None
    is_in_own_function: bool = False  #: The function that has its line has been compiled.

    def place(self) -> Position | None:
        return self.graph.runs[0].end if self.graph is not None and self.graph.runs else self.position


def site_of(stack: Iterable[FrameSummary] | None) -> Site:
    return _users([(frame.filename, frame.lineno or 0) for frame in stack or ()]) or ("", 0)


def _users(sites: list[Site]) -> Site | None:
    return next((site for site in reversed(sites) if not is_internal(site[0])), None)


class BreakLog:
    def __init__(self) -> None:
        self.all: list[Break] = []
        self._by_location: dict[tuple[Site | None, str], Break] = {}
        self._heard: dict[Break, bool] = {}  # In this compile, with whether it gives up on the function.
        self._hooks: list[Graph] = []

    def hear(self, message: str) -> None:
        cause, found = _CAUSE.search(message), _LOCATION.search(message)
        location = (found[1], int(found[2])) if found else None
        kind = cause[1].strip() if cause else "Graph break"
        frames = [(file, int(line)) for file, line in _FRAME.findall(message)]
        if frames or (location, kind) not in self._by_location:  # A repetition has no traceback.
            site = _users(frames) or location or ("", 0)
            known = next((each for each in self.all if (each.site, each.kind) == (site, kind)), None)
            if known is None:
                reason = cause[2] if cause else message.partition("Reason: ")[2].partition("\n")[0]
                hints = _HINT.findall(message[cause.end() :].partition("Developer debug")[0]) if cause else []
                self.all.append(
                    known := Break(
                        site, kind, " ".join(reason.split()), "\n".join(" ".join(hint.split()) for hint in hints)
                    )
                )
            self._by_location[location, kind] = known
        heard = self._by_location[location, kind]
        self._heard[heard] = self._heard.get(heard, False) or bool(_SKIPS.search(message))

    def settle(self, code: CodeType, position: Position, graphs: list[Graph]) -> None:
        """Once a function is compiled. The break is where its graph ends, unless the next function has it too."""
        for heard, skips in self._heard.items():
            is_next = heard.position is None or self._is_compiled_between(heard.place(), position)
            # Dynamo gives up on a loop of torch's own, as in Sequential, without a word.
            was_skipped = not is_next and not heard.is_in_own_function
            heard.skips_function |= skips or was_skipped
            goes_by_line = heard.is_in_own_function and heard.position is None
            if not skips and not goes_by_line and (is_next or was_skipped):
                heard.position, heard.graph = position, graphs[-1] if graphs else None
            is_own = any((code.co_filename, line) == heard.site for *_, line in code.co_lines())
            if skips and is_own and not heard.is_in_own_function:  # A caller's graph ended at the call, not here.
                heard.position, heard.graph = None, None
            heard.is_in_own_function |= is_own
        self._heard.clear()
        if "forward" not in code.co_name:  # A layer is compiled by itself only if the function around it is not.
            self._hooks += graphs

    def _is_compiled_between(self, start: Position | None, end: Position) -> bool:
        """Whether only the graphs of hooks ran from the one to the other."""
        for run in (graph.runs[0] for graph in self._hooks if graph.runs):
            start = run.end if run.begin == start else start
        return start == end
