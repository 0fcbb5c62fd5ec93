"""What recording costs, beside the plain pass, an empty callback, torchview and TorchLens."""

import statistics
import subprocess
import sys
from pathlib import Path

import models
import torch
from measuring import PEERS, interleaved, peer, process, row, seconds, table

import fusescope

TORCHVIEW_SCRIPT = f"""
import sys
sys.path.append({str(PEERS)!r})
import torch, torchview, torchvision
model = torchvision.models.resnet50().eval()
graph = torchview.draw_graph(model, input_size=(1, 3, 224, 224), depth=float("inf"), expand_nested=True, device="cpu")
graph.visual_graph.render("theirs", format="svg", quiet=True)
"""


# TorchLens wraps torch's functions for good, which would slow the others, so it has a process of its own.
TORCHLENS_SCRIPT = f"""
import sys
sys.path.append({str(Path(__file__).parent)!r})
import measuring, models, torch
torch.set_grad_enabled(False)
trace, (model, x) = measuring.peer("torchlens").trace, getattr(models, sys.argv[1])()
print("ready", flush=True)
for _ in sys.stdin:
    print(measuring.seconds(lambda: trace(model, x)), flush=True)
"""


# Prints the bytes that some passes add to the peak of a process that has built the model.
MEMORY_SCRIPT = f"""
import sys
sys.path.append({str(Path(__file__).parent)!r})
import fusescope, models, torch
torch.set_grad_enabled(False)
def peak():
    return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) * 1024
model, x = getattr(models, sys.argv[1])()
before = peak()
for _ in range(int(sys.argv[3])):
    fusescope.record(model, x) if sys.argv[2] == "recorded" else model(x)
print(peak() - before)
"""


def with_empty_callback(model, x):
    torch._C._autograd._set_empty_test_observer(True, 1.0)
    model(x)
    torch._C._autograd._clear_callbacks()


def times_of(build, rounds):
    """Median seconds: plain, with an empty callback, fusescope, torchview and TorchLens."""
    model, x = build()
    draw = peer("torchview").draw_graph
    command = [sys.executable, "-W", "ignore", "-c", TORCHLENS_SCRIPT, build.__name__]
    torchlens = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    torchlens.stdout.readline()
    quick = [lambda: model(x), lambda: with_empty_callback(model, x), lambda: fusescope.record(model, x)]
    times = [[] for _ in range(5)]
    for _ in range(4):
        for kept, more in zip(times, interleaved(quick, rounds), strict=False):
            kept += more
        times[3].append(seconds(lambda: draw(model, input_data=x, depth=float("inf"), device="cpu")))
        print(file=torchlens.stdin, flush=True)
        times[4].append(float(torchlens.stdout.readline()))
    torchlens.communicate()
    return [statistics.median(each[1:]) for each in times]


def overhead():
    headings = ("Plain", "Empty callback", "fusescope", "torchview", "TorchLens", "Target")
    table("Recording a pass, with default options", "Model", *headings)
    plain, *others = times_of(models.chain, 15)
    added = [(each - plain) / models.CHAIN * 1e6 for each in others]
    row(
        "5,000 tiny ops, added per op",
        f"{plain / models.CHAIN * 1e6:.1f} µs",
        *(f"{each:.1f} µs" for each in added),
        f"{added[2] / 30:.1f} µs",
    )
    for name, build, target in (
        ("resnet50", models.resnet, 1.05),
        ("GPT-2 small, 32 tokens", models.gpt2, 1.10),
        ("80-layer Llama, hidden size 32", models.llama, 2.5),
    ):
        plain, *others = times_of(build, 9)
        row(name, f"{plain * 1e3:.0f} ms", *(f"{each / plain:.2f}×" for each in others), f"{target:.2f}×")


def memory():
    def added(build, how, passes):
        command = [sys.executable, "-W", "ignore", "-c", MEMORY_SCRIPT, build.__name__, how, str(passes)]
        return statistics.median(int(subprocess.check_output(command)) for _ in range(3))

    table("Peak memory that passes add", "Model", "Passes", "Plain", "Recorded", "Ratio")
    for name, build in (("swin_t", models.swin), ("40-layer Llama, hidden size 256", models.wide_llama)):
        for passes in (1, 10):
            plain, recorded = (added(build, how, passes) for how in ("plain", "recorded"))
            row(name, str(passes), f"{plain / 1e6:.0f} MB", f"{recorded / 1e6:.0f} MB", f"{recorded / plain:.1f}")


def files():
    peer("torchview")
    torch.jit.trace(*models.resnet()).save("resnet50.pt")
    theirs = process(sys.executable, "-c", TORCHVIEW_SCRIPT, rounds=5)[0]
    ours = process("fusescope", "export", "resnet50.pt", "-o", "ours.svg", "--depth=all", "--no-fold", rounds=5)[0]
    table(
        "resnet50 to SVG, as a whole process", "A torchview script", "fusescope, from a traced file", "Ratio", "Target"
    )
    row(f"{theirs:.2f} s", f"{ours:.2f} s", f"{theirs / ours:.1f}×", "4×")

    table("On disk. Target: at most 100 bytes per op", "Model", "Ops", "Bytes per op")
    for build in (models.chain, models.resnet, models.gpt2, models.llama):
        file = models.recorded(build)
        ops = fusescope.Recording.load(file).summary()["total"]["ops"]
        row(build.__name__, f"{ops:,}", f"{Path(file).stat().st_size / ops:.0f}")
