"""Models by name from torchvision and timm, and the inputs that suit a library's model."""

import contextlib
import difflib
import inspect
import sys
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from .. import _tree
from .._errors import Error, describe_briefly
from .._native import WorkOrder
from . import settings
from .devices import built
from .loaded import Loaded

Example = tuple[tuple[Any, ...] | None, dict[str, Any]]
_TOKENS = 16


def torchvision(order: WorkOrder) -> Loaded:
    from torchvision import models

    _require_name("torchvision", order.source.location, models.list_models())
    builder = models.get_model_builder(order.source.location)
    weights = models.get_model_weights(order.source.location).DEFAULT
    parameters = inspect.signature(builder).parameters
    options: dict[str, Any] = {"weights_backbone": None} if "weights_backbone" in parameters else {}
    if order.source.location in ("googlenet", "inception_v3") and not order.options.pretrained:
        options["init_weights"] = True  # Their default, which they warn about unless it is given.
    options |= {"weights": weights if order.options.pretrained else None, **settings.parse(order.options.init)}
    with downloading(order):
        model = built(order, lambda: builder(**options))

    size = (
        [options["image_size"]] * 2
        if "image_size" in options
        else [*getattr(weights.transforms(), "crop_size", [224])] * 2
    )
    family = builder.__module__.split(".")[2]
    args: tuple[Any, ...] = (torch.randn(1, 3, *size[:2]),)
    if family == "detection":
        args = ([torch.rand(3, 320, 320)],)
    elif family == "video":
        args = (torch.randn(1, 3, 16, *size[:2]),)
    elif family == "optical_flow":
        args = (torch.randn(1, 3, 128, 128), torch.randn(1, 3, 128, 128))
    return Loaded(model, args, built=True)


def timm(order: WorkOrder) -> Loaded:
    import timm as library

    name = order.source.location
    if not name.startswith(("hf-hub:", "hf_hub:", "local-dir:")):
        name = name.removeprefix("timm/")
        _require_name("timm", name.partition(".")[0], library.list_models())
    options: dict[str, Any] = {"pretrained": order.options.pretrained, **settings.parse(order.options.init)}
    with downloading(order):
        model = built(order, lambda: library.create_model(name, **options))
    if size := model.pretrained_cfg.get("input_size"):  # It describes the trained weights, whatever was asked for.
        sides = options.get("img_size", size[1:])
        sides = (sides, sides) if isinstance(sides, int) else sides
        return Loaded(model, (torch.randn(1, options.get("in_chans", size[0]), *sides),), built=True)
    return Loaded(model, *example_inputs(model, order), built=True)


def is_of_transformers(model: object) -> bool:
    library = sys.modules.get("transformers.modeling_utils")
    return library is not None and isinstance(model, library.PreTrainedModel)


def example_inputs(model: Any, order: WorkOrder) -> Example:
    """The inputs that a model carries, or that its library's conventions give. Args are None if neither."""
    if isinstance(model, torch.export.ExportedProgram):
        return model.example_inputs or (None, {})
    if is_of_transformers(model):
        batch = next((spec.shape[0] for spec in order.inputs if spec.shape), 1)
        kwargs = transformers_inputs(model, batch)
        return (() if kwargs else None), kwargs
    if size := getattr(model, "pretrained_cfg", {}).get("input_size"):  # timm
        return (torch.randn(1, *size),), {}
    example = getattr(model, "example_input_array", None)  # Lightning
    if isinstance(example, dict):
        return (), example
    return (example if example is None or isinstance(example, tuple) else (example,)), {}


def transformers_inputs(model: Any, batch: int = 1) -> dict[str, Any]:
    """Gives no attention mask, because transformers reads a mask's values, which meta tensors lack."""
    config = model.config
    takes = inspect.signature(model.forward).parameters
    main = model.main_input_name
    wanted = [main] if isinstance(main, str) else list(main)
    if "input_ids" in takes and "pixel_values" in takes and not model.can_generate():
        wanted = ["input_ids", "pixel_values"]  # Two towers, as in CLIP.
    if getattr(config, "is_encoder_decoder", False):
        wanted.append("decoder_input_ids")

    vision = getattr(config, "vision_config", None) or getattr(config, "encoder", None) or config
    size = getattr(vision, "image_size", None) or 224
    image = [getattr(vision, "num_channels", 3), *(size if isinstance(size, Iterable) else (size, size))]
    frames = [vision.num_frames] if hasattr(vision, "num_frames") else []
    shapes = {"pixel_values": frames + image, "input_values": [16000]}
    if hasattr(config, "num_mel_bins") and hasattr(config, "max_source_positions"):
        shapes["input_features"] = [config.num_mel_bins, 2 * config.max_source_positions]
    elif hasattr(config, "num_mel_bins") and hasattr(config, "max_length"):
        shapes["input_values"] = [config.max_length, config.num_mel_bins]

    inputs: dict[str, Any] = {}
    for name in filter(takes.__contains__, wanted):
        if name in shapes:
            inputs[name] = torch.randn(batch, *shapes[name], dtype=model.dtype)
        elif name.endswith("input_ids"):
            inputs[name] = _token_ids(config.get_text_config(decoder=name.startswith("decoder")), batch)
    return inputs


def serving_inputs(model: Any, kwargs: dict[str, Any]) -> dict[str, Any]:
    """What a text model also takes once sentences of several lengths share a batch."""
    takes_mask = "attention_mask" in inspect.signature(model.forward).parameters and "attention_mask" not in kwargs
    return {"attention_mask": torch.ones_like(kwargs["input_ids"])} if takes_mask and "input_ids" in kwargs else {}


def usual_dims(model: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> str:
    """The --dims of a library's model: names for the inputs whose axes go by convention, and agree in size."""
    image, clip = "batch,channels,height,width", "batch,channels,frames,height,width"
    lines: list[str] = []
    sizes: dict[str, int] = {}
    for name, value in _tree.inputs_of(model, args, kwargs):
        if isinstance(value, Tensor) and value.is_nested:
            continue
        if name.endswith(("_ids", "attention_mask")):
            by_rank = {2: "batch,target_seq" if name.startswith("decoder") else "batch,seq"}
        elif name in ("input_values", "input_features"):
            by_rank = {2: "batch,samples", 3: "batch,_,_"}
        else:
            by_rank = {4: image, 5: "batch,frames,channels,height,width" if name == "pixel_values" else clip}
        axes = by_rank.get(value.ndim, "").split(",")
        named = zip(axes, value.shape, strict=False)
        if (
            name.isidentifier()
            and len(axes) > 1
            and all(axis == "_" or sizes.setdefault(axis, n) == n for axis, n in named)
        ):
            lines.append(f"{name}={','.join(axes)}")
    return "\n".join(lines)


def _token_ids(config: Any, batch: int) -> Tensor:
    """The lowest ids are special in most vocabularies, and padding among them would change the pass."""
    vocabulary = getattr(config, "vocab_size", None) or 2
    positions = getattr(config, "max_position_embeddings", None) or _TOKENS
    length = min(_TOKENS, positions) if positions > 0 else _TOKENS
    return torch.randint(min(5, vocabulary - 1), min(vocabulary, 1000), (batch, length))


def _require_name(library: str, name: str, known: list[str]) -> None:
    if name not in known:
        near = difflib.get_close_matches(name.lower(), known, n=4, cutoff=0.5) or ["resnet18"]
        raise Error(f"{library} has no model called '{name}'.", f"Did you mean {' or '.join(near)}?", code="options")


@contextlib.contextmanager
def downloading(order: WorkOrder) -> Any:
    try:
        yield
    except OSError as error:
        if not order.options.pretrained:
            raise
        raise Error(
            f"Cannot fetch pretrained weights for {order.source.location}. {describe_briefly(error)}",
            "Check the network, load a local file with --weights, or leave out --pretrained.",
            code="options",
        ) from error
