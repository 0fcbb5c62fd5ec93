"""Accelerators, whichever kind torch was built for."""

import contextlib
from collections.abc import Iterator, Mapping

import torch
from torch import Tensor


def random_states() -> dict[str, Tensor]:
    """By device. It starts no accelerator that is not running."""
    states = {"cpu": torch.get_rng_state()}
    if (kind := torch.accelerator.current_accelerator()) is not None:
        module = torch.get_device_module(kind)
        if getattr(module, "is_initialized", module.is_available)():
            states |= {f"{kind.type}:{index}": module.get_rng_state(index) for index in range(module.device_count())}
    return states


def set_random_states(states: Mapping[str, Tensor]) -> None:
    for name, state in states.items():
        if (device := torch.device(name)).type == "cpu":
            torch.set_rng_state(state)
        else:
            torch.get_device_module(device).set_rng_state(state, device)


@contextlib.contextmanager
def drawing_from(states: Mapping[str, Tensor]) -> Iterator[None]:
    """Afterwards every generator is as it was."""
    before = random_states()
    try:
        set_random_states(states)
        yield
    finally:
        set_random_states(before)
