"""Tells the recorder of parameters that are spread over ranks."""

import contextlib
import dataclasses
import math
import sys
from collections.abc import Callable, Iterator
from typing import Any

from torch import Tensor, distributed, nn

from .. import _tree
from .._native import Origin, Session, Use
from .._patching import wrapped
from .wrappers import is_distributed

_SPLIT = (
    "The model's parameters are DTensors. Their shapes and counts, the FLOPs, the memory and the gradients' norms are "
    "those of this rank's shards."
)
_WRAPPER = "_fsdp_wrapped_module"


@dataclasses.dataclass
class Sharding:
    """Under FSDP no rank holds a parameter whole, except while it is gathered. That tensor is its stand-in."""

    session: Session
    #: By the id of the object in which FSDP keeps one parameter or, in its first version, several.
    names: dict[int, list[str]] = dataclasses.field(default_factory=dict)

    def declare(self, model: nn.Module, path: str) -> None:
        """Must come before the model's own tensors are declared, since a tensor keeps its first name."""
        if not has_ranks():
            return
        paths = {module: _tree.plain(name) for name, module in model.named_modules(prefix=path)}
        shards: set[int] = set()
        if fsdp := fsdp_package():
            for module in paths:
                if isinstance(module, fsdp.FSDPModule):
                    shards.update(self._declare_parameter(each, paths) for each in _parameters_of(module))
                elif isinstance(module, fsdp.FullyShardedDataParallel) and module._handle is not None:
                    self._declare_flat(module._handle, paths[module], paths)
        if any(is_distributed(each) and id(each) not in shards for each in model.parameters()):
            self.session.note(_SPLIT)

    @contextlib.contextmanager
    def followed(self, backward: bool) -> Iterator[None]:
        if fsdp_package() is None:
            yield
            return
        from torch.distributed.fsdp._flat_param import FlatParamHandle
        from torch.distributed.fsdp._fully_shard._fsdp_param import FSDPParam

        def gather(call: Callable[[], None], parameter: Any) -> None:
            call()
            for name in self.names.get(id(parameter), ()):
                self.session.stand_in(parameter.unsharded_param, name)

        def gather_flat(call: Callable[[], None], handle: Any, as_params: bool) -> None:
            call()
            names = [] if as_params else self.names.get(id(handle), [])
            for name, info in zip(names, handle.flat_param._param_infos, strict=False):
                self.session.stand_in(view := getattr(info.module, info.param_name), name)
                if backward and view.requires_grad:
                    changes.enter_context(view.register_hook(lambda _, name=name: self.session.note_arrival(name)))

        with contextlib.ExitStack() as changes:
            changes.enter_context(wrapped(FSDPParam, "to_unsharded", gather))
            changes.enter_context(wrapped(FlatParamHandle, "_use_unsharded_views", gather_flat))
            yield

    def _declare_parameter(self, parameter: Any, paths: dict[nn.Module, str]) -> int:
        """Returns the id of its shard, unless tensor parallelism splits the parameter too."""
        info, shard = parameter._module_info, parameter.sharded_param
        if id(parameter) not in self.names:
            self.names[id(parameter)] = [name := _name(paths.get(info.module, ""), info.param_name)]
            self.session.declare_absent(name, math.prod(parameter._orig_size), shard.requires_grad)
            self._hold(f"{name} (shard)", shard, parameter._sharded_param_data)
            whole = getattr(parameter, "_unsharded_param", None)
            self._hold(f"{name} (gathered)", whole, *parameter.all_gather_outputs)
            if whole is not None:
                self.session.stand_in(whole, name)
        return 0 if parameter.is_dtensor else id(shard)

    def _declare_flat(self, handle: Any, path: str, paths: dict[nn.Module, str]) -> None:
        flat = handle.flat_param
        names = [_name(paths.get(info.module, ""), info.param_name) for info in flat._param_infos]
        self.names[id(handle)] = names
        for name, shape in zip(names, flat._shapes, strict=True):
            self.session.declare_absent(name, math.prod(shape), flat.requires_grad)
        for name, part in zip(names, flat._params or (), strict=False):
            self._hold(f"{name} (shard)", part)
        whole = _name(path, "flat_param")
        self._hold(f"{whole} (shard)", flat, getattr(flat, "_local_shard", None), getattr(flat, "_mp_shard", None))
        self._hold(f"{whole} (gathered)", getattr(flat, "_full_param_padded", None))

    def _hold(self, name: str, *tensors: Tensor | None) -> None:
        for tensor in tensors:
            if tensor is not None:
                self.session.declare_tensor(tensor, Origin.HELD, name, None)
                self.session.set_use(tensor, Use.PARAMETER)


def fsdp_package() -> Any:
    """None unless it can be in use."""
    return sys.modules.get("torch.distributed.fsdp") if has_ranks() else None


def has_ranks() -> bool:
    return distributed.is_available() and distributed.is_initialized()


def _parameters_of(module: Any) -> list[Any]:
    state = module._get_fsdp_state()
    groups = state._fsdp_param_groups if hasattr(state, "_fsdp_param_groups") else [state._fsdp_param_group]
    return [parameter for group in groups if group is not None for parameter in group.fsdp_params]


def _name(path: str, key: str) -> str:
    """As it would be without FSDP."""
    return ".".join(part for part in [*path.split("."), key] if part not in ("", _WRAPPER))
