"""Builds the Python package against the torch that is installed: `pip install --no-build-isolation .`"""

import atexit
import concurrent.futures
import importlib.util
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

#: Every part but the worker and the layout helper, which are programs. The slowest to compile come first.
PARTS = [
    "recorder/python/native",
    *(f"recorder/{name}" for name in ("models", "capture", "replay", "library")),
]
PARTS += [
    str(folder) for pattern in ("*", "fusion/*") for folder in Path("graph").glob(pattern) if any(folder.glob("*.cpp"))
]
RULES = Path("graph/fusion/rules")

if importlib.util.find_spec("torch") is None:
    sys.exit("fusescope is built against your torch. Install torch, and give pip install --no-build-isolation.")


def json_headers(searched: list[str]) -> list[str]:
    """Where nlohmann/json is, if the compiler would not find it. Without isolation, pip fetches nothing itself."""
    if any(Path(folder, "nlohmann/json.hpp").exists() for folder in [*searched, "/usr/include"]):
        return []
    command = [sys.executable, "-m", "pip", "install", "--no-deps", "--target", scratch, "nlohmann-json==3.12.*"]
    if subprocess.run(command, check=False).returncode != 0:
        sys.exit(
            "fusescope needs the headers of nlohmann/json, and pip could not fetch them. Install them, and try again."
        )
    return [f"{scratch}/nlohmann_json/include"]


def as_one_file(part: str) -> str:
    """As CMake compiles it."""
    file = Path(scratch, part.replace("/", "_") + ".cpp")
    file.write_text("".join(f'#include "{source.as_posix()}"\n' for source in sorted(Path(part).glob("*.cpp"))))
    return str(file)


def embed_page() -> None:
    """As fusescope_embed does for CMake."""
    Path(scratch, "embedded").mkdir(exist_ok=True)
    for name, pattern in {"pageMarkup": "*.html", "pageStyles": "*.css", "pageScript": "*.js"}.items():
        text = "".join(file.read_text("utf-8") for file in sorted(Path("resources/page").glob(pattern)))
        header = f'namespace fusescope::embedded {{ constexpr const char* {name} = R"embedded({text})embedded"; }}\n'
        Path(scratch, "embedded", f"{name}.h").write_text(header, "utf-8")


class Build(build_ext):  # type: ignore[misc]
    def build_extension(self, extension: Any) -> None:
        import torch

        home, prefix = Path(torch.__file__).parent, Path(sys.prefix)
        # As -I, these come before another torch's headers in the environment that a venv was made from.
        extension.include_dirs += [str(home / "include"), str(home / "include/torch/csrc/api/include")]
        extension.extra_compile_args += [f"-isystem{prefix / 'include'}"]  # conda's pybind11 and fmt
        extension.include_dirs += json_headers([*extension.include_dirs, str(prefix / "include")])
        extension.extra_compile_args += [f"-D_GLIBCXX_USE_CXX11_ABI={int(torch.compiled_with_cxx11_abi())}"]
        for part in ("COMPILER_TYPE", "STDLIB", "BUILD_ABI"):  # With others, pybind11 does not know torch's classes.
            if value := getattr(torch._C, f"_PYBIND11_{part}", None):
                extension.extra_compile_args += [f'-DPYBIND11_{part}="{value}"']
        extension.library_dirs += [str(home / "lib"), str(prefix / "lib")]

        def compile_all(sources: list[str], **options: Any) -> list[str]:
            with concurrent.futures.ThreadPoolExecutor(int(os.environ.get("MAX_JOBS", "0")) or os.cpu_count()) as pool:
                return list(pool.map(lambda source: compile_some([source], **options)[0], sources))

        compile_some, self.compiler.compile = self.compiler.compile, compile_all
        embed_page()
        extension.sources = [as_one_file(part) for part in PARTS]
        super().build_extension(extension)
        versions = f"VERSION = {self.distribution.get_version()!r}\nTORCH_VERSION = {str(torch.__version__)!r}\n"
        Path(self.get_ext_fullpath(extension.name)).with_name("_build.py").write_text(versions)


# Nothing is built in the source folder, where objects for one torch would be reused for the next.
scratch = tempfile.mkdtemp(prefix="fusescope-")
atexit.register(shutil.rmtree, scratch, ignore_errors=True)
native = Extension(
    "fusescope._native",
    [],
    include_dirs=[".", "recorder/include", "packaging/shims", scratch],
    define_macros=[("FUSESCOPE_RULES", "".join(f"FUSESCOPE_RULE({file.stem})" for file in RULES.glob("*.cpp")))],
    libraries=["c10", "torch_cpu", "torch_python"],
    extra_compile_args=["-std=c++20", "-O2", "-g0", "-w", "-DNDEBUG", "-fvisibility=hidden"],
)
setup(
    ext_modules=[native],
    cmdclass={"build_ext": Build},
    options={"build": {"build_base": scratch}, "egg_info": {"egg_base": scratch}},
)
