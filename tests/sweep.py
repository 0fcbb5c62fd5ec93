"""`./run sweep [NAME...]`: each architecture of transformers and timm, tiny, against the rules for attention and norms.

Each softmax between two products, and each norm that is written out, must be in a candidate, legal or blocked. Every
legal candidate of any rule must verify. A name is a library, or one architecture, as in transformers:bloom.
"""

import collections
import concurrent.futures
import contextlib
import functools
import logging
import multiprocessing
import os
import re
import signal
import sys
import warnings

import timm
import torch
import transformers
from support import Graph
from torch.utils import _pytree as pytree
from transformers.models.auto.modeling_auto import MODEL_MAPPING_NAMES

import fusescope
from fusescope._conventions import transformers_inputs
from fusescope._native import ProofRequest
from fusescope.fusing._proving import Proving

MOST_PARAMETERS = 60_000_000
LAYERS = r"(^|_)(n|num|num_hidden|num_[de][en]coder|encoder|decoder)_layers?$|^depth$"
HEADS = r"(^|_)(n|num|attention|query)_heads?$"
GROUPS = r"(key_value|kv)_heads$"
WIDTH = r"(hidden_size|d_model|n_embd|embed_dim|embedding_size|emb_dim|hidden_dim)$|^dim$"
HEAD = r"(head_dim|d_kv|d_head|head_size|kv_channels|rotary_dim)$"
EXPERTS = r"experts$"
#: By the pattern of its name, the most that a field of a configuration may be.
LIMITS = {
    LAYERS: 2,
    HEADS: 4,
    GROUPS: 4,
    WIDTH: 64,
    HEAD: 16,
    EXPERTS: 8,
    r"(intermediate_size|ffn_dim|d_ff|n_inner|d_inner|ffn_hidden_size|mlp_dim|lora_rank)$": 64,
    r"(experts_per_tok|n_group|topk_group|moe_k)$": 1,
    r"^max_position_embeddings$": 1024,
    r"^image_size$": 224,
}
SMALL_WORDS = ("atto", "femto", "pico", "nano", "xxs", "xs", "tiny", "_ti", "a0", "b0", "s0", "18", "small", "_s")
PRODUCTS = {"matmul", "mm", "bmm", "baddbmm", "einsum", "linear", "addmm"}


def shrunk(config, limits):
    """A new configuration. It is given only what changes, so that it works out the rest again."""
    changes = {}
    for name, value in config.to_dict().items():
        most = next((most for pattern, most in limits.items() if re.search(pattern, name)), None)
        if isinstance(value, dict) and isinstance(part := getattr(config, name, None), transformers.PreTrainedConfig):
            changes |= {} if "backbone" in name else {name: shrunk(part, limits).to_dict()}
        elif most and type(value) is int and value > most:
            changes[name] = most
    return type(config)(**changes)


def transformers_models(name):
    """Some models hold only while their sizes agree, so there are tries in which fewer are changed."""
    text, sound = {"input_ids": torch.randint(3, 20, (1, 16))}, {"input_features": torch.randn(1, 80, 80)}
    for left in ([], [GROUPS, HEAD], [LAYERS], [LAYERS, GROUPS, HEAD, EXPERTS], [HEADS, GROUPS, WIDTH, HEAD, EXPERTS]):
        limits = {pattern: most for pattern, most in LIMITS.items() if pattern not in left}

        def build(limits=limits):
            config = shrunk(transformers.CONFIG_MAPPING[name](), limits)
            return transformers.AutoModel.from_config(config, attn_implementation="eager", dtype=torch.float32)

        yield build, lambda model: [((), each) for each in (transformers_inputs(model), text, sound)]


def timm_models(module):
    timm.layers.set_fused_attn(False)

    def inputs(model):
        channels, *usual = model.default_cfg["input_size"]
        return [((torch.randn(1, channels, *size),), {}) for size in ([64, 64], usual)]

    def rank(name):
        return next((place for place, word in enumerate(SMALL_WORDS) if word in name), len(SMALL_WORDS))

    for name in sorted(timm.list_models(module=module), key=rank)[:6]:
        yield functools.partial(timm.create_model, name), inputs


def built(qualified):
    """The first try that is small enough, and runs with no NaN, or None."""
    library, name = qualified.split(":")
    for build, inputs in (timm_models if library == "timm" else transformers_models)(name):
        with contextlib.suppress(Exception):
            with torch.device("meta"):
                if sum(each.numel() for each in build().parameters()) > MOST_PARAMETERS:
                    continue
            torch.manual_seed(0)
            model = build().eval()
            for args, kwargs in inputs(model):
                with contextlib.suppress(Exception):
                    results = pytree.tree_leaves(model(*args, **kwargs))
                    if not any(torch.is_tensor(each) and each.isnan().any() for each in results):
                        return model, args, kwargs
    return None


def patterns_in(graph):
    """The softmaxes between two products, and the roots in norms. It reads the JSON export, and asks no rule."""
    before = collections.defaultdict(list)
    for edge in graph.edges:
        before[edge["to"]].append(edge["from"])
    varying = set().union(*map(graph.reached_from, graph.inputs))

    def name_of(node):
        return graph.nodes[node]["name"].removeprefix("aten::").rstrip("_")

    def reaches(op, forward, names, through, steps):
        neighbours = (lambda node: [edge["to"] for edge in graph.after[node]]) if forward else before.__getitem__
        ops = {op}
        for _ in range(steps):
            tensors = {each for op in ops for each in neighbours(op) if "float" in graph.nodes[each].get("dtype", "")}
            ops = {each for tensor in tensors for each in neighbours(tensor) if graph.nodes[each]["kind"] == "op"}
            if any(name_of(each) in names for each in ops):
                return True
            ops = {each for each in ops if graph.nodes[each]["category"] in through and "softmax" not in name_of(each)}
        return False

    between, arithmetic = ("elementwise", "shape", "activation"), ("elementwise", "shape")
    found = {"attention": [], "norm": []}
    for op in (each["id"] for each in graph.ops if each["id"] in varying):
        is_root = name_of(op) in ("sqrt", "rsqrt") or graph.nodes[op]["arguments"].get("exponent") in (0.5, -0.5)
        if name_of(op) in ("softmax", "_softmax") and all(reaches(op, way, PRODUCTS, between, 12) for way in (0, 1)):
            found["attention"].append(op)
        elif reaches(op, True, {"mul", "div"}, arithmetic, 2) and (
            name_of(op) == "std" or (is_root and reaches(op, False, {"mean", "var", "var_mean"}, arithmetic, 3))
        ):
            found["norm"].append(op)
    return found


def tally(model, args, kwargs):
    """Counts, a line for each fault, and why it was not replayed or would not be saved."""
    recording = fusescope.record(model, args, kwargs)
    graph, candidates = Graph.of(recording), recording.fusions()["candidates"]
    counts, faults = collections.Counter(), []
    for kind, ops in patterns_in(graph).items():
        for op in ops:
            states = {each["status"] for each in candidates if each["rule"].endswith(kind) and op in each["ops"]}
            counts[kind, max(states, default="missed")] += 1
            faults += [f"no {kind} candidate at {graph.nodes[op]['source']}"] * (not states)
    try:
        report, _ = Proving(ProofRequest()).prove(model, args, kwargs, True)
    except fusescope.Error as error:
        return counts + collections.Counter({("model", "not replayed"): 1}), faults, error.cause
    for each in (each for each in report["candidates"] if each["verified"]):
        counts["candidate", "verified" if each["verified"]["passed"] else "failed"] += 1
        faults += [f"{each['rule']} at {each['source']}: {each['verified']['note']}"] * (not each["verified"]["passed"])
    faults += [f"the plan: {report['plan']['verified']['note']}"] * (not report["plan"]["verified"]["passed"])
    refusal = report["plan"]["saving"]["refusal"] or ""
    return (
        counts + collections.Counter({("model", "verified, saving refused" if refusal else "verified"): 1}),
        faults,
        refusal,
    )


def swept(qualified):
    signal.alarm(60)
    torch.set_num_threads(1)
    with torch.no_grad():
        case = built(qualified)
        return tally(*case) if case else (collections.Counter({("model", "not built"): 1}), [], "")


def in_a_process(qualified):
    with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as process:
        try:
            return process.submit(swept, qualified).result()
        except concurrent.futures.process.BrokenProcessPool:
            return collections.Counter({("model", "stopped"): 1}), [], "It died, or took a minute."


def main(wanted):
    names = [f"transformers:{name}" for name in MODEL_MAPPING_NAMES] + [f"timm:{name}" for name in timm.list_modules()]
    names = [name for name in names if not wanted or {name, name.partition(":")[0]} & wanted]
    totals, faulty = collections.defaultdict(collections.Counter), 0
    with concurrent.futures.ProcessPoolExecutor(os.cpu_count(), multiprocessing.get_context("fork")) as pool:
        for name, (counts, faults, note) in zip(names, pool.map(in_a_process, names), strict=True):
            totals[name.partition(":")[0]] += counts
            faulty += bool(faults)
            said = ", ".join(f"{count} {kind} {state}" for (kind, state), count in counts.items())
            print(
                f"{name}: {said}. {note}", *(f"  FAULT: {each}" for each in dict.fromkeys(faults)), sep="\n", flush=True
            )
    for library, counts in totals.items():
        print(
            f"\n{library}", *(f"  {kind} {state}: {count}" for (kind, state), count in sorted(counts.items())), sep="\n"
        )
    return bool(faulty or not names)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    logging.disable(logging.CRITICAL)
    sys.exit(main(set(sys.argv[1:])))
