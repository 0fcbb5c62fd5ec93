"""What the back end did with one graph."""

import dataclasses
import json
import os
from pathlib import Path
from typing import Any

from .._arguments import with_rank
from ..recording import Recording


@dataclasses.dataclass(frozen=True, repr=False)
class GraphReport:
    #: The graph's pass, before fusing. `recording.show()` opens it in the window. None if it was not recorded.
    recording: Recording | None = None
    #: What `fuse --json` prints. None if it was not searched.
    report: dict[str, Any] | None = None
    #: Why the graph runs as it is, or None if the report's plan is applied.
    skipped: str | None = None

    @property
    def applied(self) -> list[dict[str, Any]]:
        """The candidates that run."""
        candidates = self.report["candidates"] if self.report and self.skipped is None else []
        return [each for each in candidates if each["selected"] and each["runnable"]]

    def save(self, stem: str | os.PathLike[str]) -> None:
        """Writes STEM.json and, if there is a recording, STEM.fsr. `{rank}` is replaced as in `Recording.save`."""
        stem = with_rank(stem)
        Path(stem).parent.mkdir(parents=True, exist_ok=True)
        Path(f"{stem}.json").write_text(json.dumps({**(self.report or {}), "skipped": self.skipped}), encoding="utf-8")
        if self.recording is not None:
            self.recording.save(f"{stem}.fsr")

    def __repr__(self) -> str:
        rules = [each["rule"] for each in self.applied]
        counts = ", ".join(f"{rules.count(rule)} {rule}" for rule in dict.fromkeys(rules))
        return f"<fusescope.GraphReport: {self.skipped or counts or 'nothing to fuse'}>"
