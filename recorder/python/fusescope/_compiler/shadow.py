"""One compiled call, and places in it."""

import dataclasses

from .._native import OpList, Session

Site = tuple[str, int]


@dataclasses.dataclass(eq=False)
class Call:
    session: Session
    #: The nodes that the same call has in the recording.
    begin: int
    end: int = 2**32 - 2
    ops: OpList | None = None

    def here(self) -> "Position":
        return Position(self, self.session.node_count())


@dataclasses.dataclass
class Position:
    """Before a node of the shadow, or else after so many of the call's ops in the recording."""

    call: Call
    node: int | None = None
    ops_before: int = 0


@dataclasses.dataclass
class Event:
    """A recompile, or an error."""

    text: str
    function: str = ""
    position: Position | None = None
    site: Site = ("", 0)
