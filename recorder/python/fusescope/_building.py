"""Provides the native module. It includes torch, so it is compiled for the torch at hand, once, into a cache."""

import ctypes
import fcntl
import hashlib
import importlib
import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from types import ModuleType

from . import _build
from ._errors import Error

Report = Callable[[str], object]
_MODULE = f"_native{sysconfig.get_config_var('EXT_SUFFIX')}"


def installed(path: str) -> Path:
    """One of the paths in `_build`."""
    return Path(os.path.normpath(Path(_build.__file__).absolute().parent / path))


def provide(report: Report = lambda stage: print(f"fusescope: {stage}", file=sys.stderr, flush=True)) -> None:
    """Makes `fusescope._native` importable. `report` hears how the compiling goes, if there is any."""
    if _build.TOOLS and "torch" not in sys.modules:
        _load_newer_runtime()
    import torch

    if _has_own_module(torch):
        return
    cache = os.environ.get("FUSESCOPE_CACHE") or Path(
        os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "fusescope"
    )
    folder = Path(cache, "recorders", f"torch-{torch.__version__}-{_key(torch)}").absolute()
    if not os.path.exists(folder / _MODULE):  # Unlike pathlib's, it does not raise for a folder that is closed to us.
        try:
            folder.mkdir(parents=True, exist_ok=True)
            lock = open(folder / "lock", "w")  # noqa: SIM115
        except OSError as error:
            cause = f"fusescope cannot write to its cache. {error}"
            raise Error(cause, "Set FUSESCOPE_CACHE to a folder that you can write to.") from None
        with lock:
            report(_stage(torch))
            fcntl.flock(lock, fcntl.LOCK_EX)  # Each rank of a distributed job gets here at once.
            if not (folder / _MODULE).exists():
                _compile(torch, folder, report)
    path = sys.modules[__package__].__path__
    if str(folder) not in path:
        path.insert(0, str(folder))
    importlib.invalidate_caches()


def _load_newer_runtime() -> None:
    """What the app's compiler makes needs a C++ library as new as it is, and the first that is loaded serves all."""
    folders = (installed(_build.TOOLS).parent / "lib", Path(sys.base_prefix, "lib"))
    libraries = [file for folder in folders for file in folder.glob("libstdc++.so.6.0.*") if file.suffix[1:].isdigit()]
    if libraries:
        ctypes.CDLL(str(max(libraries, key=lambda file: int(file.suffix[1:]))))


def _stage(torch: ModuleType) -> str:
    """The app knows it by its first word."""
    return f"Compiling the recorder once for torch {torch.__version__}"


def _home(torch: ModuleType) -> Path:
    return Path(torch.__path__[0]).resolve()


def _has_own_module(torch: ModuleType) -> bool:
    """The app comes with one, for the torch of its environment. With any other it would import, and then crash."""
    return (
        torch.__version__.partition("+")[0] == _build.TORCH_VERSION
        and installed(_MODULE).exists()
        and _home(torch).is_relative_to(installed(_build.TOOLS).resolve().parent)
    )


def _key(torch: ModuleType) -> str:
    """Changes whenever torch or fusescope is installed again. A container's image keeps only whole seconds."""
    sources = installed(_build.SOURCES) / "recorder"
    files = [installed(_build.ARCHIVE), _home(torch) / "version.py", Path(str(torch._C.__file__))]
    files += sorted(file for file in sources.rglob("*") if file.suffix in (".cpp", ".h", ".txt"))
    facts = [(str(file), (status := file.stat()).st_size, int(status.st_mtime)) for file in files]
    return hashlib.sha256(repr((_MODULE, facts)).encode()).hexdigest()[:12]


def _tools() -> tuple[str, str, str]:
    """The compiler, CMake and Ninja. The first may be a list, as CMake writes one."""
    if _build.TOOLS:
        folder = installed(_build.TOOLS)
        return str(folder / "g++"), str(folder / "cmake"), str(folder / "ninja")
    import ninja

    import cmake

    named = os.environ.get("CXX", "").strip()
    program, *arguments = ([named] if shutil.which(named) else shlex.split(named)) or [
        shutil.which(_build.COMPILER) or "c++"
    ]
    if (compiler := shutil.which(program)) is None:
        missing = f"{program}, which CXX names" if named else "a C++ compiler"
        raise Error(
            f"fusescope compiles its recorder for your torch, and cannot find {missing}.",
            "Install GCC 12 or later, as with: apt install g++. Or name one in the environment variable CXX.",
        )
    return (
        ";".join([compiler, *arguments]),
        os.path.join(cmake.CMAKE_BIN_DIR, "cmake"),
        os.path.join(ninja.BIN_DIR, "ninja"),
    )


def _settings(torch: ModuleType) -> dict[str, object]:
    headers = sysconfig.get_path("include")
    if not Path(headers, "Python.h").exists():
        raise Error(
            f"fusescope compiles its recorder for your torch, and {sys.executable} has no headers in {headers}.",
            f"Install them, as with: apt install python{sysconfig.get_python_version()}-dev",
        )
    # Debian's pyconfig.h includes a file from there, where the app's compiler does not look.
    flags = ["-w", "-idirafter /usr/include"]
    for part in ("COMPILER_TYPE", "STDLIB", "BUILD_ABI"):  # With others, pybind11 does not know torch's classes.
        if value := getattr(torch._C, f"_PYBIND11_{part}", None):
            flags.append(f'-DPYBIND11_{part}=\\"{value}\\"')
    return {
        "FUSESCOPE_BUILD": "recorder",
        "FUSESCOPE_TORCH": _home(torch),
        "FUSESCOPE_ARCHIVE": installed(_build.ARCHIVE),
        "Python_EXECUTABLE": sys.executable,
        "CMAKE_CXX_FLAGS": " ".join(flags),
        "CMAKE_SKIP_RPATH": True,  # torch has loaded all that the module needs.
    }


def _compile(torch: ModuleType, folder: Path, report: Report) -> None:
    if not torch.compiled_with_cxx11_abi() or torch.__version__ < (2, 8):
        raise Error(
            f"fusescope needs torch 2.8 or later, with the C++11 ABI, and this is {torch.__version__}.",
            "Upgrade torch, or use another environment.",
        )
    compiler, cmake, ninja = _tools()
    settings = _settings(torch) | {"CMAKE_CXX_COMPILER": compiler, "CMAKE_MAKE_PROGRAM": ninja}
    start = time.monotonic()
    jobs = os.environ.get("MAX_JOBS") or "2"
    for left in folder.glob("build-*"):  # By a build that was killed.
        shutil.rmtree(left, ignore_errors=True)
    with tempfile.TemporaryDirectory(prefix="build-", dir=folder) as work, open(folder / "log", "w") as log:
        configure = [cmake, "-S", str(installed(_build.SOURCES)), "-B", work, "-G", "Ninja"]
        for command in (
            configure + [f"-D{name}={value}" for name, value in settings.items()],
            [ninja, "-C", work, "-j", jobs],
        ):
            with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log) as process:
                while process.returncode is None:
                    try:
                        process.wait(10)
                    except subprocess.TimeoutExpired:
                        report(f"{_stage(torch)}: {time.monotonic() - start:.0f} s of about 80")
            if process.returncode != 0:
                raise _failure(torch, folder / "log")
        _require_loadable(module := Path(work, "python/fusescope", _MODULE), compiler)
        os.replace(module, folder / _MODULE)


def _require_loadable(module: Path, compiler: str) -> None:
    """Before it is kept, since no later import would build it again."""
    try:
        ctypes.CDLL(str(module))
    except OSError as error:
        raise Error(
            f"The recorder that {compiler} made cannot be loaded. {error}",
            "Name your system's own compiler in the environment variable CXX.",
        ) from None


def _failure(torch: ModuleType, log: Path) -> Error:
    lines = log.read_text(errors="replace").splitlines()
    first = next((index for index, line in enumerate(lines) if "error:" in line or "CMake Error" in line), -4)
    return Error(
        "\n".join([f"fusescope could not compile its recorder for torch {torch.__version__}.", *lines[first:][:4]]),
        f"The whole output is in {log}. If memory ran out, set MAX_JOBS=1. This torch may need a newer fusescope.",
    )
