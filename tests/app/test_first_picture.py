"""What is drawn when nobody says what to open."""

import re
import xml.etree.ElementTree as ET
from pathlib import Path

import corpus
import pytest
import timm
import torch
from support import Body, run
from torch import nn

import fusescope

pytestmark = pytest.mark.filterwarnings("ignore")
LLAMA, T5 = "transformers:LlamaForCausalLM", "transformers:T5ForConditionalGeneration"


class Picture:
    def __init__(self, svg):
        self.root = ET.fromstring(svg)
        self.width, self.height = (float(self.root.get(side).removesuffix("pt")) for side in ("width", "height"))
        self.scale = self.width / float(self.root.get("viewBox").split()[2])
        self.texts = [text.text for text in self.root.findall(".//{*}text")]
        self.smallest_text = self.scale * min(float(text.get("font-size")) for text in self.root.findall(".//{*}text"))

    def boxes(self, kind):
        """The texts of each."""
        groups = (group for group in self.root.findall(".//{*}g") if group.get("class") == kind)
        return [[text.text for text in group.findall("{*}text")] for group in groups]

    def titles(self, kind):
        return [texts[0] for texts in self.boxes(kind)]

    def ops(self, parent=None):
        """How many a reader counts: each box times the copies of it and of the frames around it."""
        total = 0
        for group in (self.root if parent is None else parent).findall("{*}g"):
            own = " ".join(text.text for text in group.findall("{*}text"))
            copies = re.search(r"(?:^| )×(\d+)(?: |$)", own)
            stated = re.search(r"([\d,]+) ops?\b", own) if "closed" in group.get("class") else None
            each = 1 if group.get("class") == "op" else int(stated[1].replace(",", "")) if stated else self.ops(group)
            total += each * (int(copies[1]) if copies else 1)
        return total

    def check_fit(self):
        assert (self.width <= 1400, self.height <= 1600, self.scale) == (True, True, 1), (self.width, self.height)
        assert len(self.boxes("op") + self.boxes("layer closed")) > 1


def recorded(name, **more):
    with torch.no_grad():
        return fusescope.record(*corpus.build(name, **more))


def generated(name, tokens):
    model = corpus.build(name)[0]
    start = {"decoder_start_token_id": 0} if model.config.is_encoder_decoder else {}
    with fusescope.Recorder(model) as recorder:
        model.generate(torch.randint(3, 90, (1, 8)), min_new_tokens=tokens, max_new_tokens=tokens, **start)
    return recorder.recording


@pytest.mark.corpus
def test_it_fits_a_screen_and_counts_every_op(name):
    recording = recorded(name)
    picture = Picture(recording.to_svg())
    picture.check_fit()
    assert picture.ops() == sum(node["kind"] == "op" for node in recording.to_dict()["nodes"])


@pytest.mark.parametrize("name", [LLAMA, T5])
def test_generating_is_a_prefill_and_one_step_of_decoding(name):
    recording = generated(name, 40)
    picture = Picture(recording.to_svg())
    picture.check_fit()
    assert "prefill" in picture.titles("layer closed")
    assert ["decode", "×39"] in picture.boxes("loop")
    assert "between calls" in picture.titles("card closed")
    grown = "(9–47)" if name == LLAMA else "(2–40)"
    assert any(grown in text for text in Picture(recording.to_svg(open="*Attention")).texts)
    assert picture.ops() == sum(node["kind"] == "op" for node in recording.to_dict()["nodes"])


def test_beam_search_decodes():
    model = corpus.build(LLAMA)[0]
    with torch.no_grad(), fusescope.Recorder(model) as recorder:
        model.generate(torch.randint(3, 90, (1, 8)), min_new_tokens=5, max_new_tokens=5, num_beams=3)
    assert ["decode", "×4"] in Picture(recorder.recording.to_svg()).boxes("loop")


def test_a_retriever_does_not_decode():
    def body(m, query):
        scores = m.encoder(query).mean(1) @ torch.ones(8, 30)
        return m.encoder(torch.ones(30, 5, dtype=torch.long)[scores.topk(2).indices[0]])

    model = Body(body, encoder=nn.Sequential(nn.Embedding(100, 8), nn.Linear(8, 8)))
    texts = Picture(fusescope.record(model, torch.ones(1, 5, dtype=torch.long)).to_svg()).texts
    assert "encoder" in texts
    assert not {"prefill", "decode"} & set(texts)


@pytest.mark.parametrize(("dtype", "title"), [(torch.long, "positions"), (torch.float, "constants")])
def test_only_integers_that_count_are_positions(dtype, title):
    def body(m, x):
        return m.layer(x) * (torch.ones(4, dtype=dtype).cumsum(0) * 2 + 1).neg().abs()

    recording = fusescope.record(Body(body, layer=nn.Linear(4, 4)), torch.ones(2, 4))
    assert Picture(recording.to_svg()).titles("card closed") == [title]


def test_a_block_opens_before_a_norm_and_bookkeeping_is_on_cards():
    picture = Picture(recorded(LLAMA, num_hidden_layers=4).to_svg())
    assert {"layers.0–3", "mlp"} <= set(picture.titles("layer open"))
    assert "input_layernorm" in picture.titles("layer closed")
    assert ["past_key_values", "8 tensors"] in picture.boxes("card closed")
    assert any("positions" in title for title in picture.titles("card closed"))


def test_ops_that_reach_no_output_are_counted_and_can_be_opened():
    def body(m, x):
        m.spare(x).sin().cos()
        return m.used(x).tanh()

    recording = fusescope.record(Body(body, used=nn.Linear(4, 4), spare=nn.Linear(4, 4)), torch.ones(2, 4))
    assert Picture(recording.to_svg()).boxes("card closed") == [["unused", "3 ops"]]
    for options in ({"open": "unused"}, {"depth": 1}):
        assert Picture(recording.to_svg(**options)).titles("op") == ["linear", "sin", "cos", "linear", "tanh"]


def test_open_and_close_go_by_path_or_class_whatever_the_depth():
    recorded(LLAMA, num_hidden_layers=4).save("net.fsr")

    def drawn(*options):
        run("export", "net.fsr", "-o", "net.svg", *options)
        return Picture(Path("net.svg").read_text())

    assert "self_attn" in drawn("--depth", "0", "--open", "LlamaAttention").titles("layer open")
    assert "mlp" in drawn("--depth", "all", "--close", "*.mlp").titles("layer closed")
    one = drawn("--open", "model.layers.2.self_attn")
    assert "layers.2" in one.titles("layer open")
    assert one.titles("layer open").count("self_attn") == 1
    assert "fits 'attn'" in run("export", "net.fsr", "-o", "net.svg", "--open", "attn").stderr


@pytest.mark.parametrize(("page", "sides"), [("a4", {595, 842}), ("16:9", {960, 540}), ("500x700", {500, 700})])
@pytest.mark.parametrize("name", [T5, "torchvision:shufflenet_v2_x0_5"])
def test_a_page_has_its_size_and_no_text_under_six_points(name, page, sides):
    picture = Picture(recorded(name).to_svg(page=page))
    assert {round(picture.width), round(picture.height)} == sides
    assert picture.smallest_text >= 5.99
    assert len(picture.boxes("op") + picture.boxes("layer closed")) > 1


@pytest.mark.parametrize("options", [{"fusions": True}, {"fused": True}, {"color_by": "flops"}])
def test_a_slide_stays_upright_and_legible_whatever_is_drawn_on_it(options):
    model = timm.create_model("vit_tiny_patch16_224", img_size=32).eval()
    picture = Picture(fusescope.record(model, torch.ones(1, 3, 32, 32)).to_svg(page="16:9", **options))
    assert (round(picture.width), round(picture.height)) == (960, 540)
    assert picture.smallest_text >= 5.99


def test_a_row_of_many_outputs_does_not_push_the_model_onto_cards():
    def forward(model, x):
        parts = {"last_hidden_state": model.a(x), "pooler_output": model.b(x)}
        return {f"a_long_name_of_tower_{n}": {k: v + n for k, v in parts.items()} for n in range(4)}

    recording = fusescope.record(Body(forward, a=nn.Linear(4, 4), b=nn.Linear(4, 4)), torch.ones(1, 4))
    assert Picture(recording.to_svg()).width <= 1400
    assert Picture(recording.to_svg(page="a4")).smallest_text >= 5.99


def test_a_long_model_continues_in_another_column_and_one_too_long_warns():
    chain = nn.Sequential(*(nn.Linear(size, size + 1) for size in range(2, 22)))
    fusescope.record(chain, torch.ones(1, 2)).save("net.fsr")
    assert run("export", "net.fsr", "-o", "net.svg", "--page", "a4").stderr == ""
    assert Picture(Path("net.svg").read_text()).boxes("edge continued")
    assert "smallest text" in run("export", "net.fsr", "-o", "net.svg", "--page", "100x100").stderr
    assert "500x700" in run("export", "net.fsr", "-o", "net.svg", "--page", "a0", status=2).stderr


def test_a_call_can_be_picked_and_parameter_rows_left_out():
    inner = nn.Sequential(nn.Linear(4, 4), nn.Tanh())
    recording = fusescope.record(Body(lambda m, x: m.inner(m.inner(x)[:1]), inner=inner), torch.ones(3, 4))
    assert ["input", "1×4"] in Picture(recording.to_svg(layer="inner", call=1)).boxes("input")
    assert "weight" in Picture(recording.to_svg()).texts
    assert "weight" not in Picture(recording.to_svg(hide_params=True)).texts
    with pytest.raises(fusescope.Error, match="has 2 calls"):
        recording.to_svg(layer="inner", call=2)
    recording.export("net.png", layer="inner", call=1, open=["inner"], page="a4", hide_params=True)
    assert Path("net.png").read_bytes().startswith(b"\x89PNG")


class Block(nn.Linear):
    def forward(self, x, extra=None):
        y = super().forward(x).relu()
        return y if extra is None else y + extra


def tapped(at):
    def body(m, x):
        states = [x := block(x) for block in m.blocks]
        return m.head(x), m.aux(states[at])

    return body


def conditioned(m, x):
    first, second = m.head(x), m.aux(x)
    for index, block in enumerate(m.blocks):
        x = block(x, first if index < 3 else second)
    return x


@pytest.mark.parametrize(
    ("body", "folds"),
    [
        (tapped(4), {"blocks.0–4": "×5"}),
        (tapped(1), {"blocks.0–1": "×2", "blocks.2–4": "×3"}),
        (tapped(0), {"blocks.1–4": "×4"}),
        (conditioned, {"blocks.0–2": "×3", "blocks.3–4": "×2"}),
        (lambda m, x: torch.stack([x := block(x) for block in m.blocks]), {"blocks.0–4": "×5"}),
        (lambda m, x: torch.stack([block(x) for block in m.blocks]), {"blocks.0–4": "×5 parallel"}),
        (lambda m, x: torch.stack([block(x) for block in m.blocks][::2]), {}),
    ],
)
def test_copies_fold_only_if_their_wires_to_the_outside_are_alike(body, folds):
    model = Body(body, blocks=nn.ModuleList(Block(4, 4) for _ in range(5)), head=nn.Linear(4, 4), aux=nn.Linear(4, 4))
    boxes = Picture(fusescope.record(model, torch.ones(2, 4)).to_svg(depth=1)).boxes("layer closed")
    assert {texts[0]: text for texts in boxes for text in texts if text.startswith("×")} == folds


@pytest.mark.parametrize(
    ("shared", "expected"),
    [
        ("nothing", "3 ops · 40 params each"),
        ("one layer", "3 ops each · 140 params in all"),
        ("the block", "3 ops each · 40 params in all"),
    ],
)
def test_a_fold_does_not_multiply_shared_parameters(shared, expected):
    common = nn.Linear(4, 4)
    blocks = [
        nn.Sequential(nn.Linear(4, 4), nn.ReLU(), nn.Linear(4, 4) if shared == "nothing" else common) for _ in range(6)
    ]
    model = nn.Sequential(*(blocks[:1] * 6 if shared == "the block" else blocks))
    assert sum(each.numel() for each in model.parameters()) == {"nothing": 240, "one layer": 140}.get(shared, 40)
    (fold,) = Picture(fusescope.record(model, torch.ones(2, 4)).to_svg(depth=1)).boxes("layer closed")
    assert "×6" in fold
    assert expected in fold


@pytest.mark.parametrize("distinct", [(1, 3, 3), (3, 3, 1), (2, 1, 3)])
def test_a_fold_sums_the_parameters_of_copies_that_tie_their_own(distinct):
    def block(count):
        layers = [nn.Linear(4, 4) for _ in range(count)]
        return nn.Sequential(*(each for call in range(3) for each in (layers[call % count], nn.ReLU())))

    model = nn.Sequential(*map(block, distinct))
    (fold,) = Picture(fusescope.record(model, torch.ones(2, 4)).to_svg(depth=1)).boxes("layer closed")
    assert f"6 ops each · {sum(each.numel() for each in model.parameters())} params in all" in fold


def test_a_large_count_of_copies_has_separators():
    recording = fusescope.record(nn.Sequential(*[nn.Sequential(nn.Tanh(), nn.ReLU())] * 1200), torch.ones(2))
    assert ">×1,200</text>" in recording.to_svg(1)


@pytest.mark.parametrize("count", [2, 3, 4, 5])
@pytest.mark.parametrize(("left_to_right", "across"), [(False, "x"), (True, "y")])
def test_branches_that_are_as_long_stand_in_the_order_in_which_they_ran(count, left_to_right, across):
    names = ["query", "key", "value", "gate", "skip"][:count]
    layers = {name: nn.Linear(4, 4 + index) for index, name in enumerate(names)}
    model = Body(lambda m, x: torch.cat([getattr(m, name)(x).relu() for name in names], -1), **layers)
    picture = Picture(fusescope.record(model, torch.ones(4)).to_svg(left_to_right=left_to_right))
    texts = [text for text in picture.root.findall(".//{*}text") if text.text in names]
    assert [text.text for text in sorted(texts, key=lambda text: float(text.get(across)))] == names


def test_the_inputs_of_one_layer_are_told_apart():
    layers = {"gate": torch.nn.Linear(4, 4), "join": torch.nn.Bilinear(4, 4, 2), "last": torch.nn.Tanh()}
    model = Body(lambda m, x: m.last(m.join(m.gate(x), x.cos())), **layers)
    recording = fusescope.record(model, torch.ones(3, 4))
    assert re.findall(">(from \\w+|input)<", recording.to_svg(layer="join")) == ["from gate", "from cos"]
    assert re.findall(">(from \\w+|input)<", recording.to_svg(layer="last")) == ["input"]
