"""A worker's side of the protocol in docs/architecture.md."""

import dataclasses
import json
from pathlib import Path
from typing import Any


@dataclasses.dataclass(frozen=True)
class InputSpec:
    name: str
    shape: list[int]
    dtype: str
    file: str


@dataclasses.dataclass(frozen=True)
class ProofRequest:
    rules: list[str]
    groups: list[tuple[str, list[int]]]
    plan: set[str] | None
    time: bool
    only_faster: bool
    save: bool


@dataclasses.dataclass(frozen=True)
class Job:
    folder: Path
    kind: str
    location: str
    name: str
    inputs: list[InputSpec]
    weights: str
    device: str
    seed: int
    training: bool | None
    pretrained: bool
    fast_path: bool
    trust: bool
    facts: dict[str, str]
    statistics: bool
    repeat: int
    proof: ProofRequest | None

    @staticmethod
    def read(folder: Path) -> "Job":
        request = json.loads((folder / "request.json").read_bytes())
        request["inputs"] = [InputSpec(**spec) for spec in request["inputs"]]
        if proof := request["proof"]:
            request["proof"] = ProofRequest(**proof | {"plan": set(proof["plan"])})
        return Job(folder=folder, **request)

    def report(self, event: dict[str, Any]) -> None:
        with (self.folder / "events.jsonl").open("a", encoding="utf-8", errors="replace") as events:
            events.write(json.dumps(event, ensure_ascii=False) + "\n")


@dataclasses.dataclass
class Loaded:
    """A model, with its own example inputs if it has any."""

    model: Any
    args: tuple[Any, ...] | None = None
    kwargs: dict[str, Any] = dataclasses.field(default_factory=dict)
    #: fusescope built it, from a class or a library's name, so it runs in eval mode by default.
    built: bool = False
