"""Finding fusions, the analyses, and what fused models gain."""

import copy
import ctypes
import statistics
import tempfile

import models
import torch
from measuring import interleaved, medians, peer, process, row, table
from torch.fx.experimental.optimization import fuse as fx_fuse

import fusescope


def search():
    model, x = models.llama()
    recording = fusescope.record(model, x)
    draw = peer("torchview").draw_graph
    theirs, ours = medians([lambda: draw(model, input_data=x, depth=float("inf"), device="cpu"), recording.fusions], 5)
    table(
        "An 80-layer Llama. Target: a ratio above 1", "torchview records it", "fusescope finds all candidates", "Ratio"
    )
    row(f"{theirs:.2f} s", f"{ours:.2f} s", f"{theirs / ours:.1f}×")

    table("Whole commands on a recording", "Command", "Graph", "100,000 ops", "1,000,000 ops", "Ratio")
    for command in (["fuse"], ["summary", "--dims=batch"], ["diff"]):
        for build in (models.fusable, models.irregular):
            files = [[models.recorded(build, ops)] for ops in models.SIZES]
            if command == ["diff"]:
                files = [
                    [*file, models.recorded(build, ops + 100)] for file, ops in zip(files, models.SIZES, strict=True)
                ]
            small, large = (process("fusescope", *command, *each, rounds=2)[0] for each in files)
            row(command[0], build.__name__, f"{small:.2f} s", f"{large:.1f} s", f"{large / small:.1f}")


def attempt(make):
    try:
        return make()
    except Exception:
        return None


def gains_of(model, x):
    fused, report = fusescope.fuse(model, x)
    peers = [
        attempt(lambda: fx_fuse(copy.deepcopy(model))),
        attempt(lambda: torch.jit.freeze(torch.jit.trace(model, x))),
        copy.deepcopy(model).to(memory_format=torch.channels_last),
    ]
    modules = [each for each in (model, fused, *peers) if each is not None]
    for module in modules * 3:  # TorchScript optimises during its first runs.
        module(x)
    times = dict(zip(modules, interleaved([lambda module=module: module(x) for module in modules], 31), strict=True))

    def gain(module):
        if module is None:
            return "raises"
        low, middle, high = statistics.quantiles(a / b for a, b in zip(times[model], times[module], strict=True))
        return f"{middle:.2f}× ({low:.2f}-{high:.2f})"

    plan = report["plan"]
    ops = f"{plan['ops_before']} to {plan['ops_after_runnable']}"
    return (
        ops,
        f"{plan['verified']['error']:.0e}",
        f"{statistics.median(times[model]) * 1e3:.1f} ms",
        *map(gain, (fused, *peers)),
    )


def gains():
    for option, value in ((-4, 0), (-1, 2**31 - 1)):  # M_MMAP_MAX and M_TRIM_THRESHOLD, as for `fuse --time`.
        ctypes.CDLL(None).mallopt(option, value)
    headings = ("Ops", "Error", "Original", "fusescope", "torch.fx", "torch.jit.freeze", "Channels-last alone")
    table(
        "Speed-up of the default plan, with quartiles. Target: at least 1, and at least the peers'", "Model", *headings
    )
    for name, build in (
        ("resnet50, pretrained", models.trained_resnet),
        ("GPT-2, pretrained, 512 tokens", models.trained_gpt2),
        ("mobilenet_v2", models.mobilenet),
    ):
        row(name, *gains_of(*build()))


def verifying():
    table("Peak memory of a whole command. Target: at most 2", "Model", "record", "fuse --verify", "Ratio")
    for name, *options in (("torchvision:resnet50", "--input=8x3x224x224"), ("hf:openai-community/gpt2",)):
        with tempfile.TemporaryDirectory() as folder:
            recording = process("fusescope", "record", name, *options, "-o", f"{folder}/net.fsr", rounds=1)[1]
        proving = process("fusescope", "fuse", name, *options, "--verify", rounds=1)[1]
        row(name, f"{recording / 1e6:.0f} MB", f"{proving / 1e6:.0f} MB", f"{proving / recording:.2f}")
