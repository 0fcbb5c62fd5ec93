"""The Python worker: loads one model, records a pass or proves its fusions, and ends. The app starts it."""

import contextlib
import functools
import json
import os
import sys
import time
from collections.abc import Callable
from typing import Any, NoReturn

import torch

from . import _native, _tree
from ._capture.watch import Watch
from ._errors import Error
from ._loading import explain_failure, files, libraries, prepare
from ._native import Mailbox, ProofRequest, WorkOrder
from .fusing._proving import Proved, Proving
from .recorder import run_once, run_untouched, warm_times


def main(folder: str) -> NoReturn:
    mailbox = Mailbox(folder)
    order = mailbox.order()
    try:
        mailbox.report_stage("Loading the model")
        if order.source.kind.name == "torchscript":
            files.import_ops_of_script(order.source.location)
        if order.proof is None and order.is_native:
            _native.record_natively(mailbox)
        elif order.proof is None:
            _record(mailbox, order, *prepare(order))
        else:
            _prove(mailbox, order, order.proof)
    except BaseException as problem:
        error = problem if isinstance(problem, Error) else explain_failure(problem, order)
        mailbox.report_error(_tree.plain(error.cause), _tree.plain(error.next_step), error.code)
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(0)  # Threads that the model left running must not keep the worker alive.


def _record(mailbox: Mailbox, order: WorkOrder, model: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    mailbox.report_stage("Recording")
    file, facts = mailbox.recording, order.facts
    if order.source.kind.name in ("torchvision", "timm", "hf") and not facts["dims"]:
        facts["dims"] = libraries.usual_dims(model, args, kwargs)
    may_repeat = _native.passes_after(order, 0) > 0
    watch = Watch(
        file=os.fsencode(file),
        facts=facts,
        fast_path=order.options.fast_path,
        statistics=order.options.stats,
        undo_writes=may_repeat,
    )
    start = time.monotonic()
    try:
        (run_untouched if may_repeat else run_once)(watch, model, args, kwargs)
    except BaseException:
        if watch.recording is None:
            raise
        return  # The recording tells of it.
    if passes := _native.passes_after(order, time.monotonic() - start):
        mailbox.report_stage("Repeating the pass")
        # Unless the user asked for them, passes that fail or differ only leave the times cold.
        with contextlib.nullcontext() if order.options.repeat else contextlib.suppress(Exception):
            first = file.read_bytes()
            file.write_bytes(first + warm_times(first, passes, model, args, kwargs, order.options.fast_path))


def _prove(mailbox: Mailbox, order: WorkOrder, request: ProofRequest) -> None:
    saves = request.save
    proving = Proving(request, order.facts["dims"], mailbox.expected.read_bytes(), mailbox.report_stage)
    run: Callable[[], Proved]
    if order.is_native:
        torch.set_grad_enabled(False)
        run = functools.partial(proving.prove_native, _native.NativeModel(order))
    else:
        model, args, kwargs = prepare(order)
        proving.dims = proving.dims or libraries.usual_dims(model, args, kwargs)
        proving.more_inputs = libraries.serving_inputs(model, kwargs) if order.source.kind.name == "hf" else {}
        run = functools.partial(proving.prove, model, args, kwargs, order.options.fast_path)
    mailbox.report_stage("Recording")
    report, fused = run()
    if fused is not None and saves:
        mailbox.report_stage("Saving the fused model")
        fused.save(mailbox.fused_model)
    for caution in fused.cautions if fused is not None else ():
        print(f"warning: {caution}", file=sys.stderr)
    mailbox.proof.write_text(json.dumps(report), encoding="utf-8")
