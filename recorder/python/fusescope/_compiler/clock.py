"""The code that Inductor generates is made to call `mark` before and after each function."""

import time

import torch

marks: list[tuple[int | None, float]] = []


def line_for(function: int | None) -> str:
    return f"__import__('sys').modules[{__name__!r}].mark({function})"


def mark(function: int | None) -> None:
    if waits:
        torch.accelerator.synchronize()
    marks.append((function, time.perf_counter()))


#: Whether the functions run on an accelerator.
waits = False
