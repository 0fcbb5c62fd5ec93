"""`./run bench [peer] [scale] [shapes]`: speed and memory, as ratios measured in one run. Run it on an idle machine."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import models
import torch

import fusescope

PEERS = Path(os.environ["FUSESCOPE_CACHE"], "peers")
# Measured from a small parent, because a child's peak memory starts at its parent's size.
MEASURE = (
    "import resource, subprocess, sys, time; start = time.perf_counter(); subprocess.run(sys.argv[1:], check=True); "
    "print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024)"
)


def torchview():
    if not (PEERS / "torchview").exists():
        install = [
            "install",
            "--quiet",
            "--root-user-action=ignore",
            "--no-deps",
            "--target",
            PEERS,
            "torchview==0.2.7",
            "graphviz==0.21",
        ]
        subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    sys.path.append(str(PEERS))
    return __import__("torchview")


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def row(*cells):
    print("| " + " | ".join(cells) + " |", flush=True)


def table(title, *headings):
    print(f"\n{title}\n")
    row(*headings)
    row(*["---"] * len(headings))


def compare(model, x, rounds):
    """The median seconds of torchview and of fusescope, interleaved, after a warm-up of each."""
    draw = torchview().draw_graph

    def theirs(render=True):
        graph = draw(model, input_data=x, depth=float("inf"), expand_nested=True, device="cpu")
        return render and graph.visual_graph.pipe("svg", quiet=True)

    def ours():
        fusescope.record(model, x).export("graph.svg", depth="all", fold=False)

    theirs(render=False)
    ours()
    times = [(seconds(theirs), seconds(ours)) for _ in range(rounds)]
    return map(statistics.median, zip(*times, strict=True))


def peer():
    table("From a model in memory to a fully open, unfolded SVG", "Model", "torchview", "fusescope", "Ratio", "Target")
    for name, build, rounds, target in (
        ("80-layer Llama", models.llama, 3, 50),
        ("densenet121", models.densenet, 7, 5),
    ):
        theirs, ours = compare(*build(), rounds)
        row(name, f"{theirs:.2f} s", f"{ours:.3f} s", f"{theirs / ours:.1f}×", f"{target}×")


def export(model, x):
    """The least seconds, and the peak bytes, that the program takes from a recording to a fully open SVG."""
    fusescope.record(model, x).save("graph.fsr")
    if not Path("discarded.svg").exists():
        Path("discarded.svg").symlink_to(os.devnull)  # A million ops are 700 MB, which would time the disk.
    command = [
        sys.executable,
        "-c",
        MEASURE,
        "fusescope",
        "export",
        "graph.fsr",
        "-o",
        "discarded.svg",
        "--depth=all",
        "--no-fold",
    ]
    return min(tuple(map(float, subprocess.check_output(command).split())) for _ in range(3))


def scale():
    headings = ("100,000 ops", "1,000,000 ops", "Time ratio", "Memory ratio", "Bytes per op")
    table("From a recording to SVG. Targets: both ratios at most 12, and 2,048 bytes per op", "Ops", *headings)
    for build in (models.repeated, models.irregular):
        (small, small_bytes), (large, large_bytes) = export(*build(100_000)), export(*build(1_000_000))
        ratios = (f"{large / small:.1f}", f"{large_bytes / small_bytes:.1f}")
        row(build.__name__, f"{small:.2f} s", f"{large:.1f} s", *ratios, f"{large_bytes / 1e6:,.0f}")


def shapes():
    table("Awkward graphs, from a recording to SVG", "Graph", "Time")
    for name, build in (
        ("flat LSTM of 10,000 ops", models.lstm),
        ("700-way stack", models.stack),
        ("64 experts", models.experts),
    ):
        row(name, f"{export(*build())[0]:.2f} s")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parts = {part.__name__: part for part in (peer, scale, shapes)}
    if unknown := set(sys.argv[1:]) - set(parts):
        sys.exit(f"There is no benchmark called {', '.join(unknown)}. Choose from: {', '.join(parts)}.")
    with tempfile.TemporaryDirectory() as scratch, torch.no_grad():
        os.chdir(scratch)
        for name in sys.argv[1:] or parts:
            parts[name]()
