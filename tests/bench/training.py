"""What recording a training step, and what torch.compile did, add to the plain thing."""

import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import models
import torch
from measuring import interleaved, row, table
from torch.profiler import ProfilerActivity, profile

import fusescope

START = f"""
import sys
sys.path.append({str(Path(__file__).parent)!r})
import fusescope, measuring, models, torch, training
"""
# TorchLens wraps torch's functions for good, so it has a process of its own.
TORCHLENS_SCRIPT = f"""{START}
lens, (model, x, optimizer) = measuring.peer("torchlens"), training.prepared(sys.argv[1])

def step():
    log = lens.trace(model, x, capture=lens.options.CaptureOptions(backward_ready=True))
    log.log_backward(log[log.output_layers[0]].out.sum())
    optimizer.step()
    optimizer.zero_grad()

print(min(measuring.seconds(step) for _ in range(2)))
"""
COMPILE_SCRIPT = f"""{START}
import torch._dynamo
torch.set_grad_enabled(False)
build, make_input = models.RACED[sys.argv[1]]
model, x = build().eval(), make_input(1)
model(x)
plain = measuring.seconds(lambda: fusescope.record(model, x))
if sys.argv[2] == "torch":
    print(measuring.seconds(lambda: torch.compile(model)(x)))
else:
    print(measuring.seconds(lambda: fusescope.record(model, x, compile=True)) - plain)
"""


def prepared(name):
    model, x = getattr(models, name)()
    return model.train(), x.repeat(4, *[1] * (x.dim() - 1)), torch.optim.AdamW(model.parameters())


def last_number(script, *arguments, **environment):
    command = [sys.executable, "-W", "ignore", "-c", script, *arguments]
    done = subprocess.run(command, capture_output=True, env=os.environ | environment)
    return float(done.stdout.splitlines()[-1]) if done.returncode == 0 else None


def step_ratios(name):
    model, x, optimizer = prepared(name)

    def plain():
        result = model(x)
        getattr(result, "logits", result).sum().backward()
        optimizer.step()
        optimizer.zero_grad()

    def recorded():
        with fusescope.Recorder(model, backward=True):
            plain()

    def profiled():
        with profile(
            activities=[ProfilerActivity.CPU], profile_memory=True, record_shapes=True, with_stack=True
        ) as seen:
            plain()
        seen.events()

    with torch.enable_grad():
        usual, *others = interleaved([plain, recorded, profiled], 11)
    ratios = [statistics.median(b / a for a, b in zip(usual, each, strict=True)) for each in others]
    return statistics.median(usual), ratios


def steps():
    table(
        "Recording a whole training step, at batch 4 with AdamW. Target: 1.15×",
        "Model",
        "Plain",
        "fusescope",
        "torch's profiler",
        "TorchLens",
    )
    for title, name in (("resnet50", "resnet"), ("GPT-2 small, 32 tokens", "gpt2")):
        plain, ratios = step_ratios(name)
        lens = last_number(TORCHLENS_SCRIPT, name)
        row(
            title,
            f"{plain * 1e3:.0f} ms",
            *(f"{ratio:.2f}×" for ratio in ratios),
            f"{lens / plain:.1f}×" if lens else "raises",
        )


def compile_seconds(name, who):
    with tempfile.TemporaryDirectory() as cache:
        return last_number(COMPILE_SCRIPT, name, who, TORCHINDUCTOR_CACHE_DIR=cache)


def compiling():
    table(
        "What compile=True adds, beside a cold torch.compile. Target: 1.5×", "Model", "torch.compile", "Added", "Ratio"
    )
    last_number(
        "import torch; torch.compile(lambda x: x.sin() + 1)(torch.ones(64)); print(0)"
    )  # It precompiles its headers.
    for name in models.RACED:
        cold, added = (compile_seconds(name, who) for who in ("torch", "fusescope"))
        row(name, f"{cold:.1f} s", f"{added:.1f} s", f"{added / cold:.2f}×")
