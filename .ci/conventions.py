"""Two rules that no other linter knows: ops' names stay in the op table, and each source file has its header."""

import re
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
FOLDERS = ("app", "command", "graph", "launch", "packaging", "system", "recorder", "ui")

NAME = r"(?:meaning_?(?:\([^()]*\))?|schema(?:\([^()]*\))?)(?:\.|->)name\b|\bshortName\(.*?\)"
NAMED_OPS = {
    ".cpp": re.compile(
        r'"(?:aten|mkldnn|quantized|torchvision|_?c10d\w*)::'
        rf'|(?:{NAME})\s*(?:[=!]=\s*"|\.(?:starts_with|ends_with|find|contains)\()'
        r'|\.name\(op\w*\)\s*(?:[=!]=\s*"|\.(?:starts_with|ends_with|find|contains)\()'
    ),
    ".py": re.compile(r"""torch\.ops\.(?:aten|mkldnn)\b|["'](?:aten|mkldnn)(?:::|\.)"""),
}
NAMED_OPS[".h"] = NAMED_OPS[".cpp"]
#: Entry points, the library whose header is public, and rules, which the build declares.
WITHOUT_HEADER = re.compile(r"(/main|graphviz/helper|native/module|library/recorder|fusion/rules/\w+)\.cpp$")


def faults_in(name: str, text: str, has_header: bool) -> Iterator[str]:
    """`name` is the file's path in the repository."""
    suffix = Path(name).suffix
    if suffix == ".cpp" and not has_header and not WITHOUT_HEADER.search(name):
        yield f"{name} has no header of the same name."
    if suffix in NAMED_OPS and not name.startswith("graph/ops/"):
        for number, line in enumerate(text.splitlines(), 1):
            if NAMED_OPS[suffix].search(line.partition("//" if suffix != ".py" else "#")[0]):
                yield f"{name}:{number} knows an op by its name. Ask graph/ops/table.inc by OpKind or Trait instead."


def check() -> bool:
    files = sorted(file for folder in FOLDERS for file in (ROOT / folder).rglob("*") if file.suffix in NAMED_OPS)
    faults = [
        fault
        for file in files
        for fault in faults_in(str(file.relative_to(ROOT)), file.read_text(), file.with_suffix(".h").exists())
    ]
    print(*faults, f"conventions: {len(faults)} faults in {len(files)} files", sep="\n")
    return not faults
