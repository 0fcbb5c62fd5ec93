"""The manual's examples run, and its links lead somewhere."""

import re
import subprocess
from pathlib import Path

import pytest
from support import Graph, run

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(language):
    return [block for page in PAGES for block in re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)]


@pytest.mark.parametrize("code", blocks("python"), ids=lambda code: code.splitlines()[-1][:30])
def test_python_examples_run_and_write_their_files(code):
    exec(code, {})
    named = re.findall(r'(?:save|export)\(.*?"(\w+\.\w+)"', code)
    assert [name for name in named if not Path(name).exists()] == []


def test_the_cpp_example_builds_as_another_project_and_records():
    for file, language in (("CMakeLists.txt", "cmake"), ("main.cpp", "cpp")):
        Path(file).write_text(*blocks(language))
    for command in (["cmake", "-B", "out", "-G", "Ninja"], ["cmake", "--build", "out"], ["out/user"]):
        subprocess.run(command, check=True)
    assert Graph.export("net.fsr").op_names == ["t", "addmm"]


def test_the_style_example_applies():
    [style] = blocks("json")
    Path("style.json").write_text(style)
    run("export", "example:resnet", "-o", "net.svg", "--style", "style.json")
    assert "#ffe9b3" in Path("net.svg").read_text()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
