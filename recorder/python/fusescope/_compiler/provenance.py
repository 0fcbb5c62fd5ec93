"""Follows the steps of Dynamo's graph into the graphs that are made from it.

fx keeps the ancestors of a node in `meta["from_node"]`. Each step is given a made-up ancestor, which copies and
retraces hand on. A step that runs several ops, as `multi_head_attention_forward` does, gives its nodes one more, for
the op that made them.
"""

import collections
import contextlib
import traceback
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from torch import fx
from torch.fx.traceback import NodeSource

from .._native import OpLog
from .._patching import wrapped

_OURS = -2  # In the place of a graph's id. torch has -1 for none.


class Source(NamedTuple):
    step: int
    #: One of the step's ops, by its name and by how many of that name come before it. Without one, all of them.
    name: str = ""
    earlier: int = 0


def sources_of(nodes: Iterable[fx.Node]) -> set[Source]:
    found, pending = set(), [each for node in nodes for each in node.meta.get("from_node") or ()]
    while pending:
        ancestor = pending.pop()
        pending += ancestor.from_node
        if ancestor.graph_id == _OURS:
            step, name, count = ancestor.name.split()
            found.add(Source(int(step), name.strip("-"), int(count)))
    return found


def _add(node: fx.Node, sources: Iterable[Source]) -> None:
    ancestors = list(node.meta.get("from_node") or ())
    for step, name, count in sources:
        ancestors.append(ancestor := NodeSource(None))
        ancestor.node_info = NodeSource.NodeInfo(f"{step} {name or '-'} {count}", "", _OURS)
    node.meta["from_node"] = ancestors


class Provenance:
    def __init__(self, steps: list[fx.Node]) -> None:
        for step, node in enumerate(steps):
            node.meta["fusescope_step"] = step
            _add(node, [Source(step)])
        self._log = OpLog()
        self._counts: collections.Counter[str] = collections.Counter()
        self._running: Source | None = None

    @contextlib.contextmanager
    def followed(self) -> Iterator[None]:
        from torch._inductor import pattern_matcher

        with contextlib.ExitStack() as changes:
            changes.enter_context(wrapped(fx.Interpreter, "run_node", self._run_node))
            changes.enter_context(wrapped(fx.proxy.TracerBase, "create_node", self._create_node))
            for entry in pattern_matcher.PatternEntry.__subclasses__():
                changes.enter_context(wrapped(entry, "apply", self._apply_pattern))
            self._log.start()
            changes.callback(self._log.stop)
            yield

    @staticmethod
    def blamed_for(error: BaseException | None) -> set[Source]:
        """The node that the innermost frame was working on."""
        blamed: set[Source] = set()
        while error is not None:
            for frame, _ in traceback.walk_tb(error.__traceback__):
                nodes = (
                    [frame.f_locals.get(name) for name in ("n", "node")] if "run_node" in frame.f_code.co_name else []
                )
                blamed = sources_of(each for each in nodes if isinstance(each, fx.Node)) or blamed
            error = error.__cause__ or error.__context__
        return blamed

    def _run_node(self, run: Callable[[], Any], _: object, n: fx.Node) -> Any:
        self._log.take()
        if "fusescope_step" not in n.meta:
            return run()
        self._counts.clear()
        self._running = Source(n.meta["fusescope_step"])
        try:
            return run()
        finally:
            self._running = None

    def _create_node(self, create: Callable[[], fx.Node], *_: Any, **__: Any) -> fx.Node:
        node = create()
        if self._running is not None:
            for name in self._log.take():
                self._running = Source(self._running.step, name, self._counts[name])
                self._counts[name] += 1
            _add(node, [self._running])
        return node

    @staticmethod
    def _apply_pattern(apply: Callable[[], Any], _: object, match: Any, graph: fx.Graph, __: object) -> Any:
        """What replaces a pattern stands for all of it. Inductor hands on the ancestors of its last node alone."""
        if (owner := graph.owning_module) is None:
            return apply()
        sources = {node: sources_of([node]) for node in match.nodes}
        made: list[fx.Node] = []
        owner._register_create_node_hook(note := made.append)
        try:
            return apply()
        finally:
            owner._unregister_create_node_hook(note)
            lost = set().union(*(each for node, each in sources.items() if node._erased))
            for node in made:
                _add(node, lost - sources_of([node]))
