"""Style files, themes, and styling from Python."""

import json
import re
import subprocess
import xml.etree.ElementTree as ET
from collections import OrderedDict
from pathlib import Path

import pytest
import torch
from support import run
from torch import nn

import fusescope

STYLE = """{
  // Later rules win.
  "theme": "dark", "font": "DejaVu Sans", "caption": "Figure 1",
  "nodes": [
    {"match": {"kind": "op"}, "fill": "#111"},
    {"match": {"op": "aten::conv*"}, "fill": "#ff0000", "shape": "box", "label": "{class} {{{settings}}}\\n{shape}"},
    {"match": {"path": "head.*", "class": "ReLU"}, "line": "blue", "graphviz": {"peripheries": 2}}
  ],
  "edges": [{"match": {"shape": "1×4×*"}, "line": "#00ff00", "width": 3, "label": "{dtype}"}]
}"""


@pytest.fixture
def recording():
    layers = OrderedDict(stem=nn.Conv2d(3, 4, 3), norm=nn.BatchNorm2d(4), head=nn.Sequential(nn.Flatten(), nn.ReLU()))
    recording = fusescope.record(nn.Sequential(layers).eval(), torch.ones(1, 3, 4, 4))
    recording.save("net.fsr")
    return recording


def parts(svg, kind, tag):
    return [group.find("{*}" + tag) for group in ET.fromstring(svg).findall(".//{*}g") if group.get("class") == kind]


def texts(svg):
    return [text.text for text in ET.fromstring(svg).findall(".//{*}text")]


@pytest.mark.parametrize("encode", [str.encode, lambda text: text.replace("\n", "\r\n").encode("utf-8-sig")])
def test_a_style_file_sets_colours_shapes_and_labels(recording, encode):
    Path("style.json").write_bytes(encode(STYLE))
    svg = recording.to_svg("all", style="style.json")
    boxes = parts(svg, "op", "rect")
    assert [box.get("fill") for box in boxes] == ["#ff0000", "#111111", "#111111", "#111111"]
    assert (boxes[0].get("rx"), boxes[3].get("stroke")) == ("0", "#0000ff")
    assert {"Conv2d {3→4}", "1×4×2×2", "Figure 1"} <= set(texts(svg))
    assert texts(svg).count("float32") == 2
    assert {
        wire.get("stroke-width") for wire in parts(svg, "edge data", "path") if wire.get("stroke") == "#00ff00"
    } == {"3"}
    assert "'DejaVu Sans'" in ET.fromstring(svg).get("font-family")


def test_dot_gets_the_style_and_its_own_attributes(recording):
    Path("style.json").write_text(STYLE)
    dot = subprocess.run(
        ["dot", "-Tjson"], input=recording.to_dot("all", style="style.json").encode(), capture_output=True
    )
    assert dot.stderr == b""
    graph = json.loads(dot.stdout)
    assert [each["color"] for each in graph["objects"] if each.get("peripheries") == "2"] == ["#0000ff"]
    assert [edge["label"] for edge in graph["edges"] if edge["color"] == "#00ff00"] == ["float32"] * 2


@pytest.mark.parametrize(
    ("old", "new", "line", "expected"),
    [
        ('"#111"}', '"#111"', 6, "commas"),
        ('"#ff0000"', '"#ff00"', 6, "not a colour"),
        ('"shape": "box"', '"shape": "star"', 6, "box, rounded, pill"),
        ("{class}", "{klass}", 6, "{klass}"),
        ('"path"', '"pth"', 7, "'pth' means nothing"),
        ('"kind": "op"', '"kind": "ops"', 5, "layer, op, tensor"),
        ('"peripheries"', '"a] b ["', 7, "Graphviz attribute"),
        ('"width": 3', '"width": "3"', 9, "width"),
        ('"dark"', '"sepia"', 3, "light, dark, print"),
        ('"DejaVu Sans"', "\"x' onload='y\"", 3, "font"),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_a_mistake_is_reported_with_its_line(recording, old, new, line, expected, encoding):
    Path("style.json").write_text(STYLE.replace(old, new), encoding)
    message = run("export", "net.fsr", "-o", "net.svg", "--style", "style.json", status=1).stderr
    assert f"style.json, line {line}:" in message
    assert expected in message


def test_python_functions_style_each_node_and_edge(recording):
    def node_style(node):
        return {"fill": "#abcdef", "label": node["class"]} if node["kind"] == "op" and node["flops"] else None

    def edge_style(edge):
        return {"line": "#123456"} if edge["to"]["name"] == "aten::relu" else None

    for fused in (False, True):
        svg = recording.to_svg("all", node_style=node_style, edge_style=edge_style, fused=fused)
        assert [box.get("fill") == "#abcdef" for box in parts(svg, "op", "rect")] == [True] + [False] * (3 - fused)
        assert "Conv2d" in texts(svg)
        assert [wire.get("stroke") for wire in parts(svg, "edge data", "path")].count("#123456") == 1


def luminance(colour):
    channels = [int(colour[i : i + 2], 16) / 255 for i in (1, 3, 5)]
    linear = [c / 12.92 if c <= 0.04045 else ((c + 0.055) / 1.055) ** 2.4 for c in channels]
    return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2]


@pytest.mark.parametrize("theme", ["light", "dark", "print"])
def test_text_in_every_theme_has_the_contrast_that_wcag_asks_for(theme):
    run("export", "example:transformer", "-o", "net.svg", "--depth", "all", "--theme", theme)
    ops = [group for group in ET.parse("net.svg").findall(".//{*}g") if group.get("class") == "op"]
    pairs = {(op.find("{*}rect").get("fill"), text.get("fill")) for op in ops for text in op.findall("{*}text")}
    assert len(pairs) > 3
    for pair in pairs:
        darker, lighter = sorted(map(luminance, pair))
        assert (lighter + 0.05) / (darker + 0.05) >= 4.5, pair


def test_a_recording_shows_itself_in_a_notebook(recording):
    assert "conv2d 3×3" in texts(recording._repr_svg_())


def test_a_misspelt_option_is_refused(recording):
    with pytest.raises(TypeError, match="hide_views"):
        recording.export("net.svg", hide_view=True)


def test_a_closed_layer_has_the_dtype_of_its_result():
    recording = fusescope.record(nn.Sequential(nn.Sequential(nn.ReLU(), nn.Tanh())), torch.randn(3).double())
    assert ">in float64<" in recording.to_svg(1, style={"nodes": [{"match": {"path": "0"}, "label": "in {dtype}"}]})


@pytest.mark.parametrize(
    ("path", "options", "warns"), [("2", [], True), ("2", ["--no-fold"], False), ("0", [], False), ("*", [], False)]
)
def test_a_rule_for_a_folded_copy_warns(path, options, warns):
    fusescope.record(nn.Sequential(*[nn.Linear(2, 2) for _ in range(4)]), torch.ones(2)).save("net.fsr")
    Path("style.json").write_text(json.dumps({"nodes": [{"match": {"path": path}, "fill": "#ff0000"}]}))
    said = run("export", "net.fsr", "--style", "style.json", "-o", "net.svg", *options).stderr
    assert ("--no-fold" in said, "#ff0000" in Path("net.svg").read_text()) == (warns, not warns)


def test_a_layers_graphviz_attributes_do_not_reach_the_layers_inside(recording):
    dot = recording.to_dot(
        "all", style={"nodes": [{"match": {"kind": "layer", "path": ""}, "graphviz": {"fontsize": 30}}]}
    )
    laid_out = json.loads(
        subprocess.run(["dot", "-Tjson"], input=dot, capture_output=True, text=True, check=True).stdout
    )
    assert [each["fontsize"] for each in laid_out["objects"] if each["name"].startswith("cluster")] == ["30", "11"]


def test_an_edges_label_keeps_its_lines_apart(recording):
    assert "1×3×4×4 float32" in texts(recording.to_svg("all", style={"edges": [{"label": "{shape}\n{dtype}"}]}))


@pytest.mark.parametrize(("theme", "fill", "ink"), [("dark", "#ffe9b3", "#171b22"), ("light", "#000080", "#ffffff")])
def test_a_label_stays_legible_on_a_fill(theme, fill, ink):
    style = {"theme": theme, "nodes": [{"match": {"op": "sin"}, "fill": fill}]}
    svg = fusescope.record(torch.sin, torch.ones(2)).to_svg(style=style)
    assert re.search(f'<text[^>]*fill="{ink}"[^>]*>sin<', svg)


def test_the_legend_names_no_colour_that_the_style_has_replaced():
    recording = fusescope.record(torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.Tanh()), torch.ones(2))
    Path("style.json").write_text('{"nodes": [{"match": {"op": "linear"}, "fill": "red"}]}')
    svg = recording.to_svg(style="style.json")
    assert (">matrix product<" in recording.to_svg(), ">matrix product<" in svg, ">activation<" in svg) == (
        True,
        False,
        True,
    )
