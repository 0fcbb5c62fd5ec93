"""What the page shows of torch.compile and of a training step."""

from pathlib import Path

import torch
from selenium.webdriver import Keys
from support import Body, run
from torch import nn

import fusescope

FIXTURES = Path(__file__).parents[1] / "fixtures"


def test_a_kernel_has_its_code_and_the_break_its_hint(reader):
    run("export", FIXTURES / "compiled.fsr", "-o", "net.html", "--depth", "all")
    reader.open("net.html")
    assert "torch.cond" in reader.text("#details")
    assert len(reader.all("#sheet .break")) == 1
    reader.act().click(reader.the("#sheet .kernel text")).perform()
    assert reader.text("#details h2").startswith("cpp_fused")
    assert 'extern "C"' in reader.text("#details pre")


def test_the_memory_chart_leads_to_its_ops(reader):
    run("export", FIXTURES / "step.fsr", "-o", "net.html")
    reader.open("net.html")
    assert "optimizer state" in reader.text("#details .key")
    reader.the("#details .chart > div").click()
    assert "aten::linear" in reader.text("#details")


def step():
    frozen = nn.Sequential(nn.Linear(8, 8), nn.Tanh()).requires_grad_(False)
    layers = {"frozen": frozen, "first": nn.Linear(8, 8), "last": nn.Linear(8, 16), "act": nn.ReLU()}
    model = Body(lambda m, x: m.act(m.last(m.first(m.frozen(x)))), **layers)
    fusescope.record(model, torch.ones(3, 8), backward=True, dims="batch").export("net.html", 1, color_by="flops")


def test_a_box_has_the_cost_of_the_phase_that_is_drawn(reader):
    step()
    reader.open("net.html")
    forward = 2 * 3 * 8 * 16
    assert [each.text for each in reader.all("#sheet .figure")][-1] == str(forward)
    reader.choose("#look", "Backward")
    assert "1.54K" in reader.labels()  # Twice that.


def test_finding_a_backward_op_turns_to_the_backward_pass(reader):
    step()
    reader.open("net.html")
    reader.the("#find").send_keys("threshold_backward", Keys.ENTER)
    assert "threshold_backward" in reader.text("#sheet .selected")
    address = reader.driver.current_url
    reader.driver.back()
    assert "threshold_backward" not in reader.labels()
    reader.open("net.html", address[address.index("#") :])
    assert "threshold_backward" in reader.text("#sheet .selected")
    reader.the("#find").clear()
    reader.the("#find").send_keys("frozen.1", Keys.ENTER)
    assert "fusing" not in reader.text("#crumbs")


def test_a_shape_with_named_axes_is_found_as_it_is_drawn(reader):
    step()
    reader.open("net.html")
    for query in ("batch×16", "3x16", "16×8"):
        reader.the("#find").clear()
        reader.the("#find").send_keys(query)
        assert "last" in reader.text("#found")


def test_an_ops_details_count_its_nans(reader):
    fusescope.record(torch.log, torch.tensor([-1.0, 0.0, 1.0]), stats=True).export("net.html")
    reader.open("net.html")
    reader.click("log")
    assert "1 NaN, 1 infinite" in reader.text("#details")


def test_a_page_of_a_frozen_layer_has_no_backward_pass(reader):
    model = nn.Sequential(nn.Sequential(nn.Linear(8, 8), nn.Tanh()).requires_grad_(False), nn.Linear(8, 8))
    fusescope.record(model, torch.ones(3, 8), backward=True).export("net.html", layer="0")
    reader.open("net.html")
    assert "tanh" in reader.labels()
    assert "Backward" not in reader.text("#look")
