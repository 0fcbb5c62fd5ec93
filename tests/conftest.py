import os

import corpus
import pytest

os.environ["HF_HUB_OFFLINE"] = "1"
for variable in ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"):
    os.environ.pop(variable, None)


def pytest_addoption(parser):
    parser.addoption("--whole-corpus", action="store_true", help="check every model of the corpus")


def pytest_generate_tests(metafunc):
    if metafunc.definition.get_closest_marker("corpus"):
        metafunc.parametrize("name", corpus.names(metafunc.config.getoption("--whole-corpus")))


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
