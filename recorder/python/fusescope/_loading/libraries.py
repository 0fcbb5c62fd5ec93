"""Models by name from torchvision and timm, and the inputs that a model comes with."""

import contextlib
import difflib
import inspect
from typing import Any

import torch

from .._conventions import is_of_transformers, transformers_inputs
from .._errors import Error, describe_briefly
from .._native import WorkOrder
from . import settings
from .devices import built
from .loaded import Loaded

Example = tuple[tuple[Any, ...] | None, dict[str, Any]]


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
