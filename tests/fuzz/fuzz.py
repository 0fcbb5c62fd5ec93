"""`./run fuzz [SECONDS] [PARSER...]`: runs libFuzzer on each parser. What it learns and finds stays in build/fuzz."""

import os
import re
import struct
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
FIXTURES = ROOT / "tests/fixtures"


def records_of(file):
    data, at, records = file.read_bytes(), 16, b""
    while at < len(data):
        (length,) = struct.unpack_from("<I", data, at + 8)
        records += data[at + 12 : at + 12 + length]
        at += 12 + length
    return records


SEEDS = {
    "recording": [records_of(FIXTURES / "format-2.fsr")],
    "plan": [(FIXTURES / "format-1.plan.json").read_bytes()],
    "style": re.findall(rb"```json\n(.*?)```", (ROOT / "docs/diagrams.md").read_bytes(), re.DOTALL),
    "options": [b"iids=2x16:int64", b"itorch.Size([1, 3])", b"dx=batch,...,_", b"gname=4,9"],
}


def fuzz(parser, seconds):
    folder = ROOT / "build/fuzz" / parser
    (folder / "corpus").mkdir(parents=True, exist_ok=True)
    for index, seed in enumerate(SEEDS[parser]):
        (folder / f"corpus/seed-{index}").write_bytes(seed)
    command = [ROOT / "build/sanitized/bin/fuzz-parsers", "corpus", f"-max_total_time={seconds}", "-timeout=20"]
    return subprocess.run(command, cwd=folder, env=os.environ | {"FUSESCOPE_PARSER": parser}).returncode == 0


if __name__ == "__main__":
    seconds, *parsers = sys.argv[1:] or ["60"]
    if not seconds.isdigit() or set(parsers) - set(SEEDS):
        sys.exit(f"Give a number of seconds, and then any of: {', '.join(SEEDS)}.")
    failed = [parser for parser in parsers or SEEDS if not fuzz(parser, seconds)]
    sys.exit(f"Faults in: {', '.join(failed)}. Their inputs are in build/fuzz." if failed else 0)
