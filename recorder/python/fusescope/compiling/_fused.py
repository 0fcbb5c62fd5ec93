"""One of Dynamo's graphs with its verified plan patched in, and the constants that it folds from the weights."""

import contextlib
import json
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, fx, nn

from .. import _devices, _native
from .._capture.graphs import GraphRunner
from .._capture.snapshot import Snapshot
from .._capture.watch import Watch
from .._errors import Error
from .._native import Delivery, Origin, ProofRequest, Register, Witness
from ..fusing._agreement import distance
from ..fusing._chains import FETCHES, drop_links, join_chains
from ..fusing._checks import overlap
from ..fusing._kernels import Generator
from ..fusing._patch import Patch
from ..fusing._precision import FullPrecision
from ..fusing._steps import Steps
from ..fusing._translate import add_call, kernel_for
from ._dynamo import Placeholder, Role, path_of
from ._reports import GraphReport


def fuse_graph(
    module: fx.GraphModule, placeholders: list[Placeholder], values: Sequence[Any], request: ProofRequest
) -> tuple[GraphReport, "FusedGraph | None"]:
    """It leaves `values`, the random state and the grad mode as they are. Raises if the graph cannot be recorded."""
    watch = Watch(undo_writes=True, keeps_values=True, fast_path=True, facts={"model": "A graph of torch.compile"})
    runner, inputs = GraphRunner(watch.session, module, "Graph", path_of), []
    for each, value in zip(placeholders, values, strict=True):
        if each.role is Role.WEIGHT:
            origin = (
                Origin.PARAMETER
                if isinstance(value, nn.Parameter)
                else Origin.BUFFER
                if each.is_buffer
                else Origin.HELD
            )
            runner.declare(value, origin, each.name)
        elif each.role is Role.INPUT and isinstance(value, Tensor):
            watch.session.add_input(value, each.name)
            inputs.append(value)
    if not inputs:  # What depends on a size needs an input to depend on.
        watch.session.add_input(stand_in := torch.zeros(()), "sizes")
        inputs.append(stand_in)
    steps = Steps(watch, inputs, [each.node for each in placeholders if each.role is Role.SETTING])
    with FullPrecision() as precision:
        with _unnoticed(watch, values):
            watch.add_outputs(results := runner.run(module.graph, values, steps))
        setting, report = _native.ProofSetting(), None
        steps.describe(setting)
        setting.timed = precision.suspended
        setting.generate_with(Generator(kernel_for, lambda _: None))
        try:
            with torch.no_grad():
                text, delivery = watch.kept_pass().prove(request, setting, None)
            report = json.loads(text)
            if delivery is None:
                raise Error(f"Its plan failed: {report['plan']['verified']['note']}.")
            if not report["plan"]["fusions_run"] and not any(
                each.packs for each in (delivery.fast or delivery.program).calls
            ):
                return GraphReport(watch.recording, report), None
            fused = FusedGraph(module, placeholders, values, steps, delivery)
            _require_as_verified(fused, values, delivery, results)
        except Exception as error:  # The graph as it is gives the right result, whatever went wrong with ours.
            return GraphReport(
                watch.recording, report, error.cause if isinstance(error, Error) else f"Fusing it failed: {error}"
            ), None
    return GraphReport(watch.recording, report), fused


@contextlib.contextmanager
def _unnoticed(watch: Watch, values: Sequence[Any]) -> Iterator[None]:
    """Undoes what this thread does. A server's other threads may run on the same weights, and draw numbers."""
    watch.session.keep_to_this_thread()
    states = _devices.random_states()
    try:
        with Snapshot(list(values), rewinds=False), torch.set_grad_enabled(torch.is_grad_enabled()), watch:
            yield
    finally:
        if watch.session.kept.has_drawn():
            _devices.set_random_states(states)


class FusedGraph:
    def __init__(
        self,
        module: fx.GraphModule,
        placeholders: list[Placeholder],
        values: Sequence[Any],
        steps: Steps,
        delivery: Delivery,
    ) -> None:
        program, graph = delivery.fast or delivery.program, fx.Graph()
        nodes = {each.node: graph.placeholder(each.node.name) for each in placeholders}
        handed = graph.placeholder("folded")
        constants: list[Register] = []

        def constant(register: Register) -> fx.Node:
            constants.append(register)
            node = graph.call_method("__getitem__", (handed, len(constants) - 1))
            node.meta[FETCHES] = True
            return node

        def outside(node: fx.Node) -> fx.Node:
            return nodes[node] if node in nodes else graph.get_attr(str(node.target))

        graph.output(Patch(graph, program, steps, outside, constant).run(module.graph))
        join_chains(graph)
        self._forward = fx.GraphModule(module, graph).forward

        places = {steps.slots.get(each.node): place for place, each in enumerate(placeholders)}
        places.pop(None, None)

        def place_of(recorded: int | None) -> int | None:
            return places.get(steps.slot_of(recorded))

        sources = {each: place_of(program.recorded(each)) for each in delivery.folded_from}
        self._fold = _folder(delivery, sources, constants)
        self._written = [place for each in program.written if (place := place_of(program.recorded(each))) is not None]
        baked = [place for recorded in delivery.baked if (place := place_of(recorded)) is not None]
        settings = [place for place, each in enumerate(placeholders) if each.role is Role.SETTING]
        #: By place, the values that the rules took as fixed.
        self._baked = {place: values[place].detach().clone() for place in baked if place not in settings}
        self._settings = {place: values[place].item() for place in settings}
        self._watched = sorted({*self._baked, *sources.values()} - {None, *settings})  # type: ignore[type-var]
        # Dynamo gives one graph to every module of a class, so there may be many sets of weights.
        self._folded: dict[tuple[int, ...], tuple[Witness, list[Tensor]]] = {}

    def outdated(self, values: Sequence[Any]) -> list[int]:
        """The places of the values that were taken as fixed, and are others now."""
        return [
            *(place for place, number in self._settings.items() if values[place].item() != number),
            *(place for place, tensor in self._baked.items() if not torch.equal(values[place], tensor)),
        ]

    def takes(self, values: Sequence[Any]) -> bool:
        """False if a write could reach another tensor, which the rules took to be apart."""
        return not self._written or not overlap(
            [values[place] for place in self._written], [each for each in values if isinstance(each, Tensor)]
        )

    def constants_for(self, values: Sequence[Any]) -> list[Tensor] | None:
        """None if the graph is `outdated`."""
        if any(values[place].item() != number for place, number in self._settings.items()):
            return None
        weights = [values[place] for place in self._watched]  # type: ignore[index]
        known = self._folded.get(key := tuple(map(id, weights)))
        if known is not None and known[0].holds(weights):
            return known[1]
        if self.outdated(values):
            return None
        with torch.no_grad():
            constants: list[Tensor] = self._fold(values)
        self._folded = {other: each for other, each in self._folded.items() if not each[0].is_expired()}
        self._folded[key] = Witness(weights), constants
        return constants

    def __call__(self, values: Sequence[Any], constants: list[Tensor] | None) -> Any:
        return self._forward(*values, constants)


def _folder(delivery: Delivery, sources: dict[Register, int | None], constants: list[Register]) -> Any:
    """The program's setup as a function of the graph's values. `sources` has the places of those that it reads."""
    graph, root = fx.Graph(), nn.Module()
    values, nodes = graph.placeholder("values"), {}
    literals = delivery.constants | delivery.folded_from

    def node_of(register: Register) -> fx.Node:
        if register not in nodes and (place := sources.get(register)) is not None:
            nodes[register] = graph.call_method("__getitem__", (values, place))
        elif register not in nodes:
            root.register_buffer(name := f"literal{len(nodes)}", literals[register])
            nodes[register] = graph.get_attr(name)
        return nodes[register]

    for call in delivery.program.setup:
        nodes |= add_call(graph, call, node_of)
    graph.output([node_of(each) for each in constants])
    drop_links(graph)
    return fx.GraphModule(root, graph).forward


def _require_as_verified(fused: FusedGraph, values: Sequence[Any], delivery: Delivery, original: Sequence[Any]) -> None:
    """Its results must be the program's, and share memory wherever the original's do."""
    constants = fused.constants_for(values)
    with _unnoticed(Watch(undo_writes=True, keeps_values=True, fast_path=True), values):
        results = fused(values, constants)
        tensors = [each.clone() for each in results if isinstance(each, Tensor)]
    if not (off := distance(tensors, delivery.outputs)) <= delivery.tolerance:
        raise Error(f"Patched, it is off by {off:.2g} from the program that was verified.")
    homes: dict[int, int] = {}
    for old, new in zip([*values, *original], [*values, *results], strict=True):
        if isinstance(old, Tensor) and old.layout == torch.strided and old.numel():
            ours = new.untyped_storage().data_ptr()
            if homes.setdefault(old.untyped_storage().data_ptr(), ours) != ours:
                raise Error("Fused, two of its results would no longer share their memory.")
