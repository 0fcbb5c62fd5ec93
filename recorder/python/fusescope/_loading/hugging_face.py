"""Models of transformers: by `hf:ID_OR_FOLDER`, and their own checkpoints."""

import contextlib
import copy
import difflib
import functools
import inspect
import os
import sys
from pathlib import Path
from typing import Any

from torch import Tensor

from .._errors import Error, describe_briefly
from .._native import WorkOrder
from . import settings
from .devices import built
from .libraries import downloading, example_inputs
from .loaded import Loaded
from .tensor_files import refuse_pointer


def load(order: WorkOrder) -> Loaded:
    import transformers

    config = _configuration(order)
    architecture = (config.architectures or [""])[0]
    own_code = {
        auto: target for auto, target in getattr(config, "auto_map", {}).items() if auto.startswith("AutoModel")
    }
    maker: Any = None if own_code and order.options.trust else getattr(transformers, architecture, None)
    options = {}
    if maker is None:
        fitting = (auto for auto, target in own_code.items() if str(target).endswith(f".{architecture}"))
        maker = getattr(transformers, next(fitting, next(iter(own_code), "")), None) or _maker_for(architecture, config)
        options = {"trust_remote_code": order.options.trust}
        if own_code and not order.options.trust and type(config) not in maker._model_mapping:
            raise _needs_trust(order)
    if order.options.pretrained:
        for file in Path(order.source.location).glob("model*.safetensors"):
            refuse_pointer(str(file))
        with downloading(order):
            model = maker.from_pretrained(order.source.location, config=config, **options)
    else:
        model = built(order, lambda: (maker.from_config if options else maker._from_config)(config, **options))
    return Loaded(model, *example_inputs(model, order), built=True)


def _maker_for(architecture: str, config: Any) -> Any:
    """For a class that transformers lacks. Its name may still tell its head, as LLaMAForCausalLM does."""
    import transformers

    _, joint, head = architecture.rpartition("For")
    maker = getattr(transformers, f"AutoModelFor{head}", None) if joint else None
    if maker is not None and type(config) in maker._model_mapping:
        return maker
    if architecture and type(config) in transformers.AutoModel._model_mapping:
        print(f"warning: transformers has no {architecture}. This is its base model, with no head.", file=sys.stderr)
    return transformers.AutoModel


def _needs_trust(order: WorkOrder) -> Error:
    return Error(
        f"hf:{order.source.location} brings its own Python code, which opening it would run.",
        "If you trust where it came from, add --trust.",
        code="options",
    )


def _configuration(order: WorkOrder) -> Any:
    import transformers

    read = functools.partial(
        transformers.AutoConfig.from_pretrained, order.source.location, trust_remote_code=order.options.trust
    )
    try:
        config = read()
    except (OSError, ValueError) as error:
        if "trust_remote_code" in str(error):
            raise _needs_trust(order) from None
        raise Error(
            f"Cannot read a configuration for hf:{order.source.location}. {describe_briefly(error)}",
            "The folder needs a config.json of a type that transformers knows."
            if os.path.exists(order.source.location)
            else "Check the id and the network, or name a folder that holds a config.json.",
            code="options",
        ) from error
    if not (changes := settings.parse(order.options.init)):
        return config
    return _edited(config, type(config).get_config_dict(order.source.location)[0], changes)


def _edited(config: Any, saved: dict[str, Any], changes: dict[str, Any]) -> Any:
    """As if config.json had been edited, so that the class works out again what follows from a setting."""
    choices = {name: changes.pop(name) for name in ("attn_implementation", "experts_implementation") if name in changes}
    edited: set[int] = set()
    for name, value in changes.items():
        *parts, last = name.split(".")  # `text_config.num_hidden_layers` is a setting of a part.
        owner = functools.reduce(lambda each, part: getattr(each, part, None), parts, config)
        if not hasattr(owner, last):  # transformers would keep it, and never read it.
            raise _unknown_setting(config, name)
        table = functools.reduce(lambda each, part: each.setdefault(part, {}), parts, saved)
        if id(table) not in edited:
            edited.add(id(table))
            _drop_derived(type(owner), table)
        if last == "num_hidden_layers" and table.get("layer_types"):
            table["layer_types"] = (table["layer_types"] * value)[:value]
        if last == "torch_dtype" and "dtype" in vars(owner):  # The newer name, which would win.
            last = "dtype"
        table[owner.attribute_map.get(last, last)] = value
    return type(config).from_dict(saved, name_or_path=config.name_or_path, **choices)


def _drop_derived(kind: Any, table: dict[str, Any]) -> None:
    """The file also holds what the class derives: the types of layers, and whatever is no argument."""
    for name in table.keys() & {"layer_types"} | table.keys() - inspect.signature(kind).parameters.keys() - {
        "model_type"
    }:
        with contextlib.suppress(Exception):  # Then the class needs it.
            rest = copy.deepcopy({key: value for key, value in table.items() if key != name})
            if getattr(kind.from_dict(rest), name) == table[name]:
                del table[name]


def _unknown_setting(config: Any, name: str) -> Error:
    known = [*config.to_dict(), *config.attribute_map, "attn_implementation"]
    known += [f"{part}.{key}" for part in config.sub_configs for key in config.to_dict().get(part) or ()]
    near = difflib.get_close_matches(name, known, n=4, cutoff=0.4)
    step = f"Did you mean {' or '.join(near)}?" if near else "Its config.json lists them."
    return Error(f"{type(config).__name__} has no setting '{name}'.", step, code="options")


def converted(model: Any, checkpoint: dict[str, Tensor]) -> dict[str, Tensor]:
    """The checkpoint under the model's own names. transformers renames keys, and joins experts, as it loads."""
    import transformers

    transformers.logging.set_verbosity_error()  # What does not fit is ours to report.
    transformers.logging.disable_progress_bar()
    loaded, report = type(model).from_pretrained(
        None,
        config=copy.deepcopy(model.config),
        state_dict=dict(checkpoint),
        dtype=model.dtype,
        output_loading_info=True,
        ignore_mismatched_sizes=True,
    )
    table = {key: tensor for key, tensor in loaded.state_dict().items() if key not in report["missing_keys"]}
    for key, shape, _ in report["mismatched_keys"]:
        table[key] = table[key].new_empty(shape, device="meta")
    return table | {key: Tensor() for key in report["unexpected_keys"]}
