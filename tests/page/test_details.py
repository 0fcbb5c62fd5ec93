"""That the details, Find and the address speak of what the reader sees."""

from pathlib import Path

import pytest
import torch
from selenium.webdriver import Keys
from support import Body, run
from torch import nn

import fusescope


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.fc, self.gain = nn.Linear(8, 8), nn.Parameter(torch.ones(8))

    def forward(self, x):
        return x + self.fc(x) * self.gain.sqrt()


def blocks():
    return nn.Sequential(*[Block() for _ in range(5)]).eval()


@pytest.fixture
def stem(reader):
    layers = {"conv": nn.Conv2d(3, 4, 1), "bn": nn.BatchNorm2d(4), "act": nn.ReLU()}
    model = Body(lambda m, x: {"scores": m.act(m.bn(m.conv(x))).mean((2, 3))}, **layers).eval()
    fusescope.record(model, torch.ones(2, 3, 5, 5)).export("net.html")
    reader.open("net.html")
    return reader


def test_the_box_of_the_first_nan_leads_to_the_copy_that_made_it(reader):
    model = blocks()
    model[2].gain.data[0] = -1
    fusescope.record(model, torch.ones(4, 8), stats=True).export("net.html")
    reader.open("net.html")
    reader.click("the first NaN")
    assert "Op in 2" in reader.text("#details")
    assert "1 NaN" in reader.text("#details")
    reader.click("output")
    assert "output: 32 NaN" in reader.text("#details")


@pytest.mark.parametrize("gain", [-1, float("nan")])
def test_the_warning_of_a_nan_leads_to_its_layer(reader, gain):
    model = blocks()
    model[2].gain.data[0] = gain
    fusescope.record(model, torch.ones(4, 8), stats=True).export("net.html", 1)
    reader.open("net.html")
    reader.button("#remarks", "Show where").click()
    assert "Op in 2" in reader.text("#details")


def test_the_warning_of_axes_that_clash_leads_to_their_op(reader):
    fusescope.record(lambda x: x.sin() + x.t(), torch.ones(3, 3), dims="batch,seq").export("net.html")
    reader.open("net.html")
    reader.button("#remarks", "Show where").click()
    assert "aten::add" in reader.text("#details")


def test_the_warning_of_a_failed_pass_leads_to_its_op(reader):
    model = nn.Sequential(nn.Linear(8, 4), nn.Sequential(nn.ReLU(), nn.Linear(5, 2)))
    with pytest.raises(RuntimeError) as raised:
        fusescope.record(model, torch.ones(2, 8))
    raised.value.recording.export("net.html", 1)
    reader.open("net.html")
    reader.button("#remarks", "Show where").click()
    assert "Op in 1.1" in reader.text("#details")


def test_many_inputs_hide_neither_the_output_nor_its_nans(reader):
    features = {f"feature_{i}": torch.full((2,), -1.0) for i in range(30)}
    fusescope.record(lambda given: sum(given.values()).log(), (features,), stats=True).export("net.html")
    reader.open("net.html")
    assert "output: 2 NaN" in reader.text("#details")


def test_a_fold_gives_the_cost_of_all_its_copies_and_of_one(reader):
    fusescope.record(blocks(), torch.ones(4, 8)).export("net.html", 2)
    reader.open("net.html")
    reader.click("linear")
    flops = [each.text for each in reader.all("#details dd") if each.text in ("2.56K", str(2 * 4 * 8 * 8))]
    assert flops == ["2.56K", "512"]


@pytest.mark.parametrize("backward", [False, True])
def test_a_loop_has_the_cost_of_what_is_drawn_in_it(reader, backward):
    def body(m, x):
        for _ in range(6):
            x = m.fc(x).tanh()
        return x

    fusescope.record(Body(body, fc=nn.Linear(8, 8)), torch.ones(4, 8), backward=backward).export("net.html", 1)
    reader.open("net.html")
    for label in ("linear", "loop"):
        reader.click(label)
        assert "3.07K" in reader.text("#details")  # 6 × 512
        assert (", FORWARD" in reader.text("#details")) == backward
    assert "copies" not in reader.text("#details")


def test_a_fold_that_fills_its_container_stands_for_its_copies(reader):
    model = Body(lambda m, x: m.head(m.blocks(x)), blocks=blocks(), head=nn.Linear(8, 2))
    fusescope.record(model, torch.ones(4, 8)).export("net.html", 2)
    reader.open("net.html")
    reader.click("blocks.0–4")
    assert reader.text("#details h2") == "blocks.0"
    assert "COST OF ALL 5" in reader.text("#details")


def test_a_fusion_has_its_caveat_one_place_and_an_address(stem):
    stem.the("#series-tab").click()
    assert stem.text("#series .name .muted") == "conv"
    stem.the("#series .name").click()
    for _ in range(2):
        assert "turns NaN into 0" in stem.text("#details")
        assert stem.text("#details .muted") == "In conv"
        assert stem.all("#sheet .fusion.selected")
        address = stem.driver.current_url
        stem.open("net.html", address[address.index("#") :])
    stem.driver.refresh()
    assert stem.text("#details h2") == "conv + bn + relu"


@pytest.mark.parametrize(
    ("query", "op"),
    [
        ("scores", "mean"),
        ("bn.running_var", "batch_norm"),
        ("torch.Size([2, 4, 5, 5])", "conv2d"),
        ("bn + relu", "conv2d"),
        ("torch.Size([2, 4])", "mean"),
        ("torch.Size([2, 3, 5, 5])", "conv2d"),
        ("(2, 3)", "conv2d"),  # The first op of that line
    ],
)
def test_find_takes_what_is_on_screen(stem, query, op):
    stem.the("#find").send_keys(query, Keys.ENTER)
    assert stem.text("#details h2") == f"aten::{op}"


def test_a_link_to_a_later_op_of_a_fusion_stays_one(stem):
    stem.click("batch_norm")
    address = "#fusion-" + stem.driver.current_url.rpartition("-")[2]
    stem.open("net.html", address)
    assert stem.driver.current_url.endswith(address)
    assert stem.text("#details h2") == "conv + bn + relu"


def test_keys_work_after_a_menu(stem):
    stem.choose("#look", "With fusions marked")
    stem.the("#look").send_keys("f", "t")
    assert stem.the("#look").get_property("value") == "With fusions marked"
    assert stem.all("html.dark")


def test_print_has_the_whole_picture_in_light_colours(stem):
    stem.press("t", "+", "+", "+", "+", "+", "+")
    stem.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"media": "print"})
    try:
        place = stem.the("#sheet svg").rect
        assert 0 <= place["x"] < place["x"] + place["width"] <= stem.the("body").rect["width"]
        assert stem.the("body").value_of_css_property("color") == "rgba(27, 34, 48, 1)"
    finally:
        stem.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"media": ""})


def test_a_changed_op_says_what_changed_and_the_page_may_keep_the_source_back(reader):
    before, after = (fusescope.record(Body(lambda m, x, n=n: x.clamp(max=n) + 1), torch.ones(4)) for n in (2, 3))
    before.save("before.fsr")
    after.save("after.fsr")
    run("diff", "before.fsr", "after.fsr", "-o", "command.html", "--no-source")
    before.diff(after, "python.html", source=False)
    before.diff(after, "net.html")
    assert ["x.clamp(max=n)" in Path(f"{name}.html").read_text() for name in ("command", "python", "net")] == [0, 0, 1]
    reader.open("net.html")
    reader.act().click(reader.the("#sheet .op text")).perform()
    assert "2 → 3" in reader.text("#details")


def test_an_op_beyond_the_list_of_changes_says_what_changed(reader):
    def record(most):
        layers = [Body(lambda m, x, n=n: x.clamp(max=most + n).tanh()) for n in range(70)]
        return fusescope.record(nn.Sequential(*layers), torch.ones(4))

    record(1000).diff(record(2000), "net.html")
    reader.open("net.html")
    reader.the("#find").send_keys("aten::clamp", Keys.SHIFT, Keys.ENTER)
    assert "1069 → 2069" in reader.text("#details")
