"""./run gets its environment on a machine that has Python, but no conda client."""

import shutil
from pathlib import Path

import pytest
import torch

ROOT = Path(__file__).parents[2]


def test_the_whole_environment_comes_through_rattler(tmp_path, newcomer):
    if any(shutil.which(client, path=newcomer.env["PATH"]) for client in ("micromamba", "mamba", "conda")):
        pytest.skip("the system has a conda client")
    clone = tmp_path / "clone"
    shutil.copytree(ROOT / "packaging", clone / "packaging")
    for name in ("run", "environment.yml", "CMakePresets.json"):
        shutil.copy(ROOT / name, clone)
    # The other tests build the product. Here it would only take minutes.
    (clone / "CMakeLists.txt").write_text("cmake_minimum_required(VERSION 4.0)\nproject(empty NONE)\n")

    program = "import pip, torch; print(torch.__file__, torch.__version__)"
    file, version = newcomer.run(clone / "run", "exec", "python", "-c", program).stdout.split()

    assert Path(file).is_relative_to(newcomer.cache)
    assert version.split(".")[:2] == torch.__version__.split(".")[:2]
