import enum
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeAlias

from torch import Tensor

class Origin(enum.Enum):
    PARAMETER = ...
    BUFFER = ...
    HELD = ...

def write_file(path: bytes, data: bytes) -> None: ...
def is_recording() -> bool: ...
def check_rules(names: list[str], /) -> None: ...
def relative_error(tensor: Tensor, reference: Tensor, skips_nans: bool, /) -> float: ...
def other_input(tensor: Tensor, seed: int, /) -> Tensor: ...
def passes_after(order: WorkOrder, seconds: float, /) -> int: ...
def warm_times(first: bytes, warm: list[bytes], /) -> bytes: ...

class Kinds:
    def __init__(self, given: object, /) -> None: ...

class Keeper:
    def __init__(
        self, kinds: Kinds, roots: Iterable[object], save_other: Callable[[Any, int], tuple[Iterable[Any], int]], /
    ) -> None: ...
    def changed_containers(self) -> list[tuple[Any, Any]]: ...
    def changed_tensors(self) -> list[tuple[Tensor, Tensor, bool, bool, Tensor | None, int | None]]: ...

class Session:
    def __init__(
        self,
        file: bytes,
        facts: dict[str, str],
        undo_writes: bool,
        only_watches: bool,
        statistics: bool,
        keeps: bool,
        sketches: bool,
        lifetimes: bool,
        backward: bool,
        callbacks: object,
        /,
    ) -> None: ...
    def declare_module(
        self, key: object, path: str, type: str, parent: int | None, training: bool, infers: bool, /
    ) -> int: ...
    def declare_tensor(self, tensor: Tensor, origin: Origin, name: str, owner: int | None, /) -> None: ...
    def declare_registered(
        self, kinds: Kinds, root: Any, path: str, parent: int | None, /
    ) -> tuple[list[Any], list[tuple[Any, str, int]]]: ...
    def path_of(self, module: int, /) -> str: ...
    def declare_script(self, module: Any, /) -> Any: ...
    def knows(self, tensor: Tensor, /) -> bool: ...
    def note(self, text: str, /) -> None: ...
    def wrap_call(self, original: Callable[..., Any], /) -> Callable[..., Any]: ...
    def start(self) -> None: ...
    def add_input(self, tensor: Tensor, name: str, /) -> None: ...
    def add_output(self, tensor: Tensor, name: str, /) -> None: ...
    def enter_layer(self, module: int, /) -> None: ...
    def leave_layer(self) -> None: ...
    def fix_site(self, site: tuple[str, int] | None, /) -> None: ...
    def node_count(self) -> int: ...
    def ops_since(self, node: int, /) -> list[int]: ...
    def node_of(self, tensor: Tensor, /) -> int | None: ...
    def link_size(self, input: int, dependent: int, /) -> None: ...
    def pause(self) -> None: ...
    def resume(self) -> None: ...
    def suspend(self) -> None: ...
    def go_on(self) -> None: ...
    def set_stepping(self, is_stepping: bool, /) -> None: ...
    def set_gradient(self, tensor: Tensor, /) -> None: ...
    def set_saved(self, tensor: Tensor, node: int, /) -> None: ...
    def fail(self, message: str, /) -> None: ...
    def finish(self) -> bytes: ...
    @property
    def kept(self) -> KeptPass: ...

def record_natively(mailbox: Mailbox, /) -> None: ...
def redirect_devices(script: Any, device: str, /) -> None: ...
def is_painted(path: bytes, /) -> bool: ...

class Drawing:
    """Its attributes are the keywords of `Recording.export`, and `style_text`."""

class Reports:
    warnings: list[str]
    def __init__(self, recording: bytes, title: str, layout_program: list[bytes], /) -> None: ...
    def export(self, path: bytes, drawing: Drawing, /) -> None: ...
    def text(self, name: bytes, drawing: Drawing, /) -> str: ...
    def summary(
        self, depth: str | None, by: str, top: int | None, fold: bool, as_json: bool, memory: str | None, /
    ) -> str: ...
    def fusions(self, rules: list[str], /) -> str: ...
    def diff(self, after: Reports, path: bytes, /) -> str: ...

class ScriptState:
    def __init__(self, module: Any, /) -> None: ...
    def restore(self) -> list[str]: ...

# graph/protocol/messages.h defines these.

class _Message:
    def __init__(self, **fields: Any) -> None: ...

class Request(_Message):
    source: str
    inputs: list[str]
    dims: list[str]
    init: list[str]
    kwargs: list[str]
    weights: str
    device: str
    moves_to_cpu: bool
    seed: int
    timeout: float
    training: bool | None
    python: str
    pretrained: bool
    fast_path: bool
    trust: bool
    stats: bool
    repeat: int
    folder: str
    compile: bool
    compile_options: list[str]
    backward: bool
    values: bool

class InputSpec(_Message):
    name: str
    shape: list[int]
    dtype: str
    file: str

class SourceKind:
    name: str

class Source(_Message):
    kind: SourceKind
    location: str
    name: str
    title: str

class Group(_Message):
    name: str
    ops: list[int]

class ProofRequest(_Message):
    rules: list[str]
    groups: list[Group]
    plan: set[str] | None
    time: bool
    only_faster: bool
    save: bool
    channels_last: bool | None
    unused_outputs: list[int]
    portable: bool
    dynamic: list[str]
    kernels: bool
    for_file: bool
    adopted: list[Group]

class WorkOrder(_Message):
    options: Request
    source: Source
    inputs: list[InputSpec]
    facts: dict[str, str]
    is_native: bool
    proof: ProofRequest | None
    warms_if_short: bool
    active_python: str
    shared_inputs: str

class Mailbox:
    recording: Path
    expected: Path
    proof: Path
    fused_model: Path
    def __init__(self, folder: str, /) -> None: ...
    def order(self) -> WorkOrder: ...
    def report_stage(self, stage: str, /) -> None: ...
    def report_error(self, cause: str, next_step: str, code: str, /) -> None: ...

class KeptPass:
    def result(self) -> Any: ...

class NativeModel:
    input_names: list[str]
    def __init__(self, order: WorkOrder, /) -> None: ...
    def inputs(self) -> tuple[Any, ...]: ...
    def script(self) -> Any: ...
    def record_kept(self) -> tuple[bytes, KeptPass]: ...

def make_input(spec: InputSpec, name: str, example_type: str, float_type: str, index_limit: int, /) -> Tensor: ...

# graph/core/compilation.h defines these, and compile_bindings.cpp the rest.

class CompiledGraph(_Message):
    ops: list[int]

class GraphBreak(_Message):
    op: int | None

class CompiledFunction(_Message): ...

class CompiledKernel(_Message):
    name: str

class KernelPair(_Message): ...
class CompilerEvent(_Message): ...

class Compilation(_Message):
    options: str
    seconds: float

def compilation_chunk(compilation: Compilation, /) -> bytes: ...

class OpList:
    def __init__(self, recording: bytes, /) -> None: ...
    def between(self, begin: int, end: int, /) -> list[int]: ...
    def paired_with(self, ops: list[int], twin: OpList, /) -> list[tuple[int, int]]: ...
    def name(self, op: int, /) -> str: ...
    def line(self, op: int, /) -> int: ...
    def leaks(self, op: int, /) -> bool: ...
    def is_view(self, op: int, /) -> bool: ...

class OpLog:
    def start(self) -> None: ...
    def stop(self) -> None: ...
    def take(self) -> list[str]: ...

class HiddenCaches:
    def __init__(self, codes: list[Any], /) -> None: ...
    def restore(self) -> None: ...

# The headers of recorder/replay define these.

class Branch:
    taken: bool
    text: str

class Generality:
    fault: str
    untraceable: str
    branches: dict[int, Branch]
    shapes: dict[int, str]

class ProofSetting:
    progress: Callable[[str], object]
    timed: Callable[[Callable[[], None]], None]
    guards: set[int]
    pinned: dict[int, str] | None
    sized: set[int]
    has_symbols: bool
    def generate_with(self, generate: Callable[[Body, list[Tensor]], tuple[Any, str, str, str]], /) -> None: ...

class Chain:
    def __init__(self, calls: list[Any], register_count: int, outputs: list[int], /) -> None: ...
    def run(self, operands: tuple[Tensor, ...], /) -> list[Tensor]: ...

class Pass:
    def __init__(self, kept: KeptPass, recording: bytes, expected: bytes, /) -> None: ...
    def prove(
        self, request: ProofRequest, setting: ProofSetting, chosen_on: Pass | None, /
    ) -> tuple[str, Delivery | None]: ...
    def generality(self) -> Generality: ...
    def excuses(self, error: float, /) -> bool: ...
    def first_departure(self, starts: list[tuple[int, int]], /) -> str: ...
    def axis_names(self, dims: str, /) -> dict[str, list[str]]: ...

class Witness:
    def __init__(self, tensors: list[Tensor], /) -> None: ...
    def holds(self, tensors: list[Tensor], /) -> bool: ...
    def is_expired(self) -> bool: ...

# graph/lower/program.h and recorder/replay/delivery.h define these.

class Register:
    def __init__(self, index: int, /) -> None: ...

def is_kernel(op: str, /) -> bool: ...

class Symbol:
    name: str

Argument: TypeAlias = bool | int | float | complex | str | Symbol | Register | list[Argument] | None

class Result:
    slot: int
    to: Register

class Call:
    name: str
    overload: str
    recorded: int | None
    is_reshape: bool
    arguments: dict[str, Argument]
    results: list[Result]
    written: set[str]
    region: int
    packs: bool
    body: Body | None

class Body:
    calls: list[Call]
    results: list[Register]

class Program:
    inputs: list[Register]
    written: set[Register]
    setup: list[Call]
    calls: list[Call]
    outputs: list[Register]
    def recorded(self, register: Register, /) -> int | None: ...
    def is_the_models(self, register: Register, /) -> bool: ...
    def shape_of(self, register: Register, /) -> list[int]: ...
    def name_of(self, register: Register, /) -> str: ...

class Delivery:
    program: Program
    fast: Program | None
    constants: dict[Register, Tensor]
    folded_from: dict[Register, Tensor]
    baked: dict[int, Tensor]
    outputs: list[Tensor | None]
    draws: bool
    tolerance: float
    random_states: dict[str, Tensor]
