"""What the benchmarks share: peers, clocks and tables."""

import importlib
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

PEERS = Path(os.environ["FUSESCOPE_CACHE"], "peers")
PACKAGES = {
    "expecttest": ["expecttest==0.3.0"],  # torch's samples of its operators import it.
    "torchview": ["torchview==0.2.7", "graphviz==0.21"],
    "torchlens": ["torchlens==2.36.1", "graphviz==0.21"],
    "onnxruntime": [
        "onnxruntime==1.32.0",
        "onnx==1.24.0",
        "onnxscript==0.7.2",
        "onnx_ir==1.2.0",
        "ml_dtypes==0.7.0",
        "protobuf==7.37.1",
    ],
}
# Measured from a small parent, because a child's peak memory starts at its parent's size.
MEASURE = (
    "import resource, subprocess, sys, time; start = time.perf_counter(); "
    "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL); "
    "print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024)"
)


def peer(name):
    """Imports a peer, which is installed into the cache folder on first use."""
    if not (PEERS / name).exists():
        options = ["--quiet", "--root-user-action=ignore", "--no-deps", "--upgrade", "--target", PEERS]
        subprocess.run([sys.executable, "-m", "pip", "install", *options, *PACKAGES[name]], check=True)
    sys.path.append(str(PEERS))
    return importlib.import_module(name)


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def interleaved(works, rounds):
    """By work, its seconds in each round, after a warm-up. Each goes first in turn."""
    times = [[] for _ in works]
    for turn in range(-1, rounds):
        for index in range(len(works)):
            which = (index + turn) % len(works)
            times[which].append(seconds(works[which]))
    return [each[1:] for each in times]


def medians(works, rounds):
    return [statistics.median(each) for each in interleaved(works, rounds)]


def process(*command, rounds=3):
    """The least seconds that a whole process takes, with its peak bytes."""
    measured = [sys.executable, "-c", MEASURE, *command]
    return min(tuple(map(float, subprocess.check_output(measured).split())) for _ in range(rounds))


def row(*cells):
    print("| " + " | ".join(cells) + " |", flush=True)


def table(title, *headings):
    print(f"\n{title}\n")
    row(*headings)
    row(*["---"] * len(headings))
