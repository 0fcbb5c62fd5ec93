"""Prints, as JSON, which models the Python source on standard input holds, the likeliest first. It runs none of it."""

import ast
import json
import sys
from collections.abc import Iterator

MAKERS = ("Module", "Sequential", "PreTrainedModel", "create_model", "from_pretrained")
CONVOLUTIONS = {"Conv1d": 1, "Conv2d": 2, "Conv3d": 3}


def last_name(node: ast.AST) -> str:
    """`Linear` for `torch.nn.Linear`."""
    return node.attr if isinstance(node, ast.Attribute) else node.id if isinstance(node, ast.Name) else ""


def calls_in(node: ast.AST) -> list[ast.Call]:
    calls = [each for each in ast.walk(node) if isinstance(each, ast.Call)]
    return sorted(calls, key=lambda call: (call.lineno, call.col_offset))


def input_for(layer: ast.Call) -> str | None:
    """None if the call makes no layer that suggests an input, and "" if its size is not written out."""
    kind = last_name(layer.func)
    if kind == "Embedding":
        return "1x16:int64"
    if kind not in (*CONVOLUTIONS, "Linear", "LSTM", "GRU"):
        return None
    first = next(iter([*layer.args, *(keyword.value for keyword in layer.keywords)]), None)
    if not isinstance(first, ast.Constant) or not isinstance(size := first.value, int):
        return ""
    if axes := CONVOLUTIONS.get(kind):
        return f"1x{size}" + ("x32" if axes != 2 else "x28" if size == 1 else "x224") * axes
    return f"1x{size}" if kind == "Linear" else f"1x16x{size}"


class Scan:
    def __init__(self, module: ast.Module) -> None:
        #: By name, a shape that suits the first layer, or "".
        self.classes: dict[str, str] = {}
        self.others: dict[str, str] = {}
        for statement in module.body:
            self._add(statement)

    def models(self) -> Iterator[dict[str, str]]:
        for name, shape in [*self.others.items(), *reversed(self.classes.items())]:  # A later class uses the earlier.
            if not name.startswith("_"):
                yield {"name": name, "input": shape}

    def _add(self, statement: ast.stmt) -> None:
        match statement:
            case ast.ClassDef(name=name, bases=bases) if any(map(self._makes_model, bases)):
                self.classes[name] = self._likely_input(statement)
            case (
                ast.Assign(targets=[ast.Name(id=name)], value=value)
                | ast.AnnAssign(target=ast.Name(id=name), value=value)
            ):
                while isinstance(value, ast.Call) and not self._makes_model(value.func):  # As in Net().eval().
                    value = value.func.value if isinstance(value.func, ast.Attribute) else None
                if isinstance(value, ast.Call):
                    self.others[name] = self._likely_input(statement)
            case ast.FunctionDef(name=name, args=given) if len(given.posonlyargs + given.args) == len(given.defaults):
                returned = [each.value for each in ast.walk(statement) if isinstance(each, ast.Return)]
                if (
                    returned
                    and all(given.kw_defaults)
                    and any(self._makes_model(call.func) for call in calls_in(statement))
                ):
                    brings_inputs = any(isinstance(each, ast.Tuple) for each in returned)
                    self.others[name] = "" if brings_inputs else self._likely_input(statement)

    def _makes_model(self, node: ast.AST) -> bool:
        from_library = isinstance(node, ast.Attribute) and last_name(node.value) == "models"
        return from_library or last_name(node).endswith(MAKERS) or last_name(node) in self.classes

    def _likely_input(self, node: ast.AST) -> str:
        calls = calls_in(node)
        own = next((shape for shape in map(input_for, calls) if shape is not None), "")
        return own or next(filter(None, (self.classes.get(last_name(call.func)) for call in calls)), "")


json.dump(list(Scan(ast.parse(sys.stdin.buffer.read())).models()), sys.stdout)
