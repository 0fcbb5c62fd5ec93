"""Finding fusions, the analyses, and the memory that verifying takes."""

import tempfile

import models
from measuring import medians, peer, process, row, table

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
    synthetic = (models.fusable, models.irregular)
    for command, builds in (
        (["fuse"], (*synthetic, models.generation)),
        (["summary", "--dims=batch"], (*synthetic, models.generation)),
        (["diff"], synthetic),
    ):
        for build in builds:
            files = [[models.recorded(build, ops)] for ops in models.SIZES]
            if command == ["diff"]:
                files = [
                    [*file, models.recorded(build, ops + 100)] for file, ops in zip(files, models.SIZES, strict=True)
                ]
            small, large = (process("fusescope", *command, *each, rounds=2)[0] for each in files)
            row(command[0], build.__name__, f"{small:.2f} s", f"{large:.1f} s", f"{large / small:.1f}")


def verifying():
    table("Peak memory of a whole command. Target: at most 2", "Model", "record", "fuse --verify", "Ratio")
    for name, *options in (("torchvision:resnet50", "--input=8x3x224x224"), ("hf:openai-community/gpt2",)):
        with tempfile.TemporaryDirectory() as folder:
            recording = process("fusescope", "record", name, *options, "-o", f"{folder}/net.fsr", rounds=1)[1]
        proving = process("fusescope", "fuse", name, *options, "--verify", rounds=1)[1]
        row(name, f"{recording / 1e6:.0f} MB", f"{proving / 1e6:.0f} MB", f"{proving / recording:.2f}")
