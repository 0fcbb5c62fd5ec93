"""Puts what was seen of the shadows into terms of the recording's ops."""

import bisect
import collections
from collections.abc import Iterable

from .._native import (
    Compilation,
    CompiledFunction,
    CompiledGraph,
    CompiledKernel,
    CompilerEvent,
    GraphBreak,
    KernelPair,
    OpList,
)
from .breaks import Break
from .graphs import Graph, Run
from .provenance import Source
from .schedule import Kernel
from .shadow import Call, Event, Position


class _Twins:
    """One call's ops in the recording and in its shadow."""

    def __init__(self, recording: OpList, call: Call) -> None:
        assert call.ops is not None
        self.shadow, self.ops = call.ops, recording.between(call.begin, call.end)
        self.recorded = {theirs: ours for ours, theirs in recording.paired_with(self.ops, call.ops)}
        self._paired = sorted(self.recorded)

    def count_before(self, node: int) -> int:
        """How many of the recording's ops come before this node of the shadow."""
        paired = bisect.bisect_left(self._paired, node)
        return bisect.bisect_right(self.ops, self.recorded[self._paired[paired - 1]]) if paired else 0


class _Steps:
    """The recording's ops for each step of one run of a graph."""

    def __init__(self, twins: _Twins, run: Run) -> None:
        self.by_source: dict[Source, list[int]] = collections.defaultdict(list)
        starts = [node for node, _ in run.steps] + [run.end.node or 0 if run.end else 0]
        for (begin, step), end in zip(run.steps, starts[1:], strict=True):
            counts: collections.Counter[str] = collections.Counter()
            for op in twins.shadow.between(begin, end):
                name = twins.shadow.name(op)
                own = [twins.recorded[op]] if op in twins.recorded else []
                self.by_source[Source(step)] += own
                self.by_source[Source(step, name, counts[name])] += own
                counts[name] += 1
        self.all = sorted({op for ops in self.by_source.values() for op in ops})

    def ops_of(self, sources: set[Source]) -> set[int]:
        """A whole step counts only if none of its ops is named."""
        named = {source for source in sources if source.name and source in self.by_source}
        steps = {source.step for source in named}
        wholes = {Source(source.step) for source in sources if source.step not in steps}
        return {op for source in named | wholes for op in self.by_source.get(source, ())}


def assemble(
    recording: OpList,
    calls: list[Call],
    graphs: list[Graph],
    breaks: list[Break],
    recompiles: list[Event],
    errors: list[Event],
) -> Compilation:
    return _Assembly(recording, calls).of([graph for graph in graphs if graph.backend], breaks, recompiles, errors)


class _Assembly:
    def __init__(self, recording: OpList, calls: list[Call]) -> None:
        self._recording = recording
        self._twins = {call: _Twins(recording, call) for call in calls}
        self._graphs: list[CompiledGraph] = []
        self._functions: list[CompiledFunction] = []
        self._kernels: list[CompiledKernel] = []
        self._pairs: list[KernelPair] = []
        self._errors: list[CompilerEvent] = []
        self._names: collections.Counter[str] = collections.Counter()

    def of(self, graphs: list[Graph], breaks: list[Break], recompiles: list[Event], errors: list[Event]) -> Compilation:
        for graph in graphs:
            self._add(graph)
        in_calls = {op for twins in self._twins.values() for op in twins.ops}
        ran = {op for twins in self._twins.values() for op in twins.recorded.values()}
        outside = (ran | (set(self._recording.between(0, Call.end)) - in_calls)).difference(
            *(each.ops for each in self._graphs)
        )
        return Compilation(
            graphs=self._graphs,
            functions=self._functions,
            kernels=self._kernels,
            pairs=self._pairs,
            outside=sorted(outside),
            breaks=sorted(map(self._break, breaks), key=lambda each: -1 if each.op is None else each.op),
            recompiles=list(map(self._event, recompiles)),
            errors=self._errors + list(map(self._event, errors)),
        )

    def _add(self, graph: Graph) -> None:
        runs = [_Steps(self._twins[run.call], run) for run in graph.runs]
        is_scheduled = graph.backend == "inductor" and not graph.error
        self._graphs.append(
            CompiledGraph(
                backend=graph.backend,
                ops=[op for run in runs for op in run.all],
                removed=[
                    op for run in runs if is_scheduled for op in sorted(set(run.all) - run.ops_of(graph.schedule.kept))
                ],
                failed=bool(graph.error),
            )
        )
        if graph.error:
            blamed = sorted(runs[0].ops_of(graph.blamed)) if runs else []
            self._errors.append(CompilerEvent(text=graph.error, op=blamed[0] if blamed else None))
        else:
            self._add_kernels(graph, runs)

    def _add_kernels(self, graph: Graph, runs: list[_Steps]) -> None:
        schedule, first_function = graph.schedule, len(self._functions)
        self._functions += [
            CompiledFunction(name=name, code=schedule.code_of(index), seconds=graph.seconds.get(index))
            for index, name in enumerate(schedule.functions)
        ]
        ops = [self._ops_by_kernel(schedule.kernels, run) for run in runs]
        places = {kernel: len(self._kernels) + index for index, kernel in enumerate(schedule.kernels)}
        for kernel in schedule.kernels:
            name = kernel.name if kernel.function is None else schedule.functions[kernel.function]
            self._names[name] += 1
            self._kernels.append(
                CompiledKernel(
                    name=name if self._names[name] == 1 else f"{name}#{self._names[name]}",
                    is_library=kernel.is_library,
                    graph=len(self._graphs) - 1,
                    function=None if kernel.function is None else first_function + kernel.function,
                    calls=[each[kernel] for each in ops],
                )
            )
        self._pairs += [
            KernelPair(
                first=places[first],
                second=places[second],
                reason=schedule.reason_between(first, second, lambda each: self._kernels[places[each]].name),
            )
            for second in schedule.kernels
            for first in second.reads
        ]

    def _ops_by_kernel(self, kernels: list[Kernel], run: _Steps) -> dict[Kernel, list[int]]:
        """Views are left out, and so is a library's op whose operand a kernel prepares, unless it does nothing else."""
        found: dict[Kernel, list[int]] = {}
        ahead: set[int] = set()
        for kernel in reversed(kernels):
            ops = run.ops_of(kernel.sources)
            working = {op for op in ops if not self._recording.is_view(op)}
            found[kernel] = sorted((working if kernel.is_library else working - ahead) or working or ops)
            ahead |= working if kernel.is_library else set()
        return found

    def _split_at(self, position: Position, line: int = 0) -> tuple[list[int], int]:
        """A call's ops, and how many of them come before the position."""
        twins = self._twins[position.call]
        if position.node is not None:
            return twins.ops, twins.count_before(position.node)
        count = position.ops_before
        while count < len(twins.ops) and self._recording.line(twins.ops[count]) == line:
            if self._recording.leaks(twins.ops[count]):  # The ops of that line work out what it hands to Python.
                return twins.ops, count
            count += 1
        return twins.ops, position.ops_before

    def _break(self, found: Break) -> GraphBreak:
        ops, count = self._split_at(place, found.site[1]) if (place := found.place()) else ([], 0)
        return GraphBreak(
            file=found.site[0].encode(errors="surrogateescape"),
            line=found.site[1],
            kind=found.kind,
            reason=found.reason,
            hint=found.hint,
            op=_first(reversed(ops[:count])),
            skips_function=found.skips_function,
        )

    def _event(self, event: Event) -> CompilerEvent:
        ops, count = self._split_at(event.position, event.site[1]) if event.position else ([], 0)
        return CompilerEvent(text=event.text, function=event.function, op=_first(ops[count:]))


def _first(ops: Iterable[int]) -> int | None:
    return next(iter(ops), None)
