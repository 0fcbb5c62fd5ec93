"""`./run bench [PART...]`: speed and memory, as ratios measured in one run. Run it on an idle machine."""

import os
import sys
import tempfile
import warnings

import drawing
import fusing
import racing
import recording
import torch
import training

PARTS = (
    recording.overhead,
    recording.memory,
    recording.files,
    drawing.pictures,
    drawing.page,
    drawing.scale,
    drawing.shapes,
    drawing.growth,
    drawing.window,
    drawing.limit,
    fusing.search,
    fusing.verifying,
    racing.race,
    training.compiling,
    training.steps,
)

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parts = {part.__name__: part for part in PARTS}
    if unknown := set(sys.argv[1:]) - set(parts):
        sys.exit(f"There is no benchmark called {', '.join(unknown)}. Choose from: {', '.join(parts)}.")
    with tempfile.TemporaryDirectory() as scratch, torch.no_grad():
        os.chdir(scratch)
        for name, part in parts.items():
            if name in (sys.argv[1:] or parts):
                part()
