"""One of Dynamo's graphs: it is compiled, timed, and run node by node."""

import collections
import copy
import dataclasses
import itertools
import statistics
import time
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, fx, nn

from .. import _devices
from .._errors import describe_briefly
from . import clock
from .provenance import Provenance, Source
from .schedule import Schedule
from .shadow import Call, Position


@dataclasses.dataclass
class Run:
    call: Call
    begin: Position
    #: For each step that began, the shadow's next node. A step is a node of the graph, or of one inside it.
    steps: list[tuple[int, int]] = dataclasses.field(default_factory=list)
    end: Position | None = None


class Graph:
    def __init__(self, module: fx.GraphModule, backend: str) -> None:
        self.backend = backend
        self.runs: list[Run] = []
        self.schedule = Schedule()
        self.error = ""
        self.blamed: set[Source] = set()
        self.seconds: dict[int, float] = {}  #: By function.
        self._steps: list[fx.Node] = []
        self._marked = self._with_marks(module)
        examples = [node.meta.get("example_value") for node in module.graph.find_nodes(op="placeholder")]
        # A version does not count writes through `.data`, or those to running statistics, which have one axis.
        hides_writes = any(_takes_data(node) for node in self._steps)
        self._may_be_written = [
            isinstance(each, Tensor) and (hides_writes or each.dim() < 2 or each.is_inference() or each._version > 0)
            for each in examples
        ]
        self._compiled: Callable[..., Any] | None = None

    def compile(self, backend: Any, module: fx.GraphModule, inputs: list[Any]) -> None:
        provenance = Provenance(self._steps)
        try:
            with provenance.followed(), self.schedule.followed():
                self._compiled = self.schedule.compile(backend, module, inputs)
        except Exception as error:
            if type(error).__name__.endswith(("RestartAnalysis", "SkipFrame")):  # That is how it talks to Dynamo.
                self.backend = ""
                raise
            self.error = describe_briefly(getattr(error, "inner_exception", error))
            self.blamed = provenance.blamed_for(error)

    def run(self, call: Call, values: tuple[Any, ...]) -> Any:
        if self._compiled is not None:
            call.session.pause()
            try:
                self._time(self._compiled, values)
            except Exception as error:
                self.error = f"Its compiled code raised {describe_briefly(error)}"
            finally:
                self._compiled = None
                call.session.resume()
        self.runs.append(run := Run(call, call.here()))
        try:
            return self._marked(*values)
        finally:
            run.end = call.here()

    def _with_marks(self, module: fx.GraphModule) -> fx.GraphModule:
        """A copy, since Inductor changes the original."""
        graph, parts = fx.Graph(), {}
        copies: dict[fx.Node, fx.Node] = {}

        def begin(step: int) -> None:
            self.runs[-1].steps.append((self.runs[-1].call.session.node_count(), step))

        for node in module.graph.nodes:
            if node.op.startswith("call"):
                graph.call_function(begin, (len(self._steps),))
                self._steps.append(node)
            if node.op in ("get_attr", "call_module"):
                part = fx.graph_module._get_attr(module, node.target)
                parts[node.target] = self._with_marks(part) if isinstance(part, fx.GraphModule) else part
            copies[node] = graph.node_copy(node, copies.__getitem__)
        return fx.GraphModule(parts, graph)

    def _time(self, compiled: Callable[..., Any], values: tuple[Any, ...]) -> None:
        """Up to five calls after a first. Whatever they write is put back after each."""
        tensors: list[tuple[Tensor, Any, int | None]] = [
            (value, copy.copy(value.untyped_storage()), None if value.is_inference() else value._version)
            for value, may_be_written in zip(values, self._may_be_written, strict=True)
            if isinstance(value, Tensor)
            and value.layout == torch.strided
            and (may_be_written or not isinstance(value, nn.Parameter))
        ]
        clock.waits = any(isinstance(value, Tensor) and not value.is_cpu for value in values)
        samples, start = collections.defaultdict(list), time.perf_counter()
        for turn in range(6):
            clock.marks.clear()
            try:
                with _devices.drawing_from({}):
                    compiled(*values)
            finally:
                for value, storage, version in tensors:
                    if not torch.equal(_bytes_of(value.untyped_storage()), _bytes_of(storage)):  # It may be read-only.
                        value.untyped_storage().copy_(storage)
                    if version is not None:
                        torch._C._autograd._unsafe_set_version_counter((value,), (version,))
            taken: dict[int, float] = collections.defaultdict(float)
            for (function, begun), (_, ended) in itertools.pairwise(clock.marks if turn > 0 else ()):
                if function is not None:
                    taken[function] += ended - begun
            for function, seconds in taken.items():
                samples[function].append(seconds)
            if turn > 0 and time.perf_counter() - start > 1.5:
                break
        self.seconds = {function: statistics.median(each) for function, each in samples.items()}


def _takes_data(node: fx.Node) -> bool:
    return getattr(node.target, "__name__", "") == "_get_data_attr" or (
        node.target is getattr and node.args[1] == "data"
    )


def _bytes_of(storage: torch.UntypedStorage) -> Tensor:
    return torch.empty(0, dtype=torch.uint8, device=storage.device).set_(storage)
