"""A verified program with the arguments that it was made for: as a guarded module, or saved with torch.export."""

import warnings
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, fx, nn
from torch.utils import _pytree as pytree

from .. import _native, _tree
from .._errors import Error, describe_exception
from ._guard import add_guard
from ._results import Output
from ._translate import translate


class FusedModel:
    def __init__(
        self, delivery: _native.Delivery, names: list[str], args: tuple[Any, ...], kwargs: dict[str, Any], result: Any
    ) -> None:
        """`result` is what `structure_of` makes."""
        self._delivery = delivery
        self._args, self._kwargs, self._result = args, kwargs, result
        self._arguments = _tree.named_arguments(names, args, kwargs)
        self._require_separate_inputs()
        #: What a user may not expect of the module.
        self.cautions: list[str] = []
        if self._delivery.random_state is not None:
            self.cautions.append(
                "The fused model draws random numbers. If that is dropout, put the model in eval mode."
            )

    def guarded_module(self) -> fx.GraphModule:
        module = self.module()
        add_guard(module, self._arguments)
        return module.eval()

    def module(self) -> fx.GraphModule:
        return translate(self._delivery, self._arguments, self._result)

    def save(self, path: Path) -> None:
        """Exports the module, and loads and runs the file before calling it done."""
        try:
            args, kwargs = self._copied_inputs()
            with torch.no_grad(), warnings.catch_warnings():
                warnings.filterwarnings("ignore", "No complete tensor")  # It is said of any transposed weight.
                torch.export.save(torch.export.export(self.module(), args, kwargs), path)
                off = self._error_of(torch.export.load(path).module())
        except Error:
            raise
        except Exception as error:
            raise Error(
                f"torch.export cannot save the fused model. {describe_exception(error).splitlines()[0]}",
                "Use fusescope.fuse(model, args) in Python, which returns it as a module.",
            ) from error
        if not off <= self._delivery.tolerance:
            raise Error(
                f"The exported model is off by {off:.2g} from the real one, so it was not written.",
                "Find the fusions that hold with --rules.",
            )

    def _error_of(self, module: nn.Module) -> float:
        """The largest among its outputs, against the real ones."""
        if self._delivery.random_state is not None:
            torch.set_rng_state(self._delivery.random_state)
        args, kwargs = self._copied_inputs()
        outputs = zip(pytree.tree_leaves(module(*args, **kwargs)), pytree.tree_leaves(self._result), strict=True)
        real = self._delivery.real_outputs
        errors = [_native.relative_error(got, real[each.place]) for got, each in outputs if isinstance(each, Output)]
        return max(errors, default=0.0)

    def _copied_inputs(self) -> tuple[tuple[Any, ...], dict[str, Any]]:
        copied = pytree.tree_map_only(Tensor, lambda each: each.detach().clone(), (self._args, self._kwargs))
        return copied[0], copied[1]

    def _require_separate_inputs(self) -> None:
        found = (leaf for name, value in self._arguments for leaf in _tree.leaves(value, name, set()))
        first: dict[_native.Register, str] = {}
        names = (name for name, leaf in found if isinstance(leaf, Tensor))
        for register, name in zip(self._delivery.program.inputs, names, strict=False):
            if first.setdefault(register, name) != name:
                raise Error(
                    f"The inputs '{first[register]}' and '{name}' are one tensor, so the pass does not tell them "
                    "apart.",
                    "Give each a tensor of its own, as with clone() or --input.",
                )
