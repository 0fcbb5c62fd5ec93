"""The back end of `torch.compile`. Dynamo keeps the model's Python, and each of its graphs is fused."""

import functools
import importlib.metadata
import os
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from torch import fx

from .._arguments import listed
from .._errors import Error
from .._native import ProofRequest, check_rules
from ._graph import CompiledGraph
from ._reports import GraphReport

__all__ = ["GraphReport", "backend", "register", "reports"]

_OPTIONS = ("rules", "time", "only_faster", "portable", "kernels", "reports")
_REPORTS: list[GraphReport] = []


def backend(
    graph: fx.GraphModule, _inputs: list[Any], *, options: Mapping[str, Any] = {}, mode: str = ""
) -> Callable[..., Any]:
    """`options` are `rules`, `time`, `only_faster`, `portable` and `kernels`, as in `fuse`, and a folder, `reports`."""
    if unknown := [name for name in options if name not in _OPTIONS] + ["mode"] * bool(mode):
        raise Error(f"The fusescope back end has no option '{unknown[0]}'.", f"It has: {', '.join(_OPTIONS)}.", "usage")
    only_faster = bool(options.get("only_faster"))
    request = ProofRequest(
        rules=listed(options.get("rules", ())),
        time=bool(options.get("time")) or only_faster,
        only_faster=only_faster,
        portable=bool(options.get("portable")),
        kernels=bool(options.get("kernels")),
        save=True,
    )
    check_rules(request.rules)
    return CompiledGraph(graph, request, functools.partial(_keep, options.get("reports")))


backend.reset = _REPORTS.clear  # type: ignore[attr-defined]  # torch.compiler.reset() calls it.


def reports() -> list[GraphReport]:
    """One for each graph that the back end has looked at in this process, in order, until `torch.compiler.reset()`."""
    return list(_REPORTS)


def _keep(folder: str | os.PathLike[str] | None, report: GraphReport) -> None:
    _REPORTS.append(report)
    if folder is not None:
        report.save(Path(folder, f"graph-{len(_REPORTS)}"))


def register() -> None:
    """Dynamo reads our entry point once. If it has done so already, it may have been before we were on the path."""
    if registry := sys.modules.get("torch._dynamo.backends.registry"):
        entry = importlib.metadata.EntryPoint("fusescope", f"{__name__}:backend", "torch_dynamo_backends")
        registry._BACKENDS.setdefault("fusescope", entry)
