"""`fuse --compile --time`: the model eagerly, with our plan, under Inductor, and with both."""

import dataclasses
import statistics
import time
from collections.abc import Callable
from typing import Any

import torch

from .._capture.snapshot import Snapshot
from .._capture.watch import is_compiled, without_compile_wrapper
from .._compiler import dynamo
from .._errors import Error, describe_briefly
from .._native import ProofRequest
from .._passes import Pass
from ._example import Example
from ._proving import Proving


def contest(one: Pass, proving: Proving, report: dict[str, Any]) -> list[dict[str, Any]]:
    """By contestant: the median seconds of a call, those that it took to get ready, and why it has none."""
    model: Any = without_compile_wrapper(one.model)
    options = one.compile if isinstance(one.compile, dict) else {}
    request = proving.request
    wanted = ProofRequest(
        rules=request.rules,
        groups=request.groups,
        adopted=request.adopted,
        kernels=request.kernels,
        portable=request.portable,
        save=True,
    )
    wanted.plan = {each["key"] for each in report["candidates"] if each["selected"]}
    delivered: list[Any] = []

    def ours() -> Any:
        fused = dataclasses.replace(proving, request=wanted).prove(model, one.args, one.kwargs, one.fast_path)[1]
        if fused is None:
            raise Error("The plan failed its verification")
        delivered.append(fused.guarded_module())
        return delivered[0]

    def both() -> Any:
        if not delivered:
            raise Error("There is no fused module to compile")
        return torch.compile(delivered[0], **options)

    makers: dict[str, Callable[[], Any]] = {
        "eager": lambda: torch.compiler.set_stance("force_eager")(lambda *args, **kwargs: model(*args, **kwargs)),
        "ours": ours,
        "Inductor": lambda: one.model if not options and is_compiled(one.model) else torch.compile(model, **options),
        "ours, then Inductor": both,
    }
    rows: dict[str, dict[str, Any]] = {}
    calls = {}
    with torch.no_grad(), dynamo.isolated(), Snapshot(model):
        for name, make in makers.items():
            proving.progress(f"Getting ready to time: {name}")
            row = rows.setdefault(name, {"name": name, "seconds": None, "ready": None, "note": None})
            start = time.perf_counter()
            try:
                _seconds_of(call := make(), one)
                calls[name], row["ready"] = call, time.perf_counter() - start
            except Exception as error:
                row["note"] = describe_briefly(error).splitlines()[0].removeprefix("Error: ")
        proving.progress("Timing them in turns")
        for name, times in _turns(calls, one).items():
            rows[name]["seconds"] = statistics.median(times)
    return list(rows.values())


def _turns(calls: dict[str, Any], one: Pass) -> dict[str, list[float]]:
    times: dict[str, list[float]] = {name: [] for name in calls}
    names, start = list(calls), time.perf_counter()
    for turn in range(101):
        names = names[1:] + names[:1]
        for name in names:
            times[name].append(_seconds_of(calls[name], one))
        if turn >= 6 and time.perf_counter() - start > 4:
            break
    return times


def _seconds_of(call: Any, one: Pass) -> float:
    example = Example([], one.args, one.kwargs).copied()
    wait: Callable[[], None] = torch.accelerator.synchronize if torch.accelerator.is_available() else lambda: None
    wait()
    start = time.perf_counter()
    call(*example.args, **example.kwargs)
    wait()
    return time.perf_counter() - start
