"""The Python worker: loads one model, records a pass or proves its fusions, and ends. The app starts it."""

import os
import random
import sys
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import torch
from torch import Tensor, nn
from torch.export.passes import move_to_device_pass
from torch.utils import _pytree as pytree

from . import _load_code, _load_file, _load_library, _native
from ._errors import Error, describe_exception
from ._inputs import make_inputs
from ._job import Job, Loaded
from ._program import FusedProgram, outline
from ._watch import Watch, is_internal
from ._weights import load_weights
from .fusing import prove
from .recorder import run_once, run_untouched, warm_times

_LOADERS: dict[str, Callable[[Job], Loaded]] = {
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
    job = Job.read(Path(folder))
    try:
        if job.kind == "program":
            _save_for_the_cpp_worker(job)
        else:
            model, args, kwargs = _prepare(job)
            job.report({"stage": "Recording"})
            with torch.set_grad_enabled(bool(getattr(model, "training", False))):
                (_prove if job.proof else _record)(job, model, args, kwargs)
    except BaseException as problem:
        error = problem if isinstance(problem, Error) else _loading_failure(problem)
        job.report({"code": error.code, "cause": error.cause, "next": error.next_step})
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(0)  # Threads that the model left running must not keep the worker alive.


def _record(job: Job, model: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    file = job.folder / "recording.fsr"
    if job.kind in ("torchvision", "timm", "hf") and not job.facts["dims"]:
        job.facts["dims"] = _load_library.usual_dims(model, args, kwargs)
    watch = Watch(
        file=os.fsencode(file),
        facts=job.facts,
        fast_path=job.fast_path,
        statistics=job.statistics,
        undo_writes=job.repeat > 0,
    )
    try:
        (run_untouched if job.repeat else run_once)(watch, model, args, kwargs)
    except BaseException:
        if watch.recording is None:
            raise
        return  # The recording tells of it.
    if job.repeat:
        job.report({"stage": "Repeating the pass"})
        first = file.read_bytes()
        file.write_bytes(first + warm_times(first, job.repeat, model, args, kwargs, job.fast_path))


def _prove(job: Job, model: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    assert job.proof is not None
    if job.proof.time:
        _native.steady_allocator()
    expected = (job.folder / "expected.fsr").read_bytes()
    report, program = prove(
        model, args, kwargs, job.proof, job.fast_path, expected, lambda text: job.report({"stage": text})
    )
    if program is not None:
        _save(job, program)
    (job.folder / "proof.json").write_text(report, encoding="utf-8")


def _save_for_the_cpp_worker(job: Job) -> None:
    description, args, names, result = torch.load(job.folder / "program.pt", weights_only=False)
    _save(job, FusedProgram(description, list(names), args, {}, outline(result)))


def _save(job: Job, program: FusedProgram) -> None:
    job.report({"stage": "Saving the fused model"})
    program.save(job.folder / "fused.pt2")
    for caution in program.cautions:
        print(f"warning: {caution}", file=sys.stderr)


def _prepare(job: Job) -> tuple[Any, tuple[Any, ...], dict[str, Any]]:
    job.report({"stage": "Loading the model"})
    if job.device.startswith("cuda") and not torch.cuda.is_available():
        raise Error("This Python's torch finds no CUDA device.", "Use --device cpu or --device meta.", code="options")
    _seed(job.seed)
    loaded = _LOADERS[job.kind](job)
    model = loaded.model
    if job.weights:
        load_weights(model, job)
    if isinstance(model, nn.Module) and (job.training is not None or loaded.built):
        model.train(bool(job.training))
    args, kwargs = make_inputs(loaded, job)
    if job.device != "cpu":
        model = _moved(model, job.device)
        args, kwargs = pytree.tree_map_only(Tensor, lambda tensor: tensor.to(job.device), (args, kwargs))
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
