"""./run gets its environment on a machine that has Python, but no conda client."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch

ROOT = Path(__file__).parents[2]


@pytest.fixture
def cache(tmp_path):
    yield tmp_path / "cache"
    shutil.rmtree(tmp_path / "cache")  # The environment takes gigabytes.


def test_the_whole_environment_comes_through_rattler(tmp_path, cache):
    clone, tools = tmp_path / "clone", tmp_path / "tools"
    shutil.copytree(ROOT / "packaging", clone / "packaging")
    for name in ("run", "environment.yml", "CMakePresets.json"):
        shutil.copy(ROOT / name, clone)
    # The other tests build the product. Here it would only take minutes.
    (clone / "CMakeLists.txt").write_text("cmake_minimum_required(VERSION 4.0)\nproject(empty NONE)\n")
    tools.mkdir()
    (tools / "python3").symlink_to(sys.executable)
    ours = ("PYTHON", "CONDA", "MAMBA", "CMAKE", "CCACHE", "FUSESCOPE")
    env = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
    env |= {"PATH": f"{tools}:/usr/bin:/bin", "XDG_CACHE_HOME": str(cache)}
    if any(shutil.which(client, path=env["PATH"]) for client in ("micromamba", "mamba", "conda")):
        cache.mkdir()
        pytest.skip("the system has a conda client")

    command = [clone / "run", "exec", "python", "-c", "import pip, torch; print(torch.__file__, torch.__version__)"]
    done = subprocess.run(command, env=env, capture_output=True, text=True, check=False)

    assert done.returncode == 0, done.stderr
    file, version = done.stdout.split()
    assert Path(file).is_relative_to(cache)
    assert version.split(".")[:2] == torch.__version__.split(".")[:2]
