"""Finds out whether a model's Python does the same in every call, as a graph of it would."""

import contextlib
from collections.abc import Iterator
from typing import Any

from torch import Tensor, nn

from .. import _torchscript, _tree
from .._capture.snapshot import Snapshot
from .._capture.watch import Watch
from .._errors import describe_exception
from .._native import Pass, relative_error, with_all_ops_seen
from ._counters import Numbers, Tally, spoilers_in
from ._example import Example
from ._results import structure_of


def state_fault(model: Any, example: Example, fast_path: bool, reads_values: bool, first: Pass) -> str:
    """Why the model is no function of its inputs and its tensors. Empty if it is one. `first` is its first pass.

    With `reads_values`, other inputs are known to give other passes, and are no sign of anything.
    """
    scripts = [each for each in _modules_of(model) if _torchscript.is_script(each)]
    methods = [each._c._get_method("forward") for each in scripts if each._c._has_method("forward")]
    if name := _torchscript.method_name_of(model):
        methods.append(scripts[0]._c._get_method(name))
    if any("prim::tolist" in str(each.inlined_graph) for each in methods):
        return "for other inputs: TorchScript takes values out of torch, through tolist"
    if name and not _torchscript.has_hooks(model):
        with Snapshot(model):  # The copy shares its lists.
            copy = _torchscript.module_of(with_all_ops_seen(scripts[0]._c))
            return _fault_in_passes(copy._c._get_method(name), example, fast_path, reads_values, first)
    return _fault_in_passes(model, example, fast_path, reads_values, first)


def _fault_in_passes(model: Any, example: Example, fast_path: bool, reads_values: bool, first: Pass) -> str:
    for integers in () if reads_values else (True, False):
        other = example.varied(1, integers)
        examples = [other.blurred() if integers else other, example.copied(), example.varied(2, integers)]
        fault, raised = _run_passes(model, examples, fast_path, first)
        if not fault:
            return ""
        if not raised:
            alike = _run_passes(model, [example.copied() for _ in range(3)], fast_path, first)[0]
            return alike or f"for other inputs: {fault.partition(': ')[2]}"
    return _run_passes(model, [example.copied() for _ in range(3)], fast_path, first)[0]


def repeated_draw(model: Any, example: Example, fast_path: bool) -> str:
    """The op that draws earlier numbers again, since the model seeds or rewinds torch's generator. Empty if none does.

    A seed at the end of a pass shows only in the third.
    """
    watch = Watch(undo_writes=True, keeps_values=True, fast_path=fast_path)
    examples = [example.copied() for _ in range(3)]
    with Snapshot(model, *((each.args, each.kwargs) for each in examples)), watch, contextlib.suppress(Exception):
        for each in examples:
            model(*each.args, **each.kwargs)
    return watch.kept_pass().repeated_draw()


def _run_passes(model: Any, examples: list[Example], fast_path: bool, first: Pass) -> tuple[str, bool]:
    """Records them one after another. Returns the fault, and whether that is an exception."""
    watch = Watch(undo_writes=True, keeps_values=True, fast_path=fast_path)
    if not _torchscript.method_name_of(model):
        watch.declare(model)
    starts: list[tuple[int, int]] = []
    results: list[str] = []
    outputs, spare, numbers = 0, examples[-1].copied(), Numbers(model, _modules_of(model))
    untouched = examples[0].copied()

    def run(example: Example) -> None:
        nonlocal outputs
        starts.append((watch.session.node_count(), outputs))
        watch.add_inputs(model, example.args, example.kwargs)
        # The fused model cannot tell in what order keywords were given, so that must not matter.
        keywords = dict(reversed(example.kwargs.items())) if len(starts) == 2 else example.kwargs
        with _kept(watch, example.args, example.kwargs):
            watch.add_outputs(result := model(*example.args, **keywords))
            outputs += len(list(_tree.outputs_of(result)))
            results.append(repr(structure_of(result)))

    departure, raised, spoiled = "", False, []
    with Snapshot(model) as own, numbers:
        try:
            with watch:
                run(examples[0])
                run(examples[1])
                # What a third pass still changes is no cache. It may be a count that matters only much later.
                before = numbers.values()
                with _kept(watch, model) as third:
                    run(examples[2])
                    spoiled = [*spoilers_in(third), *numbers.spoilers(before)]
                    if third.has_written_array():
                        departure = "finds a NumPy array changed"
                    elif spoiled:
                        for _, spoil in spoiled:
                            spoil()
                        run(spare)
                if counted := _script_numbers(model, third.changed):
                    departure = f"finds '{counted}' changed"
        except Exception as error:
            is_read = isinstance(error, TypeError) and Tally.__name__ in str(error)
            departure, raised = "reads it" if is_read else f"raises {describe_exception(error).splitlines()[0]}", True
    if not raised:
        kept = watch.kept_pass()
        departure = kept.first_departure(starts) or departure or kept.write_to_left_over(first)
        departure = departure or _unseen_write(examples[0], untouched) or first.missed_result(kept, *starts[1])
    departure = departure or ("returns something else" if len(set(results)) > 1 else "")
    if not departure:
        return "", False
    names = sorted(name for name in {*own.changed, *(name for name, _ in spoiled)} if name and not name.isdigit())[:4]
    what = ", ".join(f"'{name}'" for name in names) or ("a list or a set that it holds" if own.changed else "")
    cause = f"the model changes {what}, and a later pass" if what else "a later pass"
    return f"from its second call: {cause} {departure}", raised


def _unseen_write(given: Example, untouched: Example) -> str:
    """Every write that was recorded has been undone."""
    for (name, after), before in zip(given.leaves, untouched.tensors, strict=True):
        if _tree.is_ordinary(after) and relative_error(after, before, False) > 0:
            return (
                f"changes its input '{name}' without an op, as a kernel that is not registered with torch.library does"
            )
    return ""


@contextlib.contextmanager
def _kept(watch: Watch, *roots: object) -> Iterator[Snapshot]:
    """A snapshot whose own ops are no part of the recording."""
    with watch.paused():
        snapshot = Snapshot(*roots)
    try:
        yield snapshot
    finally:
        with watch.paused():
            snapshot.__exit__()


def _modules_of(model: Any) -> list[nn.Module]:
    module = _torchscript.owner_of(model)
    return list(module.modules()) if isinstance(module, nn.Module) else []


def _script_numbers(model: Any, changed: list[str]) -> str:
    """TorchScript's attributes have types, so no tally can stand for one."""
    scripts = [each._c for each in _modules_of(model) if _torchscript.is_script(each)]
    names = (name for name in changed for each in scripts if each.hasattr(name) and _is_plain(each.getattr(name)))
    return next(names, "")


def _is_plain(value: object) -> bool:
    return not isinstance(value, Tensor)
