"""Installs a copy of the checkout with pip, as a user would, and then removes the copy."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
#: Such as "torch==2.8.*", to have pip fetch it. By default, the torch of our own conda environment.
TORCH = os.environ.get("FUSESCOPE_TEST_TORCH")


class User:
    """Somebody with a venv, and nothing of our environment on any path."""

    def __init__(self, home):
        self.venv, self.cache = home / "venv", home / "cache"
        self.python = self.venv / "bin/python"
        ours = ("PYTHON", "CONDA", "MAMBA", "CMAKE", "CCACHE", "FUSESCOPE", "QT_", "DISPLAY", "WAYLAND")
        self.env = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
        self.env |= {"PATH": f"{self.venv}/bin:/usr/bin:/bin", "XDG_CACHE_HOME": str(self.cache)}
        self.env |= {"PIP_CACHE_DIR": str(Path.home() / ".cache/pip")}
        if not shutil.which("c++", path=self.env["PATH"]):
            self.env["CXX"] = shutil.which("g++")

    def run(self, *command, status=0):
        done = subprocess.run(command, env=self.env, capture_output=True, text=True, check=False)
        assert done.returncode == status, done.stdout + done.stderr
        return done


@pytest.fixture
def newcomer(tmp_path):
    """A user who has Python, and has installed nothing."""
    user = User(tmp_path / "home")
    user.run(sys.executable, "-m", "venv", "--without-pip", user.venv)
    yield user
    shutil.rmtree(tmp_path / "home")  # An environment takes gigabytes.


@pytest.fixture(scope="session")
def user(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    user = User(home)
    user.run(sys.executable, "-m", "venv", *([] if TORCH else ["--system-site-packages"]), user.venv)
    clone = shutil.copytree(ROOT, home / "clone", ignore=shutil.ignore_patterns("build", "dist", ".git"))
    wheel = os.environ.get("FUSESCOPE_TEST_WHEEL")
    user.run(user.python, "-m", "pip", "install", wheel or clone, *([TORCH] if TORCH else []))
    shutil.rmtree(clone)
    yield user
    shutil.rmtree(home)  # PyPI's torch takes gigabytes.
