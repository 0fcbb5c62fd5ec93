"""Saves a fused model with torch.export, and loads and runs the file before calling it done."""

import io
import math
import warnings
from pathlib import Path
from typing import Any

import torch
from torch import nn

from .. import _tree
from .._errors import Error
from ._agreement import distance, outcome
from ._axes import sizes_text
from ._example import Example
from ._exporting import exported, reason_of
from ._model import FusedModel


def save(fused: FusedModel, path: Path) -> dict[str, Any]:
    """Returns what the report says of the file: the other sizes at which it was right, and how to call it."""
    module, example = fused.module_for_file(), fused.example
    try:
        with torch.no_grad(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "No complete tensor")  # It is said of any transposed weight.
            _write(exported(module, example.copied(), fused.axes), path)
            with path.open("rb") as file:
                loaded = torch.export.load(file).module()
            off = distance(outcome(loaded, example, calls=2), outcome(module, example, calls=2))
            distances, sizes = _try_other_examples(fused, loaded, module)
    except _NoRoom:
        raise
    except Exception as error:
        advice = (
            "Try fewer dynamic axes."
            if fused.axes
            else "Try --dynamic batch, which starts from torch.export's own graph of the model."
        )
        raise Error(
            f"torch.export cannot save the fused model. {reason_of(error)}",
            f"{advice} Or use fusescope.fuse(model, args) in Python, which returns it as a module.",
        ) from error
    if not (off := max([off, *distances])) <= fused.tolerance:
        raise Error(
            f"The exported model is off by {off:.2g} from the verified one, so it was not written.",
            "Try --portable, or find the fusions that hold with --rules.",
        )
    return {"sizes": sizes, "arguments": _tree.plain(_call_text(example))}


def _try_other_examples(
    fused: FusedModel, loaded: nn.Module, module: nn.Module
) -> tuple[list[float], list[dict[str, int]]]:
    """torch.export may assume more of the fused ops' sizes than of the model's, and the file then checks that."""
    distances, taken, refused = [], list(fused.verified_sizes), {}
    for example in fused.trials:
        got, wanted = (_outcome_or_refusal(each, example) for each in (loaded, module))
        if not isinstance(got, Exception):
            distances.append(math.inf if isinstance(wanted, Exception) else distance(got, wanted))
        elif (sizes := fused.axes.named_sizes(example)) in taken:
            taken.remove(sizes)
            refused[sizes_text(sizes)] = reason_of(got)
    if refused:
        reason = next(iter(refused.values()))
        if not taken:
            raise Error(f"The file would raise at every other size that was tried. {reason}")
        fused.cautions.append(f"The file raises at {'; '.join(refused)}. At the first, torch says: {reason}")
    return distances, taken


def _outcome_or_refusal(module: nn.Module, example: Example) -> Any:
    try:
        return outcome(module, example)
    except (Error, RuntimeError, AssertionError, IndexError) as refusal:
        return refusal


def _call_text(example: Example) -> str:
    arguments, count = example.arguments, len(example.args)
    named = (f"{name}={repr(value) if type(value) in _tree.ATOMS else '…'}" for name, value in arguments[count:])
    given = (repr(value) if type(value) in _tree.ATOMS else name for name, value in arguments[:count])
    return ", ".join([*given, *named])


class _NoRoom(Error):
    pass


def _write(program: torch.export.ExportedProgram, path: Path) -> None:
    """Through memory, since torch's own writer does not say why a write failed."""
    torch.export.save(program, content := io.BytesIO())
    try:
        path.write_bytes(content.getbuffer())
    except OSError as error:
        path.unlink(missing_ok=True)
        raise _NoRoom(
            f"Cannot write the fused model into the temporary folder {path.parent.parent}: {error.strerror}.",
            "Free some space there, or point TMPDIR at another disk.",
        ) from error
