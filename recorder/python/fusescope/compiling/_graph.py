"""What Dynamo calls in the place of one graph: it fuses the graph on the first call, and then runs that."""

import warnings
from collections.abc import Callable
from typing import Any

from torch import fx

from .. import _native
from .._errors import describe_briefly
from .._turns import turn_if_free
from ..fusing import caveats_of
from ..fusing._module import is_transformed
from ._dynamo import Role, mend_powers, obstacle_in, placeholders_of
from ._fused import FusedGraph, fuse_graph
from ._reports import GraphReport


class CompiledGraph:
    def __init__(
        self, module: fx.GraphModule, request: _native.ProofRequest, keep: Callable[[GraphReport], None]
    ) -> None:
        mend_powers(module)
        self._module, self._request, self._keep = module, request, keep
        self._placeholders = placeholders_of(module.graph)
        self._fused: FusedGraph | None = None
        self._is_settled = False

    def __call__(self, *values: Any) -> Any:
        if is_transformed():  # The kernels have no derivatives, and no batching rules.
            return self._module(*values)
        if not self._is_settled and (failure := self._settle(values)):
            result = self._module(*values)  # If the graph itself was at fault, this raises, and keeps its writes.
            self._is_settled = True
            self._tell(GraphReport(skipped=failure))
            return result
        fused = self._fused
        if fused is None or not fused.takes(values):
            return self._module(*values)
        constants = fused.constants_for(values)
        if constants is None:  # What has changed once may change again, so the next plan does not rely on it.
            for place in fused.outdated(values):
                self._placeholders[place].role = Role.INPUT
            self._fused, self._is_settled = None, False
            return self(*values)
        return fused(values, constants)

    def _settle(self, values: tuple[Any, ...]) -> str | None:
        """Says what was raised while the graph was recorded, if anything was."""
        with turn_if_free() as is_free:
            if not is_free or _native.is_recording() or self._is_settled:
                return None  # This call runs as it is, and a later one tries again.
            try:
                if obstacle := obstacle_in(self._module.graph):
                    report = GraphReport(skipped=obstacle)
                else:
                    report, self._fused = fuse_graph(self._module, self._placeholders, values, self._request)
                self._is_settled = True
            except Exception as error:
                return f"Recording it failed. {describe_briefly(error)}"
        self._tell(report)
        return None

    def _tell(self, report: GraphReport) -> None:
        self._keep(report)
        if report.skipped is not None:
            warnings.warn(f"fusescope leaves a graph unfused. {report.skipped}", stacklevel=1)
        for caveat in caveats_of(report.report) if report.report and report.skipped is None else ():
            warnings.warn(caveat, stacklevel=1)
