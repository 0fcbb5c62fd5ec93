"""Pictures and the window."""

import importlib
import os
import statistics
import subprocess
import sys
from functools import partial
from pathlib import Path
from unittest import mock

import models
from measuring import medians, peer, process, row, table

import fusescope


def compare(model, x, rounds):
    def theirs():
        graph = peer("torchview").draw_graph(model, input_data=x, depth=float("inf"), expand_nested=True, device="cpu")
        graph.visual_graph.pipe("svg", quiet=True)

    return medians([theirs, lambda: fusescope.record(model, x).export("graph.svg", depth="all", fold=False)], rounds)


def pictures():
    table("From a model in memory to a fully open, unfolded SVG", "Model", "torchview", "fusescope", "Ratio", "Target")
    for name, build, rounds, target in (
        ("80-layer Llama", models.llama, 3, 50),
        ("densenet121", models.densenet, 7, 5),
    ):
        theirs, ours = compare(*build(), rounds)
        row(name, f"{theirs:.2f} s", f"{ours:.3f} s", f"{theirs / ours:.1f}×", f"{target}×")


def page():
    sys.path.append(str(Path(__file__).parents[1]))
    browser = importlib.import_module("browser")
    if browser.MISSING:
        sys.exit(browser.MISSING)
    table(
        "The HTML export of the 80-layer Llama. Targets: under 2 MB, and open in under 1 s",
        "File",
        "Size",
        "Export",
        "Open",
    )
    recording = fusescope.record(*models.llama())
    painted = "requestAnimationFrame(() => setTimeout(arguments[0]))"
    with browser.start() as driver:

        def show(file):
            driver.get("about:blank")
            driver.get(file.resolve().as_uri())
            driver.execute_async_script(painted)

        files = {Path("net.html"): {}, Path("open.svg"): {"depth": "all", "fold": False}}
        writing = medians([partial(recording.export, file, **options) for file, options in files.items()], 3)
        opening = medians([partial(show, file) for file in files], 7)
    for title, file, written, opened in zip(("HTML", "SVG, fully open"), files, writing, opening, strict=True):
        row(title, f"{file.stat().st_size / 1e6:.2f} MB", f"{written:.2f} s", f"{opened:.2f} s")


def export(file, rounds=3):
    if not Path("discarded.svg").exists():
        Path("discarded.svg").symlink_to(os.devnull)  # A million ops are 700 MB, which would time the disk.
    return process("fusescope", "export", file, "-o", "discarded.svg", "--depth=all", "--no-fold", rounds=rounds)


def export_round(small, large):
    """Seconds and peak bytes of the small one and of the large one, and the seconds of the large one's warm-up.

    The small one runs ten times around the large one, and gives its mean. Its quickest run would not do: a short run
    fits into one of the machine's quick spells, and a long one does not. A virtual machine may give idle memory back
    to its host within seconds. Only the large one would then pay for fetching it again, so that runs twice.
    """
    runs = [export(file, rounds=1) for file in [*[small] * 5, large, large, *[small] * 5]]
    warm_up, once = runs.pop(5), runs.pop(5)
    return (*map(statistics.mean, zip(*runs, strict=True)), *once, warm_up[0])


def scale():
    headings = ("100,000 ops", "1,000,000 ops", "Time ratio", "Of the first run", "Memory ratio", "Bytes per op")
    table("From a recording to SVG. Targets: ratios of at most 11, and 2,048 bytes per op", "Ops", *headings)
    for build in (models.repeated, models.irregular):
        rounds = [export_round(*(models.recorded(build, ops) for ops in models.SIZES)) for _ in range(9)]
        small, small_bytes, large, large_bytes, warm_up = map(statistics.mean, zip(*rounds, strict=True))
        ratios = [each[2] / each[0] for each in rounds]
        row(
            build.__name__,
            f"{small:.2f} s",
            f"{large:.1f} s",
            f"{large / small:.1f} ({min(ratios):.1f} to {max(ratios):.1f})",
            f"{warm_up / small:.1f}",
            f"{large_bytes / small_bytes:.1f}",
            f"{large_bytes / 1e6:,.0f}",
        )


def shapes():
    table("Awkward graphs, from a recording to SVG", "Graph", "Time")
    for name, build in (
        ("flat LSTM of 10,000 ops", models.lstm),
        ("700-way stack", models.stack),
        ("64 experts", models.experts),
    ):
        row(name, f"{export(models.recorded(build))[0]:.2f} s")


def growth():
    table(
        "Many writes into one buffer. Target: ratios near 10", "Pattern", "Work", "2,000 steps", "20,000 steps", "Ratio"
    )
    for build in (models.column_writes, models.prefix_reads):
        passes = [build(steps) for steps in (2_000, 20_000)]
        plain = medians([partial(model, x) for model, x in passes], 3)
        recorded = medians([partial(fusescope.record, *each) for each in passes], 3)
        for work, (small, large) in {
            "Added by recording": (b - a for a, b in zip(plain, recorded, strict=True)),
            "SVG": (export(models.recorded(build, steps))[0] for steps in (2_000, 20_000)),
        }.items():
            row(build.__name__, work, f"{small:.3f} s", f"{large:.2f} s", f"{large / small:.1f}")


def milliseconds(kind, file):
    return [f"{float(each):,.1f}" for each in subprocess.check_output(["ui-bench", kind, file]).split()]


def window():
    headings = ("Pan", "Zoom", "Whole graph", "Longest stall")
    table("Frames, fully open, in milliseconds. Target: at most twice those of 1,000 ops", "Graph", *headings)
    for build in (models.repeated, models.irregular):
        for ops in (1_000, 1_000_000):
            row(f"{build.__name__}, {ops:,} ops", *milliseconds("frames", models.recorded(build, ops)))

    headings = ("First picture", "Open a layer", "At worst", "Find", "Tick one", "At worst", "Tick all", "Drawn fused")
    table("Clicks, in milliseconds. Target: 50 to open a layer or to tick one", "Graph", *headings)
    for build in (models.repeated, models.fusable, models.irregular):
        for ops in (1_000, *models.SIZES):
            file = models.recorded(build, ops)
            times = (each for kind in ("clicks", "ticks", "fused") for each in milliseconds(kind, file))
            row(f"{build.__name__}, {ops:,} ops", *times)


def limit():
    headings = ("Record", "Its peak", "First picture, ms", "Open a layer, ms", "The window's peak", "With fusions")
    table("Calls of one block, up to the most that a recording holds. Target: 4 GB", "Ops", *headings)
    for ops in (1_000_000, 10_000_000):
        Path("long.py").write_text(f"import models\n\ndef long():\n    return models.repeated({ops})\n")
        with mock.patch.dict(os.environ, PYTHONPATH=os.pathsep.join(sys.path)):
            seconds, recording = process("fusescope", "record", "long.py:long", "-o", "long.fsr", rounds=1)
        first, toggle, *_ = milliseconds("clicks", "long.fsr")
        peaks = (f"{process('ui-bench', kind, 'long.fsr', rounds=1)[1] / 1e9:.2f} GB" for kind in ("clicks", "search"))
        row(f"{ops:,}", f"{seconds:.0f} s", f"{recording / 1e9:.2f} GB", first, toggle, *peaks)
