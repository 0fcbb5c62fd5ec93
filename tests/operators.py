"""`./run operators [NAME...]`: torch's own samples of each operator (OpInfo), through the recorder, in float32.

Each sample must record, leave its inputs as they were, replay to the same result, and have right axis names or none.
"""

import collections
import concurrent.futures
import itertools
import multiprocessing
import os
import sys
import warnings

import torch
from bench.measuring import peer
from torch.utils import _pytree as pytree

import fusescope
from fusescope._native import ProofRequest
from fusescope.fusing._proving import Proving

MOST_SAMPLES = 20


def tensors_in(value):
    return [each for each in pytree.tree_leaves(value) if torch.is_tensor(each)]


def content(tensor):
    """Equal for equal tensors, NaNs and all."""
    dense = tensor.detach().to_dense().resolve_conj().resolve_neg()
    return dense.shape, dense.clone(memory_format=torch.contiguous_format).flatten().view(torch.uint8).tolist()


def as_function(op, sample):
    """A function of the sample's tensors alone, and those. OpInfo seeds random ops in a wrapper, which is left out."""
    leaves, shape = pytree.tree_flatten(
        (sample.input, sample.args, sample.kwargs), lambda each: type(each) is torch.Size
    )

    def call(*tensors):
        given = iter(tensors)
        first, args, kwargs = pytree.tree_unflatten(
            [next(given) if torch.is_tensor(each) else each for each in leaves], shape
        )
        return tensors_in(op(first, *args, **kwargs))

    return call, tuple(tensors_in(leaves))


def misnamed(call, tensors, graph):
    """An axis is misnamed if it keeps its size when the input's axis of that name grows, and another grows instead."""
    outputs = [graph["nodes"][each] for each in graph["outputs"]]
    for axis, size in enumerate(tensors[0].shape if tensors else ()):
        try:
            larger = call(torch.cat([tensors[0], tensors[0].narrow(axis, 0, 1)], axis), *map(torch.clone, tensors[1:]))
        except Exception:
            continue  # Other arguments fix that size.
        for output, grown in zip(outputs, larger, strict=False):
            follows = [(was, now) == (size, size + 1) for was, now in zip(output["shape"], grown.shape, strict=False)]
            named = [name == f"a{axis}" for name in output["dims"] or ()]
            if any(follows) and any(is_named and not does for is_named, does in zip(named, follows, strict=False)):
                return f"a{axis} in {output['dims']}, from {list(tensors[0].shape)}"
    return None


def verdict_on(op, sample):
    """What became of it, and why if that is a fault."""
    call, tensors = as_function(op, sample)
    before = [content(each) for each in tensors]
    try:
        expected = call(*map(torch.clone, tensors))
    except Exception:
        return "refused by torch", None
    dims = ",".join(f"a{axis}" if size > 1 else "_" for axis, size in enumerate(tensors[0].shape if tensors else ()))
    try:
        graph = fusescope.record(call, tensors, dims=dims).to_dict()
    except Exception as error:
        return "not recorded", repr(error)
    if [content(each) for each in tensors] != before:
        return "inputs changed", ""
    if [graph["nodes"][each]["shape"] for each in graph["outputs"]] != [list(each.shape) for each in expected]:
        return "wrong shapes", ""
    # A size of -1 takes up the growth of any axis.
    if op.name not in ("view", "reshape") and (fault := misnamed(call, tensors, graph)):
        return "misnamed", fault
    if not expected:
        return "recorded, and returns no tensor", None
    if "empty" in op.name or op.has_nondeterministic_output:
        return "recorded, with a result that is not defined", None
    try:
        plan = Proving(ProofRequest(rules=["group"])).prove(call, tensors, {}, True)[0]["plan"]
    except Exception as error:
        return "not replayed", str(error)
    note = plan["verified"]["note"] or "The result is close, but not the same bit for bit."
    return ("replayed", None) if plan["replayed_exactly"] else ("not replayed", note)


def tally(index):
    op = OPS[index]
    torch.manual_seed(0)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # torch warns of many samples.
    dtypes = op.supported_dtypes("cpu")
    dtype = torch.float32 if torch.float32 in dtypes else min(dtypes, key=str)
    with torch.no_grad():
        return [verdict_on(op, sample) for sample in itertools.islice(op.sample_inputs("cpu", dtype), MOST_SAMPLES)]


def in_a_process(index):
    with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as process:
        try:
            return process.submit(tally, index).result()
        except concurrent.futures.process.BrokenProcessPool:
            return [("crashed", "")]


def main():
    counts, faulty = collections.Counter(), 0
    with concurrent.futures.ProcessPoolExecutor(os.cpu_count(), multiprocessing.get_context("fork")) as pool:
        for op, verdicts in zip(OPS, pool.map(in_a_process, range(len(OPS))), strict=True):
            counts.update(state for state, _ in verdicts)
            faults = {state: why for state, why in verdicts if why is not None}
            faulty += bool(faults)
            for state, why in faults.items():
                print(f"{op.full_name}: {state}. {' '.join(why.split())[:200]}", flush=True)
    print(f"\n{len(OPS)} operators, {faulty} with a fault; {counts.total()} samples")
    print(*(f"  {state}: {count}" for state, count in counts.most_common()), sep="\n")
    return bool(faulty or not OPS)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    peer("expecttest")
    import torch._dynamo  # Once, and not in each process.
    from torch.testing._internal.common_methods_invocations import op_db

    OPS = [op for op in op_db if op.supported_dtypes("cpu") and op.name in (sys.argv[1:] or [op.name])]
    sys.exit(main())
