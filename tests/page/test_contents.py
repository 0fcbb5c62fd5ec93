"""What the HTML export holds, which needs no browser to check."""

import html
import json
import re
from pathlib import Path

import corpus
import pytest
import torch
from torch import nn

import fusescope


def recorded(name, **more):
    with torch.no_grad():
        return fusescope.record(*corpus.build(name, **more))


def data_of(page):
    return json.loads(re.search(r'id="data">(.*?)</script>', page, re.DOTALL)[1])


def texts_of(svg):
    return [html.unescape(text) for text in re.findall(r"<text[^>]*>([^<]*)", svg)]


@pytest.mark.parametrize("name", ["transformers:T5ForConditionalGeneration", "torchvision:shufflenet_v2_x0_5"])
def test_a_shared_picture_is_the_one_that_the_layer_would_get_by_itself(name):
    recording = recorded(name)
    shared = data_of(recording.to_html())
    # A style's rules may single out any layer, so with one each layer is laid out by itself.
    apart = data_of(recording.to_html(style={"nodes": [{"match": {"op": "no such op"}, "fill": "red"}]}))

    def pictures(data):
        return {
            place: [each is not None and data["sheets"][each] for each in sheets] for place, sheets in data["insides"]
        }

    def drawn(sheet):
        return sheet and (texts_of(sheet["svg"]), re.findall(r' d="[^"]*"', sheet["svg"]), sheet["homes"])

    assert len(shared["insides"]) > 10
    for place, sheets in pictures(shared).items():
        assert list(map(drawn, sheets)) == list(map(drawn, pictures(apart)[place]))


def test_more_identical_layers_add_no_pictures():
    few, many = (data_of(recorded("transformers:LlamaForCausalLM", num_hidden_layers=n).to_html()) for n in (4, 12))
    assert len(many["sheets"]) == len(few["sheets"])
    assert len(many["insides"]) > 2 * len(few["insides"])


def test_it_names_nothing_to_fetch():
    page = recorded("torchvision:shufflenet_v2_x0_5").to_html(source=False)
    assert set(re.findall(r"https?://[^\"' ]*", page)) == {"http://www.w3.org/2000/svg"}
    assert "default-src 'none'" in page


def test_with_one_layer_it_holds_no_other():
    page = recorded("torchvision:shufflenet_v2_x0_5").to_html(layer="stage3.1")
    assert "stage3.1" in page
    assert "stage2" not in page


def test_show_without_a_display_writes_a_page_that_stays(capsys, monkeypatch, tmp_path):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    path = fusescope.record(nn.Linear(2, 2), torch.ones(2)).show()
    assert str(path) in capsys.readouterr().err
    assert data_of(Path(path).read_text())["title"] == "Linear"
