"""The models that the benchmarks run."""

import random
from pathlib import Path

import torch
import torchvision
import transformers
from torch import nn

import fusescope

SIZES = (100_000, 1_000_000)
CHAIN = 5_000


def recorded(build, *arguments):
    """The file that holds a recording of that model."""
    file = Path(f"{build.__name__}{arguments}.fsr")
    if not file.exists():
        fusescope.record(*build(*arguments)).save(file)
    return file


def llama(layers=80):
    config = transformers.LlamaConfig(
        num_hidden_layers=layers,
        hidden_size=32,
        intermediate_size=64,
        num_attention_heads=4,
        vocab_size=100,
        use_cache=False,
        attn_implementation="eager",
    )
    return transformers.LlamaForCausalLM(config).eval(), torch.randint(100, (1, 8))


def densenet():
    return torchvision.models.densenet121().eval(), torch.randn(1, 3, 224, 224)


class Function(nn.Module):
    def __init__(self, body, **layers):
        super().__init__()
        self.body = body
        self.layers = nn.ModuleDict(layers)

    def forward(self, x):
        return self.body(x, **self.layers)


def chain():
    def body(x):
        for _ in range(CHAIN):
            x = x.sin()
        return x

    return Function(body), torch.ones(2)


def resnet():
    return torchvision.models.resnet50().eval(), torch.randn(1, 3, 224, 224)


def swin():
    return torchvision.models.swin_t().eval(), torch.randn(8, 3, 224, 224)


def wide_llama():
    sizes = {"hidden_size": 256, "intermediate_size": 1024, "num_hidden_layers": 40, "num_attention_heads": 4}
    model = transformers.LlamaModel(transformers.LlamaConfig(**sizes, use_cache=False))
    return model.eval(), torch.randint(1000, (8, 256))


def gpt2():
    return transformers.GPT2LMHeadModel(transformers.GPT2Config(use_cache=False)).eval(), torch.randint(50_000, (1, 32))


def fusable(ops):
    """Calls of one block of ten ops, with six candidates in it."""

    def block(x, linear, norm):
        y = (norm(linear(x)) * 0.5).relu()
        return (x + y * y.sigmoid()).flip(0).sin().tanh()

    once = Function(block, linear=nn.Linear(4, 4), norm=nn.BatchNorm1d(4)).eval()
    return nn.Sequential(*[once] * (ops // 10)), torch.ones(2, 4)


def repeated(ops):
    """Calls of one block of ten ops."""

    def block(x):
        for _ in range(2):
            x = x + (x.sin() * 0.5).cos().tanh()
        return x

    return nn.Sequential(*[Function(block)] * (ops // 10)), torch.ones(2)


def irregular(ops):
    """One flat run of random ops, of which one in ten reads a random earlier result."""

    def body(x):
        dice, kept = random.Random(0), [x]
        for step in range(ops):
            if dice.random() < 0.1:
                x = x + dice.choice(kept)
                kept[step % 40 :] = [*kept[step % 40 + 1 :], x]
            else:
                x = dice.choice([torch.sin, torch.cos, torch.tanh, torch.relu, torch.neg])(x)
        return x

    return Function(body), torch.ones(2)


def generation(ops):
    """About so many ops of `generate()`. The cache grows, so no two steps have the same shapes."""
    model, ids = llama(12)
    tokens = ops // 828

    def body(ids, model):
        return model.generate(ids, min_new_tokens=tokens, max_new_tokens=tokens, do_sample=False, use_cache=True)

    return Function(body, model=model).eval(), ids


def column_writes(steps):
    def body(x):
        out = torch.zeros(2, steps + 1, 8)
        out[:, 0] = x
        for step in range(steps):
            out[:, step + 1] = out[:, step].relu()
        return out

    return Function(body), torch.ones(2, 8)


def prefix_reads(steps):
    """A static KV cache's pattern. It is narrow, since the plain pass itself grows with the square."""

    def body(x):
        cache = torch.zeros(steps, 1)
        for step in range(steps):
            cache[step] = x
            x = cache[: step + 1].mean(0).relu()
        return x

    return Function(body), torch.ones(1)


def lstm():
    """Written out flat: 10,000 ops."""

    def body(x, gates):
        h = c = x[0]
        for step in x.repeat(125, 1, 1)[:834].unbind():
            i, f, g, o = nn.functional.linear(torch.cat([step, h], -1), gates.weight).chunk(4, -1)
            c = f.sigmoid() * c + i.sigmoid() * g.tanh()
            h = o.sigmoid() * c.tanh()
        return h

    return Function(body, gates=nn.Linear(8, 16)), torch.ones(8, 1, 4)


def stack():
    return Function(lambda x: torch.stack([x := x.tanh() for _ in range(700)])), torch.ones(2)


def experts():
    def body(x, router, experts):
        weights = router(x).softmax(-1).unbind(-1)
        return sum(weight * expert(x) for weight, expert in zip(weights, experts, strict=True))

    bank = nn.ModuleList(nn.Sequential(nn.Linear(4, 8), nn.GELU(), nn.Linear(8, 4)) for _ in range(64))
    return Function(body, router=nn.Linear(4, 64), experts=bank), torch.ones(4)


def _calibrated(model):
    """Its batch norms see one batch, without which its activations shrink to nothing."""
    for layer in model.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.momentum = None
    model.train()(torch.randn(8, 3, 224, 224))
    return model


def _images(batch):
    return torch.randn(batch, 3, 224, 224)


def _text(length):
    return lambda batch: torch.randint(1000, (batch, length))


def _first(model):
    return Function(lambda x, model: model(x)[0], model=model)


def _eager(config, **settings):
    return _first(transformers.AutoModel.from_config(config(**settings), attn_implementation="eager"))


#: What a fused model is raced on: by name, what builds the model, and what makes its input for a batch size.
RACED = {
    "mobilenet_v2": (lambda: _calibrated(torchvision.models.mobilenet_v2()), _images),
    "resnet50": (lambda: _calibrated(torchvision.models.resnet50()), _images),
    "BERT": (
        lambda: _eager(transformers.BertConfig, num_hidden_layers=6, hidden_size=384, intermediate_size=1536),
        _text(128),
    ),
    "Llama": (
        lambda: _eager(
            transformers.LlamaConfig,
            num_hidden_layers=4,
            hidden_size=512,
            intermediate_size=1376,
            num_attention_heads=8,
            use_cache=False,
        ),
        _text(256),
    ),
    "GPT-2": (lambda: _eager(transformers.GPT2Config, n_layer=4, use_cache=False), _text(128)),
    "ViT": (
        lambda: _eager(transformers.ViTConfig, hidden_size=192, intermediate_size=768, num_attention_heads=3),
        _images,
    ),
}
