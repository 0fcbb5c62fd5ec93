"""Builds the models that corpus.toml lists."""

import contextlib
import tomllib
from pathlib import Path

import torch

from fusescope._conventions import transformers_inputs

MANIFEST = tomllib.loads(Path(__file__).with_suffix(".toml").read_text())
SMALL = {
    "vocab_size": 100,
    "hidden_size": 32,
    "d_model": 32,
    "head_dim": 8,
    "num_hidden_layers": 2,
    "encoder_layers": 2,
    "decoder_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "encoder_attention_heads": 4,
    "decoder_attention_heads": 4,
    "intermediate_size": 64,
}


def names(whole):
    return [
        f"{library}:{name}"
        for library, entries in MANIFEST.items()
        for name, entry in entries.items()
        if whole or entry.get("quick")
    ]


def build(qualified, **more):
    """Returns (model, args, kwargs), with the model in eval mode."""
    library, name = qualified.split(":")
    entry = MANIFEST[library][name]
    options = {key: None if value == "none" else value for key, value in entry.get("options", {}).items()} | more
    torch.manual_seed(0)
    if library == "transformers":
        model = _from_transformers(name, options).eval()
        return model, (), transformers_inputs(model)
    image = torch.rand(1, 3, entry["size"], entry["size"])
    if library == "timm":
        import timm

        return timm.create_model(name, **options).eval(), (image,), {}
    import torchvision

    model = torchvision.models.get_model(name, **options).eval()
    by_family = {
        "detection": (list(image),),
        "video": (torch.stack([image] * 4, 2),),
        "optical_flow": (image, image.flip(-1), 2),
    }
    return model, by_family.get(type(model).__module__.split(".")[2], (image,)), {}


def _from_transformers(name, options):
    import transformers

    kind = getattr(transformers, name)
    usual = kind.config_class()
    small = {}
    for key, value in SMALL.items():
        with contextlib.suppress(AttributeError):
            if getattr(usual, key) is not None and not isinstance(getattr(type(usual), key, None), property):
                small[usual.attribute_map.get(key, key)] = value
    return kind(kind.config_class(**small | options))
