"""The Python worker: loads one model, records a pass or proves its fusions, and ends. The app starts it."""

import functools
import json
import os
import sys
import time
from collections.abc import Callable
from typing import Any, NoReturn

import torch

from . import _native, _tree
from ._compiler import Options
from ._conventions import serving_inputs, usual_dims
from ._errors import Error
from ._loading import explain_failure, files, prepare, settings
from ._loading.reading import FilesRead
from ._native import Mailbox, ProofRequest, WorkOrder
from ._passes import Pass, run_once
from .fusing._contest import contest
from .fusing._proving import Proved, Proving
from .fusing._saving import save


def main(folder: str) -> NoReturn:
    mailbox = Mailbox(folder)
    order, read = mailbox.order(), FilesRead(mailbox)
    doing = None
    try:
        mailbox.report_stage("Loading the model")
        if order.source.kind.name == "torchscript":
            files.import_ops_of_script(order.source.location)
        if order.proof is None and order.is_native:
            _native.record_natively(mailbox)
        elif order.proof is None:
            model, args, kwargs = prepare(order)
            read.report_modules()  # A pass that crashes is saved too.
            doing = "Recording"
            _record(mailbox, order, model, args, kwargs)
        else:
            torch.set_grad_enabled(not order.is_native)
            loaded = _native.NativeModel(order) if order.is_native else prepare(order)
            doing = "Verifying"
            _prove(mailbox, order, order.proof, loaded)
    except BaseException as problem:
        error = problem if isinstance(problem, Error) else explain_failure(problem, order, doing)
        mailbox.report_error(_tree.plain(error.cause), _tree.plain(error.next_step), error.code)
    read.report_modules()
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(0)  # Threads that the model left running must not keep the worker alive.


def _record(mailbox: Mailbox, order: WorkOrder, model: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    mailbox.report_stage("Recording")
    file, facts = mailbox.recording, order.facts
    if order.source.kind.name in ("torchvision", "timm", "hf") and not facts["dims"]:
        facts["dims"] = usual_dims(model, args, kwargs)
    options = order.options
    one = Pass(model, args, kwargs, options.fast_path, options.backward, _compile_options(order))
    runs_again = options.compile or _native.passes_after(order, 0) > 0
    watch = one.watch(
        file=os.fsencode(file), facts=facts, statistics=options.stats, sketches=options.values, undo_writes=runs_again
    )
    start = time.monotonic()
    try:
        one.run_untouched(watch) if runs_again else run_once(watch, model, args, kwargs)
    except BaseException as error:
        if watch.recording is None or (isinstance(error, Error) and error.code == "options"):
            raise
        return  # The recording tells of it.
    if _native.passes_after(order, seconds := time.monotonic() - start):
        mailbox.report_stage("Repeating the pass")
        first = file.read_bytes()
        file.write_bytes(first + one.warm_times(first, order, seconds))
    if options.compile:
        mailbox.report_stage("Running torch.compile")
        first = file.read_bytes()
        file.write_bytes(first + one.compilation(first))


def _compile_options(order: WorkOrder) -> Options:
    return order.options.compile and (settings.parse(order.options.compile_options) or True)


def _prove(
    mailbox: Mailbox,
    order: WorkOrder,
    request: ProofRequest,
    loaded: _native.NativeModel | tuple[Any, tuple[Any, ...], dict[str, Any]],
) -> None:
    saves = request.save
    proving = Proving(request, order.facts["dims"], mailbox.expected.read_bytes(), mailbox.report_stage)
    run: Callable[[], Proved]
    if isinstance(loaded, _native.NativeModel):
        run = functools.partial(proving.prove_native, loaded)
    else:
        model, args, kwargs = loaded
        proving.dims = proving.dims or usual_dims(model, args, kwargs)
        proving.more_inputs = serving_inputs(model, kwargs) if order.source.kind.name == "hf" else {}
        run = functools.partial(proving.prove, model, args, kwargs, order.options.fast_path)
    mailbox.report_stage("Recording")
    report, fused = run()
    if order.options.compile and request.time and report["plan"]["verified"]["passed"]:
        one = Pass(model, args, kwargs, order.options.fast_path, compile=_compile_options(order))
        report["plan"]["contest"] = contest(one, proving, report)
    if fused is not None and saves:
        mailbox.report_stage("Saving the fused model")
        report["plan"]["saving"] |= save(fused, mailbox.fused_model)
        _warn_of_another_torch(_native.torch_of(proving.expected))
    for caution in fused.cautions if fused is not None else ():
        print(f"warning: {caution}", file=sys.stderr)
    mailbox.proof.write_text(json.dumps(report), encoding="utf-8")


def _warn_of_another_torch(recorded: str) -> None:
    """A recording does not keep --python, since it must start no program that it names."""
    if recorded and recorded.split(".")[:2] != torch.__version__.split(".")[:2]:
        print(
            f"warning: The recording was made with torch {recorded}, which may not read a file that torch "
            f"{torch.__version__} saves. To save it with that torch, give its environment with --python.",
            file=sys.stderr,
        )
