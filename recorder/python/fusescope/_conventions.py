"""The inputs that the models of transformers and other libraries take, and what their axes are called."""

import inspect
import sys
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from . import _tree

_TOKENS = 16


def is_of_transformers(model: object) -> bool:
    library = sys.modules.get("transformers.modeling_utils")
    return library is not None and isinstance(model, library.PreTrainedModel)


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
        if name == "attention_mask" and "input_values" in kwargs and "input_ids" not in kwargs:
            by_rank = {2: "batch,samples"}
        elif name.endswith(("_ids", "attention_mask")):
            by_rank = {2: "batch,target_seq" if name.startswith("decoder") else "batch,seq"}
        elif name in ("input_values", "input_features"):
            by_rank = {2: "batch,samples", 3: "batch,_,_"}
        else:
            by_rank = {4: image, 5: "batch,frames,channels,height,width" if name.startswith("pixel_values") else clip}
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
