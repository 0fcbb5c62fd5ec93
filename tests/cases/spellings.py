"""The ways in which real code spells what the rules look for. Each body takes `net`'s input, of shape [2, 4, 6, 6]."""

import math

import torch
from cases.fusion import Net
from torch import nn
from torch.nn import functional as F

LOWEST = torch.finfo(torch.float32).min


def net(body):
    torch.manual_seed(0)
    layers = {
        "wide": nn.Conv2d(4, 4, 3, padding=1),
        "point": nn.Conv2d(4, 4, 1, bias=False),
        "row": nn.Conv2d(4, 4, (1, 3), padding=(0, 1)),
        "grouped": nn.Conv2d(4, 4, 3, padding=2, dilation=2, groups=2),
        "strided": nn.Conv2d(4, 8, 3, 2, 1),
        "skipping": nn.Conv2d(4, 8, 1, 2),
        "shifted": nn.Conv2d(4, 8, 2, 2),
        "bn": nn.BatchNorm2d(4),
        "bn2": nn.BatchNorm2d(4),
        "bn3": nn.BatchNorm2d(4),
        "fc": nn.Linear(6, 5),
        "other": nn.Linear(6, 3, bias=False),
        "down": nn.Linear(6, 2, bias=False),
        "up": nn.Linear(2, 5, bias=False),
        "biased": nn.Linear(2, 5),
    }
    model = Net(body, **layers)
    for name, shape in {"gain": [6], "offset": [6], "bias": [6, 6], "slopes": [4, 1, 6], "angles": [6, 3]}.items():
        model.register_buffer(name, torch.rand(shape) + 0.5)
    model.register_buffer("future", torch.ones(6, 6, dtype=torch.bool).triu(1))
    model.register_buffer("far", torch.ones(6, 6, dtype=torch.bool).tril(-3))
    return model, torch.randn(2, 4, 6, 6)


def attend(x, scores=lambda s: s, weights=lambda w: w):
    q, k, v = x.sin(), x.cos(), x.tanh()
    return weights(scores(q @ k.mT).softmax(-1)) @ v


def padding(x):
    """Depends on the input, and never hides the first key."""
    return (x[:, :1, :1] > 0.8) & (torch.arange(6) > 0)


def by_einsum(first, second):
    return lambda m, x: torch.einsum(second, (torch.einsum(first, x.sin(), x.cos()) * 0.35).softmax(-1), x.tanh())


def as_bloom(m, x):
    q, k, v = (each.view(8, 6, 6) for each in (x.sin(), x.cos(), x.tanh()))
    scores = m.slopes.repeat(2, 1, 1).baddbmm(q, k.mT, beta=0.7, alpha=0.4).view(2, 4, 6, 6)
    weights = F.softmax(scores + padding(x) * LOWEST, -1, dtype=torch.float32).to(x.dtype)
    return weights.view(8, 6, 6).bmm(v)


def as_diffusers(m, x):
    q, k, v = (each.view(8, 6, 6) for each in (x.sin(), x.cos(), x.tanh()))
    return torch.baddbmm(x.new_empty(8, 6, 6), q, k.mT, beta=0, alpha=0.4).softmax(-1).to(x.dtype).bmm(v)


def grouped(repeat):
    def body(m, x):
        k, v = repeat(x[:, :2].cos()), repeat(x[:, 2:].tanh())
        return (x.sin() @ k.transpose(2, 3)).softmax(-1) @ v

    return body


def expanded_last(heads):
    return heads.transpose(1, 2)[:, :, :, None].expand(2, 6, 2, 2, 6).reshape(2, 6, 4, 6).transpose(1, 2)


def expanded(heads):
    return heads[:, :, None].expand(2, 2, 2, 6, 6).reshape(2, 4, 6, 6)


def centred(x):
    return x - x.mean(-1, True)


def squares(x):
    return x.pow(2).mean(-1, True) + 0.1


def by_var_mean(m, x):
    variance, mean = torch.var_mean(x, -1, correction=0, keepdim=True)
    return (x - mean) * (variance + 0.1).rsqrt() * m.gain + m.offset


def by_moments(m, x):
    mean = x.mean(-1, True)
    return (x - mean) * (((x * x).mean(-1, True) - mean * mean).clamp(0) + 0.1).rsqrt()


def by_halves(join):
    def body(m, x):
        a, b = x.chunk(2, -1)
        cos, sin = m.angles.cos(), m.angles.sin()
        return join([a * cos - b * sin, sin * a + b * cos], -1)

    return body


def scaled_for_two(m, x):
    y = m.gain * F.layer_norm(x, [6])
    return m.fc(y).sin().sum(-1) + m.other(y).sum(-1)


#: By name: the rule, the body, and what its edit says, or None if it has none.
LEGAL = {
    "einsum": ("attention", by_einsum("bhid,bhjd->bhij", "bhij,bhjd->bhid"), "(q, k, v, scale=0.35)"),
    "einsum, heads inside": ("attention", by_einsum("bihd,bjhd->bhij", "bhij,bjhd->bihd"), "q.permute([0, 2, 1, 3])"),
    "einsum, keys first": ("attention", by_einsum("...dj,...di->...ij", "...ij,...dj->...di"), ".contiguous()"),
    "a bias and a mask": (
        "attention",
        lambda m, x: attend(x, lambda s: (s * 0.35 + m.slopes).masked_fill(m.future, -math.inf)),
        "torch.where(self.future, -torch.inf, self.slopes)",
    ),
    "two added masks": ("attention", lambda m, x: attend(x, lambda s: s + m.bias - m.slopes), "self.bias.add("),
    "two filled masks": (
        "attention",
        lambda m, x: attend(x, lambda s: s.masked_fill(m.far, -1e9).masked_fill(m.future, -1e9)),
        "torch.where(self.future",
    ),
    "a scale after the mask": ("attention", lambda m, x: attend(x, lambda s: (s + m.bias) / 4), "self.bias.mul(0.25)"),
    "a mask of one axis": ("attention", lambda m, x: attend(x, lambda s: s + m.gain), "self.gain.unsqueeze(0)"),
    "as GPT-Neo": (
        "attention",
        lambda m, x: attend(x, lambda s: s.where(~m.future, torch.tensor(LOWEST)) + padding(x) * LOWEST),
        "torch.where(",
    ),
    "a floor": (
        "attention",
        lambda m, x: attend(x, lambda s: torch.max(s + padding(x) * LOWEST, torch.tensor(LOWEST))),
        ".clamp_min(",
    ),
    "a sum with zero": ("attention", lambda m, x: attend(x, lambda s: s + 0), "scale=1"),
    "after a truth value": ("attention", lambda m, x: attend(x, lambda s: s / (2 if 9 in x else 4)), "scale=0.25"),
    "less the largest": ("attention", lambda m, x: attend(x, lambda s: s - s.amax(-1, True).detach()), "scale=1"),
    "causal": ("attention", lambda m, x: attend(x, lambda s: s.masked_fill(m.future, -1e9)), "is_causal=True"),
    "causal, added": ("attention", lambda m, x: attend(x, lambda s: s + m.future * LOWEST), "is_causal=True"),
    "causal, turned over": (
        "attention",
        lambda m, x: attend(x, lambda s: (s * -1).masked_fill(m.future, -1e9)),
        "torch.where",
    ),
    "not causal": ("attention", lambda m, x: attend(x, lambda s: s.masked_fill(m.far, -math.inf)), "=~self.far"),
    "as BLOOM": ("attention", as_bloom, None),
    "as diffusers": ("attention", as_diffusers, "q.unsqueeze(0)"),
    "groups by expand": ("attention", grouped(expanded), "enable_gqa=True"),
    "groups by repeat_interleave": ("attention", grouped(lambda t: t.repeat_interleave(2, 1)), "enable_gqa=True"),
    "groups before the heads come first": ("attention", grouped(expanded_last), "enable_gqa=True"),
    "interleaved before the heads come first": (
        "attention",
        grouped(lambda t: t.transpose(1, 2).repeat_interleave(2, 2).transpose(2, 1)),
        "enable_gqa=True",
    ),
    "keys repeated, and no groups": (
        "attention",
        grouped(lambda t: t.repeat(1, 2, 1, 1)[:, :, :3].transpose(1, 2).repeat_interleave(2, 1).transpose(1, 2)),
        "(q, k, v, scale=1)",
    ),
    "values before the weights": (
        "attention",
        lambda m, x: x.tanh()[:, :, :5] @ (x.sin()[:, :, :3] @ x.cos()).softmax(-1).permute(0, 1, 3, 2),
        "v.permute([0, 1, 3, 2])",
    ),
    "tiles, and no groups": ("attention", grouped(lambda t: t.repeat(1, 2, 1, 1)), "(q, k, v, scale=1)"),
    "one head of keys": ("attention", grouped(lambda t: t[:, :1]), "enable_gqa=True"),
    "pow": ("rms-norm", lambda m, x: x * torch.pow(squares(x), -0.5), "F.rms_norm(x, x.shape[-1:], eps=0.1)"),
    "the weight first": ("rms-norm", lambda m, x: m.gain * x * squares(x).rsqrt(), "weight=self.gain"),
    "the weight on the root": ("rms-norm", lambda m, x: x * (squares(x).rsqrt() * (1 + m.gain)), "weight=weight"),
    "one over the root": ("rms-norm", lambda m, x: x * (1 / squares(x).sqrt()), "F.rms_norm"),
    "a sum over the width": ("rms-norm", lambda m, x: x / (x.square().sum(-1, True) / 6 + 0.1) ** 0.5, "F.rms_norm"),
    "of a product": ("rms-norm", lambda m, x: (y := x * x.sin()) * squares(y).rsqrt(), "F.rms_norm"),
    "var_mean": (
        "layer-norm",
        by_var_mean,
        "F.layer_norm(x, x.shape[-1:], weight=self.gain, bias=self.offset, eps=0.1)",
    ),
    "moments": ("layer-norm", by_moments, "F.layer_norm"),
    "centred twice": ("layer-norm", lambda m, x: centred(x) * squares(centred(x)) ** -0.5, "F.layer_norm"),
    "hardswish": ("hardswish", lambda m, x: x * F.relu6(x + 3) / 6, "F.hardswish(x)"),
    "hardswish, as timm": ("hardswish", lambda m, x: x.mul(F.relu6(x + 3.0).div_(6.0)), "F.hardswish(x)"),
    "hardswish, by hardsigmoid": ("hardswish", lambda m, x: F.hardsigmoid(x) * x, "F.hardswish(x)"),
    "hardswish, scaled inside": ("hardswish", lambda m, x: x * (x / 6 + 0.5).clamp(0, 1), "F.hardswish(x)"),
    "hardsigmoid": ("hardsigmoid", lambda m, x: (3 + x).clamp(0, 6) * (1 / 6), "F.hardsigmoid(x)"),
    "clamp as ReLU6": ("conv-act", lambda m, x: m.wide(x * 9).clamp(0, 6), None),
    "clamp as ReLU": ("conv-act", lambda m, x: m.wide(x).clamp(min=0), None),
    "clamp after a sum": ("conv-add-act", lambda m, x: (m.wide(x) + x).clamp_min(0), None),
    "clamp after a linear layer": ("linear-act", lambda m, x: m.fc(x).clamp_(min=0), None),
    "a product and a bias": ("matmul-add", lambda m, x: x @ m.bias + m.gain, "F.linear(x, self.bias.t(), self.gain)"),
    "LoRA": ("lora", lambda m, x: m.fc(x) + m.up(m.down(F.dropout(x, 0.5, False))) * 1.5, None),
    "LoRA by products": ("lora", lambda m, x: m.fc(x).add_((x @ m.down.weight.T / 4) @ m.up.weight.T), None),
    "LoRA on addmm": (
        "lora",
        lambda m, x: 2 * m.up(m.down(x)) + torch.addmm(m.fc.bias, x.view(-1, 6), m.fc.weight.t()).view(2, 4, 6, 5),
        None,
    ),
    "two branches": ("parallel-conv", lambda m, x: m.skipping(x) + m.strided(x), None),
    "a branch of one row": ("parallel-conv", lambda m, x: m.wide(x) + m.row(x), None),
    "a norm beside groups": ("parallel-conv", lambda m, x: m.bn(x).add_(m.grouped(x)), None),
    "a scale for two layers": ("norm-linear", scaled_for_two, None),
    "the scale of rms_norm": ("norm-linear", lambda m, x: m.fc(F.rms_norm(x, [6], m.gain)), None),
}

ESTIMATES = {"halves": by_halves(torch.cat), "pairs": by_halves(torch.stack)}

#: By name: the rule, the body, and a part of the reason.
BLOCKED = {
    "a soft cap": ("attention", lambda m, x: attend(x, lambda s: (s / 5).tanh() * 5), "tanh"),
    "a scale by head": ("attention", lambda m, x: attend(x, lambda s: s * m.slopes), "changes the scores"),
    "a head mask": ("attention", lambda m, x: attend(x, weights=lambda w: w * m.slopes), "changes the weights"),
    "two softmaxes": ("attention", lambda m, x: attend(x, weights=lambda w: w + (x @ x).softmax(-1)), "weights"),
    "turned scores": ("attention", lambda m, x: attend(x, lambda s: s.mT), "changes the scores"),
    "a mask undone": ("attention", lambda m, x: attend(x, lambda s: (s + m.bias) * -1), "undo a mask"),
    "a mask that shrinks": (
        "attention",
        lambda m, x: attend(x, lambda s: s.masked_fill(m.future, -1e9) * 1e-9),
        "undo",
    ),
    "a sum after a shallow fill": (
        "attention",
        lambda m, x: attend(x, lambda s: s.masked_fill(m.far, -1e9) + m.bias),
        "fill with -inf",
    ),
    "keys without heads": (
        "attention",
        lambda m, x: torch.einsum("bhid,bjd->bhij", x, x[:, 0]).softmax(-1) @ x,
        "same leading axes",
    ),
    "the mean left in": ("layer-norm", lambda m, x: x * (x.var(-1, False, True) + 0.1).rsqrt(), "leaves the mean in"),
    "unbiased var_mean": (
        "layer-norm",
        lambda m, x: (x - (both := torch.var_mean(x, -1, keepdim=True))[1]) / (both[0] + 0.1).sqrt(),
        "unbiased",
    ),
    "eps as a floor": ("rms-norm", lambda m, x: x / x.pow(2).mean(-1, True).sqrt().clamp(min=0.1), "floor"),
    "behind a layer": ("rms-norm", lambda m, x: m.other(x) * squares(x).rsqrt(), "another tensor"),
    "a gate inside": ("rms-norm", lambda m, x: x * x.sin() * squares(x).rsqrt(), "no weight of the norm"),
    "LoRA with a bias": ("lora", lambda m, x: m.fc(x) + m.biased(m.down(x)), "bias of its own"),
    "LoRA in training": ("lora", lambda m, x: m.fc(x) + m.up(m.down(F.dropout(x, 0.5))), "call model.eval()"),
    "a branch that is kept": ("parallel-conv", lambda m, x: ((y := m.point(x)) + m.wide(x), y), "also returned"),
}

#: Near misses, which their rule must leave alone.
OTHERS = {
    "another slope": ("hardswish", lambda m, x: x * (x * 0.2 + 0.5).clamp(0, 1)),
    "another gate": ("hardswish", lambda m, x: x.sin() * F.relu6(x + 3) / 6),
    "shifted in place": ("hardswish", lambda m, x: (y := x.sin()) * F.relu6(y.add_(3)) / 6),
    "unit length": ("rms-norm", lambda m, x: x / (x.pow(2).sum(-1, True) + 0.1).sqrt()),
    "the root of a square": ("rms-norm", lambda m, x: (x * x / squares(x)).sqrt()),
    "a clamp from above": ("conv-act", lambda m, x: m.wide(x).clamp(max=0)),
    "windows that are apart": ("parallel-conv", lambda m, x: m.strided(x) + m.shifted(x)),
    "another input": ("lora", lambda m, x: m.fc(x) + m.up(m.down(x.sin()))),
}


def rep_vgg(m, x):
    return (m.bn(m.wide(x)) + m.bn2(m.point(x)) + m.bn3(x)).relu()


def changed_by_later_rules():
    """Its frozen plan has fusions whose ops the search now gives to others."""

    def body(m, x):
        gate = x.exp()
        mixed = grouped(expanded)(m, x * F.relu6(x + 3) / 6) + by_einsum("bhid,bhjd->bhij", "bhij,bhjd->bhid")(m, x)
        return rep_vgg(m, mixed), (gate.sin() * 2).cos(), gate.flip(0)

    model, x = net(body)
    return model, (x,)
