"""What every loader returns."""

import dataclasses
from typing import Any


@dataclasses.dataclass
class Loaded:
    """A model, with its own example inputs if it has any."""

    model: Any
    args: tuple[Any, ...] | None = None
    kwargs: dict[str, Any] = dataclasses.field(default_factory=dict)
    #: fusescope built it, from a class or a library's name, so it runs in eval mode by default.
    built: bool = False
