"""A fused module beside what a user would pick in its place: frozen Inductor and ONNX Runtime."""

import contextlib
import ctypes
import io
import itertools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
import warnings

import models
import torch
from measuring import peer, row, seconds, table

import fusescope

RIVALS = ("fusescope", "with kernels", "Inductor", "ONNX Runtime")


def in_onnx_runtime(model, x, folder):
    runtime, file = peer("onnxruntime"), os.path.join(folder, "model.onnx")
    with contextlib.redirect_stdout(io.StringIO()):
        torch.onnx.export(model, (x,), file)
    options = runtime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    session = runtime.InferenceSession(file, options)
    return lambda x: torch.from_numpy(session.run(None, {session.get_inputs()[0].name: x.numpy()})[0])


def in_inductor(model, x):
    with torch._inductor.config.patch(freezing=True):
        compiled = torch.compile(model)
        compiled(x)
    return compiled


def with_kernels(model, x, without):
    """A model that has no estimates would be the same module again."""
    has_estimates = any(
        each["selected"] and not each["runnable"] for each in fusescope.record(model, x).fusions()["candidates"]
    )
    return fusescope.fuse(model, x, kernels=True)[0] if has_estimates else without


def turns(contestants, x, budget=8.0):
    """By contestant, its seconds in each round. A turn is some calls in a row, of which the median counts."""
    calls = max(1, min(5, round(0.15 / seconds(lambda: contestants["eager"](x)))))
    times, names, start = {name: [] for name in contestants}, list(contestants), time.perf_counter()
    while len(times["eager"]) < 5 or time.perf_counter() - start < budget:
        names = names[1:] + names[:1]
        for name in names:
            if torch.get_num_threads() > 1:
                time.sleep(0.25)  # The last one's threads spin for 200 ms before they sleep.
            each = [seconds(lambda name=name: contestants[name](x)) for _ in range(calls + (calls > 1))]
            times[name].append(statistics.median(each[-calls:]))
    return times


def measure(name, batch, threads):
    """In a process of its own, where Inductor has not met this model at this size."""
    for option, value in ((-4, 0), (-1, 2**31 - 1)):  # M_MMAP_MAX and M_TRIM_THRESHOLD, as for `fuse --time`.
        ctypes.CDLL(None).mallopt(option, value)
    torch.manual_seed(0)
    torch.set_num_threads(threads)
    build, make_input = models.RACED[name]
    model, x = build().eval(), make_input(batch)
    contestants, ready = {"eager": model}, {}
    for rival, make in {
        "fusescope": lambda: fusescope.fuse(model, x)[0],
        "Inductor": lambda: in_inductor(model, x),
        "with kernels": lambda: with_kernels(model, x, contestants["fusescope"]),
        "unfused": lambda: fusescope.fuse(model, x, rules=["group"])[0],
        "ONNX Runtime": lambda: in_onnx_runtime(model, x, os.environ["TORCHINDUCTOR_CACHE_DIR"]),
    }.items():
        start = time.perf_counter()
        contestants[rival] = make()
        result = contestants[rival](x)
        ready[rival] = time.perf_counter() - start
        torch.testing.assert_close(result, model(x), atol=2e-3, rtol=2e-3)
    times = turns(contestants, x)
    gains = {
        rival: statistics.median(a / b for a, b in zip(times["eager"], each, strict=True))
        for rival, each in times.items()
    }
    return {"eager": statistics.median(times["eager"]), "gains": gains, "ready": ready}


def in_a_process(cache, *arguments):
    environment = os.environ | {"TORCHINDUCTOR_CACHE_DIR": cache, "TMPDIR": cache}
    return subprocess.check_output([sys.executable, *map(str, arguments)], env=environment)


def race():
    title = (
        "Speed-up over eager. Targets: at least 1; Inductor's on the convolutional models, and 1.1 times that on the "
        "others; ONNX Runtime's in the geometric mean; ready in half of Inductor's time"
    )
    headings = ("Eager", "Back end alone", *RIVALS, "Over Inductor", "Ready", "Inductor ready")
    table(title, "Model", "Batch", "Threads", *headings)
    against, cache = [], tempfile.mkdtemp(dir=os.getcwd())
    # Inductor probes the compiler and precompiles its headers once for a machine, which no model should pay for.
    in_a_process(cache, "-c", "import torch; torch.compile(lambda x: x.sin() + 1)(torch.ones(64))")
    for batch, name, threads in itertools.product((1, 8), models.RACED, sorted({1, torch.get_num_threads()})):
        result = json.loads(in_a_process(cache, __file__, name, batch, threads).splitlines()[-1])
        gains, ready = result["gains"], result["ready"]
        against.append([gains[ours] / gains["ONNX Runtime"] for ours in RIVALS[:2]])
        ratios = [gains["unfused"], *map(gains.get, RIVALS), gains["fusescope"] / gains["Inductor"]]
        row(
            *map(str, (name, batch, threads)),
            f"{result['eager'] * 1e3:.0f} ms",
            *(f"{ratio:.2f}×" for ratio in ratios),
            *(f"{ready[rival]:.1f} s" for rival in ("fusescope", "Inductor")),
        )
    plain, generated = map(statistics.geometric_mean, zip(*against, strict=True))
    print(f"\nOver ONNX Runtime, in the geometric mean: {plain:.2f}×, and {generated:.2f}× with kernels")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with torch.no_grad():
        print(json.dumps(measure(sys.argv[1], *map(int, sys.argv[2:]))))
