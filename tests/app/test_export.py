"""Each format, read by a program that is not ours."""

import itertools
import json
import os
import re
import resource
import subprocess
import xml.etree.ElementTree as ET
from pathlib import Path

import pytest
import torch
from PIL import Image
from support import Body, run
from torch import nn

import fusescope

RESNET = Path(__file__).parents[1] / "fixtures" / "format-1.fsr"


def export(name, *options, **run_options):
    run("export", RESNET, "-o", name, *options, **run_options)
    return Path(name)


def groups(svg, kind):
    return [group for group in ET.parse(svg).findall(".//{*}g") if group.get("class") == kind]


def laid_out_by_dot(path):
    done = subprocess.run(["dot", "-Tjson", path], capture_output=True, check=True)
    assert done.stderr == b""
    return json.loads(done.stdout)


@pytest.mark.parametrize(("depth", "ops", "closed"), [("0", 0, 1), ("1", 7, 4), ("2", 7, 8), ("all", 69, 0)])
def test_depth_decides_what_is_open(depth, ops, closed):
    svg = export("net.svg", "--depth", depth, "--no-fold")
    assert (len(groups(svg, "op")), len(groups(svg, "layer closed"))) == (ops, closed)


def test_dot_has_nested_clusters_and_one_edge_into_a_closed_layer():
    graph = laid_out_by_dot(export("net.dot", "--depth", "2", "--no-fold"))
    root, *stages = [each for each in graph["objects"] if each["name"].startswith("cluster")]
    assert root["subgraphs"] == [stage["_gvid"] for stage in stages]
    assert len(stages) == 4
    assert len(graph["edges"]) == 7 + 8 + 1  # A chain, although each block reads its input twice.


def test_svg_has_unique_ids_and_no_outside_resources():
    svg = export("net.svg", "--depth", "all", "--fusions", "--tensors")
    ids = [element.get("id") for element in ET.parse(svg).iter() if element.get("id")]
    assert len(ids) == len(set(ids)) > 69
    assert svg.read_text().count("http") == 1  # The namespace.
    subprocess.run(["rsvg-convert", svg, "-o", "net.png"], check=True)


def test_png_shows_what_svg_shows():
    subprocess.run(["rsvg-convert", "--zoom=2", export("net.svg"), "-o", "from-svg.png"], check=True)
    ours, theirs = (Image.open(path).convert("L").reduce(4) for path in (export("net.png"), "from-svg.png"))
    assert ours.size == theirs.size
    differences = [abs(a - b) for a, b in zip(ours.tobytes(), theirs.tobytes(), strict=True)]
    assert sum(differences) / len(differences) < 2


def test_a_png_that_would_be_huge_is_scaled_down_with_a_warning():
    fusescope.record(nn.Sequential(*[nn.Tanh()] * 900), torch.ones(1)).save("long.fsr")
    assert "scaled down" in run("export", "long.fsr", "-o", "long.png", "--no-fold").stderr
    assert Image.open("long.png").height <= 30000


def test_pdf_is_one_page_with_its_font_inside():
    pdf = export("net.pdf").read_bytes()
    assert pdf.startswith(b"%PDF")
    assert b"/Count 1\n" in pdf
    assert b"/FontFile" in pdf


def test_fusions_are_outlined_or_applied():
    assert (
        len(groups(export("net.svg", "--depth", "all", "--no-fold", "--fusions", "--rules", "conv-bn"), "fusion legal"))
        == 20
    )
    assert (
        len(groups(export("net.svg", "--depth", "all", "--no-fold", "--fused", "--rules", "conv-bn"), "op")) == 69 - 20
    )


def test_json_is_the_whole_recording_whatever_the_view():
    assert export("a.json").read_bytes() == export("b.json", "--depth", "0", "--fused").read_bytes()


@pytest.mark.parametrize("name", ["net.svg", "net.dot", "net.json"])
def test_the_same_bytes_come_out_in_any_locale(name):
    usual = export(name, "--depth", "all").read_bytes()
    assert export(name, "--depth", "all", env=os.environ | {"LC_ALL": "de_DE.UTF-8"}).read_bytes() == usual


def test_markup_in_a_name_or_caption_stays_text():
    hostile = '</text><script>"&amp;\\N'
    model = nn.Sequential()
    model.add_module(hostile, nn.Sequential(nn.ReLU(), nn.Tanh()))
    fusescope.record(model, torch.ones(1)).save("net.fsr")
    for name in ("net.svg", "net.dot"):
        run("export", "net.fsr", "-o", name, "--depth", "all", "--caption", hostile + "\x01")
    subprocess.run(["dot", "-Tsvg", "net.dot", "-o", "dot.svg"], check=True)
    for svg in ("net.svg", "dot.svg"):
        assert {hostile, hostile + "\ufffd"} <= {text.text for text in ET.parse(svg).findall(".//{*}text")}


def test_a_failed_export_leaves_the_earlier_file_whole():
    def fill_the_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    Path("net.svg").write_text("earlier")
    assert export("net.svg", status=1, preexec_fn=fill_the_disk).read_text() == "earlier"
    assert os.listdir() == ["net.svg"]


@pytest.mark.parametrize("body", [lambda x: x.unbind(), lambda x: [x[row].sin().cos() for row in range(12)]])
def test_many_outputs_are_drawn_in_their_order(body):
    picture = fusescope.record(body, torch.ones(12, 2)).to_svg("all", fold=False)
    places = {int(index): float(x) for x, index in re.findall(r'<text x="([\d.]+)"[^>]*>output\[(\d+)\]<', picture)}
    assert sorted(places, key=places.get) == list(range(12))


def test_a_block_whose_reshape_copies_does_not_fold_with_those_that_view():
    blocks = [Body(lambda m, x: m.fc(x.reshape(16)).view(4, 4), fc=nn.Linear(16, 16)) for _ in range(4)]
    svg = fusescope.record(nn.Sequential(*blocks), torch.randn(4, 4).t()).to_svg("all")
    assert (svg.count("(copies)<"), svg.count(">×3<"), svg.count(">×4<")) == (1, 1, 0)


@pytest.mark.parametrize(
    ("call", "label"),
    [
        (lambda x: x + 2, "add 2"),
        (lambda x: torch.add(x, x, alpha=2), "add alpha 2"),
        (lambda x: x.clamp(min=0), "clamp min 0"),
        (lambda x: x.clamp(max=0), "clamp max 0"),
        (lambda x: x.clamp(0, 6), "clamp 0, 6"),
        (lambda x: x.nan_to_num(posinf=5.0), "nan_to_num posinf 5"),
        (lambda x: x**2, "pow 2"),
        (lambda x: torch.pow(2, x), "pow base 2"),
        (lambda x: x * 0.99999, "mul 0.99999"),
        (lambda x: x * 2.0, "mul 2"),
    ],
)
def test_an_ops_label_tells_its_numbers_apart(call, label):
    picture = ET.fromstring(fusescope.record(call, torch.randn(3)).to_svg("all"))
    [box] = [group for group in picture.findall(".//{*}g") if group.get("class") == "op"]
    assert " ".join(text.text for text in box.findall("{*}text")) == label + " [3]"


@pytest.mark.parametrize("option", ["--page=a4", "--theme=print", "--color-by=params"])
def test_a_web_page_warns_of_an_option_that_it_lacks(option):
    assert "A web page has no " + option.split("=")[0] in run("export", RESNET, "-o", "net.html", option).stderr


def test_an_option_that_does_nothing_is_warned_of():
    assert "whole pass" in run("export", RESNET, "-o", "net.csv", "--layer", "layer1").stderr
    assert "--plan is given an empty name" in run("export", RESNET, "-o", "net.svg", "--plan", "").stderr


def svg_texts(svg):
    return [each.text for each in ET.fromstring(svg).findall(".//{*}text")]


def test_a_long_caption_wraps_and_leaves_the_layers_open():
    caption = " ".join(f"word{number}" for number in range(60)) + "\nA second paragraph " + "字" * 150
    plain, captioned = (svg_texts(export("net.svg", *more).read_text()) for more in ([], ["--caption", caption]))
    assert captioned[: len(plain)] == plain
    lines = captioned[len(plain) :]
    assert "".join(lines).replace(" ", "") == re.sub(r"\s", "", caption)
    assert any(line.endswith("word59") for line in lines)
    assert max(map(len, lines)) < 150


def test_an_svg_for_a_page_has_its_size_in_points():
    root = ET.parse(export("net.svg", "--page", "a4")).getroot()
    assert sorted([root.get("width"), root.get("height")]) == ["595pt", "842pt"]


def test_a_file_that_is_cut_off_is_not_drawn_as_a_failed_pass():
    script = "import torch\nfrom torch import nn\nmodel = nn.Sequential(*[nn.Linear(2, 2) for _ in range(3000)])"
    Path("net.py").write_text(script)
    run("record", "net.py", "--input", "2", "-o", "net.fsr")
    data = Path("net.fsr").read_bytes()
    Path("net.fsr").write_bytes(data[: len(data) * 9 // 10])
    run("export", "net.fsr", "-o", "net.svg")
    assert [text for text in svg_texts(Path("net.svg").read_text()) if re.match("the (file|pass)", text)] in (
        ["the file ends here"],
        ["the file ends inside"],
    )


def test_the_legend_of_a_diff_has_the_wires_of_both_sides():
    first, second = (fusescope.record(each, torch.ones(2)) for each in (lambda x: x * 2, lambda x: x * x.sum().item()))
    first.diff(second, "diff.svg")
    assert "escape" in svg_texts(Path("diff.svg").read_text())


def test_wires_share_a_line_only_if_they_share_an_end():
    functions = [torch.sin, torch.cos, torch.tanh, torch.exp, torch.relu, torch.abs, torch.neg]

    def body(x):
        first = last = [function(x) for function in functions]
        for turn in range(5):
            last = [functions[(i + turn) % 7](last[i]) + first[i] for i in range(7)]
        return last

    fusescope.record(body, torch.ones(2)).export("net.svg", fold=False)
    levels = []  # Each level stretch, with the places where its wire begins and ends.
    for wire in groups("net.svg", "edge data"):
        steps = [
            (step, tuple(map(float, re.findall(r"-?[\d.]+", numbers)[-2:])))
            for step, numbers in re.findall(r"([A-Z])([^A-Z]*)", wire.find("{*}path").get("d"))
        ]
        ends = {a for (_, a), (step, _) in itertools.pairwise(steps) if step == "M"} | {steps[0][1], steps[-1][1]}
        for (_, a), (step, b) in itertools.pairwise(steps):
            if step == "L" and a[1] == b[1] and a[0] != b[0]:
                levels.append((a[1], *sorted([a[0], b[0]]), ends))
    assert len(levels) > 7
    for (y, left, right, ends), (other_y, other_left, other_right, other_ends) in itertools.combinations(levels, 2):
        assert y != other_y or right <= other_left or other_right <= left or ends & other_ends


def test_dtypes_have_different_greys_in_print():
    svg = fusescope.record(lambda x: x.sin().half().cos(), torch.ones(2)).to_svg(color_by="dtype", theme="print")
    assert len(set(re.findall(r'<rect[^>]* fill="(#\w+)"', svg.partition('id="legend"')[2]))) == 2


def test_a_fold_says_in_how_many_copies_an_op_was_added():
    for count in (2, 5):
        blocks = [nn.Sequential(nn.Linear(4, 4), nn.Tanh()) for _ in range(count)]
        fusescope.record(nn.Sequential(*blocks), torch.ones(1, 4)).save(f"{count}.fsr")
    run("diff", "2.fsr", "5.fsr", "--depth=all", "-o", "diff.svg")
    assert "added in 3 of 5" in Path("diff.svg").read_text()
