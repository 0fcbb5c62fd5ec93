"""`./run lint [--fix]`: clang-format, ruff, mypy, ESLint, TypeScript, our own conventions and clang-tidy.

clang-tidy reads each target as the one file that it is compiled as. That takes minutes, so a pass is
remembered, outside the checkout, under a hash of everything that it depends on.
"""

import concurrent.futures
import hashlib
import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import conventions

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build"
PREFIX = Path(os.environ["CONDA_PREFIX"])
PASSED = Path(os.environ["FUSESCOPE_CACHE"], "clang-tidy")
FOLDERS = ("app", "command", "graph", "launch", "packaging", "system", "recorder", "resources", "tests", "ui")


def succeeds(*command: str | Path) -> bool:
    return subprocess.run(command, cwd=ROOT, check=False).returncode == 0


def files(*patterns: str) -> list[Path]:
    return sorted(file for folder in FOLDERS for pattern in patterns for file in (ROOT / folder).rglob(pattern))


def own_files() -> dict[str, set[Path]]:
    """By object file, the project's files that the compiler read for it."""
    listing = subprocess.run(["ninja", "-t", "deps"], cwd=BUILD, capture_output=True, text=True, check=True).stdout
    result: dict[str, set[Path]] = {}
    for block in filter(str.strip, listing.split("\n\n")):
        head, *lines = block.splitlines()
        paths = (Path(os.path.normpath(BUILD / line.strip())) for line in lines)
        result[os.path.normpath(BUILD / head.split(": #deps")[0])] = {path for path in paths if ROOT in path.parents}
    return result


def tidy(entry: dict[str, str], inputs: set[Path]) -> bool:
    flags = [flag for flag in shlex.split(entry["command"])[1:] if flag != "-mno-direct-extern-access"]
    flags = flags[: flags.index("-o")]
    digest = hashlib.sha256(f"{PREFIX} {flags}".replace(str(ROOT), "").encode())
    for file in sorted({*inputs, Path(entry["file"]), ROOT / ".clang-tidy", Path(__file__).resolve()}):
        digest.update(file.read_bytes())
    if (stamp := PASSED / digest.hexdigest()).exists():
        return True
    command = ["clang-tidy", "--quiet", entry["file"], "--", *flags, f"--gcc-toolchain={PREFIX}"]
    command += ["-isystem", str(PREFIX / "include"), "-Wno-error", "-Wno-everything"]
    done = subprocess.run(command, cwd=BUILD, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        print(done.stdout or done.stderr, flush=True)
        return False
    stamp.touch()
    return True


def tidy_all() -> bool:
    PASSED.mkdir(parents=True, exist_ok=True)
    entries = json.loads((BUILD / "compile_commands.json").read_text())
    inputs = own_files()
    compiled = set().union(*inputs.values())
    strays = [source for source in files("*.cpp") if source not in compiled]
    for source in strays:
        print(f"{source} is in no CMake target.")

    def check(entry: dict[str, str]) -> bool:
        return tidy(entry, inputs[os.path.normpath(BUILD / entry["output"])])

    with concurrent.futures.ThreadPoolExecutor(os.cpu_count()) as pool:
        results = list(pool.map(check, [entry for entry in entries if "/Unity/" in entry["file"]]))
    print(f"clang-tidy: {sum(results)} of {len(results)} targets pass")
    return all(results) and not strays


def main() -> int:
    fix = "--fix" in sys.argv[1:]
    results = [
        succeeds("clang-format", *(["-i"] if fix else ["--dry-run", "--Werror"]), *files("*.cpp", "*.h")),
        succeeds("ruff", "format", *([] if fix else ["--check"]), ".", ".ci"),
        succeeds("ruff", "check", *(["--fix"] if fix else []), ".", ".ci"),
        succeeds("mypy"),
        succeeds("eslint", "--config", ".ci/eslint.config.mjs", *(["--fix"] if fix else []), *files("*.js")),
        succeeds("tsc", "--project", "resources/page"),
        conventions.check(),
        tidy_all(),
    ]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
