"""The Python worker: loads one model, records a pass or proves its fusions, and ends. The app starts it."""

import functools
import os
import random
import sys
import traceback
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np
import torch
from torch import Tensor, nn
from torch.export.passes import move_to_device_pass
from torch.utils import _pytree as pytree

from . import _load_code, _load_file, _load_library, _native, _tree
from ._errors import Error, describe_exception
from ._inputs import make_inputs
from ._loaded import Loaded
from ._native import Mailbox, ProofRequest, WorkOrder
from ._program import FusedModel
from ._watch import Watch, is_internal
from ._weights import load_weights
from .fusing import prove, prove_native
from .recorder import run_once, run_untouched, warm_times

_LOADERS: dict[str, Callable[[WorkOrder], Loaded]] = {
    "script": _load_code.from_script,
    "import": _load_code.from_import,
    "export": _load_file.exported,
    "pickle": _load_file.pickled,
    "torchscript": _load_file.torchscript,
    "torchvision": _load_library.torchvision,
    "timm": _load_library.timm,
    "hf": _load_library.hugging_face,
}


def main(folder: str) -> NoReturn:
    mailbox = Mailbox(folder)
    order = mailbox.order()
    try:
        mailbox.report_stage("Loading the model")
        if order.proof is None:
            _record(mailbox, order, *_prepare(order))
        else:
            _prove(mailbox, order, order.proof)
    except BaseException as problem:
        error = problem if isinstance(problem, Error) else _loading_failure(problem)
        mailbox.report_error(_tree.plain(error.cause), _tree.plain(error.next_step), error.code)
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(0)  # Threads that the model left running must not keep the worker alive.


def _record(mailbox: Mailbox, order: WorkOrder, model: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    mailbox.report_stage("Recording")
    file, facts = mailbox.recording, order.facts
    if order.source.kind.name in ("torchvision", "timm", "hf") and not facts["dims"]:
        facts["dims"] = _load_library.usual_dims(model, args, kwargs)
    watch = Watch(
        file=os.fsencode(file),
        facts=facts,
        fast_path=order.options.fast_path,
        statistics=order.options.stats,
        undo_writes=order.options.repeat > 0,
    )
    try:
        (run_untouched if order.options.repeat else run_once)(watch, model, args, kwargs)
    except BaseException:
        if watch.recording is None:
            raise
        return  # The recording tells of it.
    if order.options.repeat:
        mailbox.report_stage("Repeating the pass")
        first = file.read_bytes()
        file.write_bytes(first + warm_times(first, order.options.repeat, model, args, kwargs, order.options.fast_path))


def _prove(mailbox: Mailbox, order: WorkOrder, request: ProofRequest) -> None:
    run: Callable[..., tuple[str, FusedModel | None]]
    if order.is_native:
        torch.set_grad_enabled(False)
        run = functools.partial(prove_native, _native.NativeModel(order), request)
    else:
        run = functools.partial(prove, *_prepare(order), request, order.options.fast_path)
    mailbox.report_stage("Recording")
    if request.time:
        _native.steady_allocator()
    report, program = run(mailbox.expected.read_bytes(), mailbox.report_stage)
    if program is not None:
        mailbox.report_stage("Saving the fused model")
        program.save(mailbox.fused_model)
        for caution in program.cautions:
            print(f"warning: {caution}", file=sys.stderr)
    mailbox.proof.write_text(report, encoding="utf-8")


def _prepare(order: WorkOrder) -> tuple[Any, tuple[Any, ...], dict[str, Any]]:
    """Loads the model and makes its inputs. Gradients are on from then on if it is in train mode."""
    if order.options.device.startswith("cuda") and not torch.cuda.is_available():
        raise Error("This Python's torch finds no CUDA device.", "Use --device cpu or --device meta.", code="options")
    _seed(order.options.seed)
    loaded = _LOADERS[order.source.kind.name](order)
    model = loaded.model
    if order.options.weights:
        load_weights(model, order)
    if isinstance(model, nn.Module) and (order.options.training is not None or loaded.built):
        model.train(bool(order.options.training))
    args, kwargs = make_inputs(loaded, order)
    if order.options.device != "cpu":
        model = _moved(model, order.options.device)
        args, kwargs = pytree.tree_map_only(Tensor, lambda tensor: tensor.to(order.options.device), (args, kwargs))
    torch.set_grad_enabled(bool(getattr(model, "training", False)))
    return model, args, kwargs


def _moved(model: Any, device: str) -> Any:
    if not isinstance(model, torch.jit.ScriptModule):
        return model.to(device) if isinstance(model, nn.Module) else move_to_device_pass(model, device)
    modules: list[Any] = list(model.modules())
    for module in modules:  # Its own to() cannot move tensors to meta.
        for name, tensor in [*module.named_parameters(recurse=False), *module.named_buffers(recurse=False)]:
            module._c.setattr(name, tensor.detach().to(device))
    return model


def _seed(seed: int) -> None:
    random.seed(seed)
    torch.manual_seed(seed)
    np.random.seed(seed % 2**32)


def _loading_failure(error: BaseException) -> Error:
    cause = f"The model failed to load. {describe_exception(error)}"
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if not is_internal(frame.filename)]
    own = [frame for frame in frames if "-packages" not in frame.filename] or frames
    if own and not isinstance(error, SyntaxError):
        cause += f"\n  at {own[-1].filename}:{own[-1].lineno}: {own[-1].line}"
    if isinstance(error, ModuleNotFoundError):
        return Error(cause, f"Install '{error.name}', or name a Python that has it with --python.", code="options")
    if isinstance(error, SystemExit):
        return Error(cause, "Move the script's own work under: if __name__ == '__main__':")
    return Error(cause, "Fix that, and record again.")
