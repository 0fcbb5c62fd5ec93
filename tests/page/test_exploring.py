"""The HTML export in a real browser, with real clicks, keys and touches."""

from pathlib import Path

import pytest
import torch
from selenium.webdriver import Keys
from selenium.webdriver.common.actions.action_builder import ActionBuilder
from selenium.webdriver.common.actions.pointer_input import PointerInput
from selenium.webdriver.common.actions.wheel_input import ScrollOrigin
from support import Body, Graph, run, script
from torch import nn

import fusescope


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.norm = nn.Conv2d(8, 8, 3, padding=1, bias=False), nn.BatchNorm2d(8)

    def forward(self, x):
        return x + torch.relu(self.norm(self.conv(x)))  # the block's own line


@pytest.fixture(scope="module")
def recording():
    blocks = nn.Sequential(*(Block() for _ in range(4)))
    model = Body(lambda m, x: m.head(m.blocks(x).mean((2, 3))), blocks=blocks, head=nn.Linear(8, 5)).eval()
    with torch.no_grad():
        return fusescope.record(model, torch.randn(1, 8, 10, 10))


@pytest.fixture
def page(reader, recording):
    recording.export("net.html", depth=1)
    reader.open("net.html")
    return reader


def crumbs(page):
    return page.text("#crumbs").split(" › ")


def test_the_picture_stays_in_the_middle_when_its_room_shrinks(page):
    before = page.place()["x"]
    page.driver.execute_async_script(
        "const canvas = document.querySelector('#canvas');"
        "canvas.style.width = `${canvas.clientWidth - 300}px`;"
        "requestAnimationFrame(() => requestAnimationFrame(arguments[0]));"
    )
    assert page.place()["x"] == pytest.approx(before - 150, abs=1)


def test_one_goes_into_a_layer_and_back_by_every_way(page):
    page.double_click("blocks")
    assert crumbs(page) == ["Overview", "Body", "blocks"]
    page.double_click("blocks.0–3")
    assert crumbs(page)[-1] == "blocks.0"
    assert {"conv2d 3×3", "batch_norm", "relu", "add"} <= set(page.labels())
    page.driver.back()
    assert crumbs(page)[-1] == "blocks"
    page.button("#layers", "blocks.2").click()
    assert crumbs(page)[-1] == "blocks.2"
    page.the("#up").click()
    assert (crumbs(page)[-1], page.text("#details h2")) == ("blocks", "blocks.2")
    page.button("#crumbs", "Overview").click()
    assert crumbs(page) == ["Body"]


def test_a_shared_picture_has_the_details_of_the_layer_that_it_is_shown_for(page, recording):
    page.the("#find").send_keys("blocks.3.conv", Keys.ENTER)
    page.click("relu")
    details = page.text("#details")
    assert "Op in blocks.3" in details
    assert "the block's own line" in page.text("#details pre .current")
    assert page.driver.current_url.endswith(f"#node-{Graph.of(recording).op('relu', 3)['id']}")


def test_a_link_leads_to_its_node(page, recording):
    page.open("net.html", f"#node-{Graph.of(recording).op('conv2d', 1)['id']}")
    assert crumbs(page)[-1] == "blocks.1"
    assert "conv2d 3×3" in page.text("#sheet .selected")
    assert "FLOPs\n115K" in page.text("#details")  # 2 × 8·8·9 × 100
    page.open("net.html", "#node-999999")
    assert "no node 999999" in page.text("#details")


def test_find_lists_and_steps_through_what_fits(page):
    page.press("/", "batch_norm")
    assert page.text("#found-tab") == "Found (4)"
    page.press(Keys.ENTER, Keys.ENTER)
    assert crumbs(page)[-1] == "blocks.1"
    page.the("#find").send_keys("!")
    assert "Nothing" in page.text("#found")


def test_boxes_and_the_tree_are_coloured_and_numbered_by_cost(page):
    page.double_click("blocks")
    page.choose("#colour", "Colour by FLOPs")
    assert page.text("#sheet .figure") == "461K for all 4"
    assert page.text("#layers .current .cost") == "461K"
    page.the("#up").click()
    fills = [page.label(name).find_element("xpath", "../*[@class='body']") for name in ("blocks", "linear")]
    assert len({fill.value_of_css_property("fill") for fill in fills}) == 2
    assert "FLOPs" in page.text("#scale")


def test_unknown_flops_are_not_zero(reader):
    fusescope.record(Body(lambda _, x: torch.linalg.inv(x).sin()), torch.eye(3)).export("net.html", color_by="flops")
    reader.open("net.html")
    assert [figure.text for figure in reader.all("#sheet .figure")] == ["unknown"]


def test_a_fusion_has_its_reason_and_its_before_and_after(page):
    page.the("#series-tab").click()
    page.button("#series", "conv + bn + relu").click()
    assert "in place of 3 ops" in page.text("#details")
    before, after = (figure.text for figure in page.all("#details svg"))
    assert "batch_norm" in before.splitlines()
    assert "conv2d 3×3 + batch_norm + relu" in after.splitlines()
    assert "conv + bn + relu" in page.text("#sheet .fusion.selected")
    page.press(Keys.ESCAPE)
    page.click("conv + bn + relu")
    assert page.text("#details h2") == "conv + bn + relu"
    page.choose("#look", "Fused")
    assert "batch_norm" not in page.labels()


def test_a_fusion_says_what_to_write(reader):
    fusescope.record(Body(lambda _, x: x * x.sigmoid()), torch.ones(3)).export("net.html")
    reader.open("net.html")
    reader.the("#series-tab").click()
    assert "F.silu(x)" in reader.text("#series")
    reader.button("#series", "silu").click()
    assert reader.text("#details pre") == "F.silu(x)"
    assert "test_exploring.py:" in reader.text("#details")


def test_a_blocked_fusion_says_why(reader):
    fusescope.record(Block().train(), torch.randn(2, 8, 4, 4)).export("net.html")
    reader.open("net.html")
    reader.the("#series-tab").click()
    reader.button("#series", "conv-bn").click()
    assert "eval()" in reader.text("#details")


def test_both_themes_colour_the_picture(page):
    def colours():
        return [page.the(part).value_of_css_property("fill") for part in ("#sheet rect", "#sheet text")]

    assert colours() == ["rgb(255, 255, 255)", "rgb(27, 34, 48)"]
    page.the("#theme").click()
    assert colours() == ["rgb(23, 27, 34)", "rgb(233, 237, 244)"]


def test_the_keyboard_alone_selects_enters_leaves_and_zooms(page):
    page.press(Keys.DOWN)
    assert page.text("#details h2") == "blocks"
    page.press(Keys.ENTER, Keys.DOWN, Keys.ENTER, Keys.DOWN, Keys.DOWN)
    assert page.text("#details h2") == "blocks.0.norm"
    page.press(Keys.BACKSPACE)
    assert crumbs(page)[-1] == "blocks"
    width = page.place()["width"]
    page.press("+")
    assert page.place()["width"] == pytest.approx(width * 1.25)


def test_dragging_pans_and_the_wheel_zooms_about_the_pointer(page):
    start = page.place()
    page.act().drag_and_drop_by_offset(page.label("blocks"), 70, -30).perform()
    assert (page.place()["x"] - start["x"], page.place()["y"] - start["y"]) == pytest.approx((70, -30), abs=1)
    assert page.all("#sheet .selected") == []

    def middle():
        box = page.label("blocks").rect
        return box["x"] + box["width"] / 2

    before = middle()
    origin = ScrollOrigin.from_element(page.label("blocks"))
    page.act().key_down(Keys.CONTROL).scroll_from_origin(origin, 0, -20).key_up(Keys.CONTROL).perform()
    assert page.place()["width"] > start["width"] * 1.1
    assert middle() == pytest.approx(before, abs=8)


def test_two_fingers_zoom_and_a_double_tap_goes_inside(page):
    width = page.place()["width"]
    touches = ActionBuilder(page.driver, duration=0)
    for name, start, end in (("thumb", 450, 425), ("finger", 550, 575)):
        finger = touches.add_pointer_input("touch", name)
        finger.create_pointer_move(0, start, 400, "viewport")
        finger.create_pointer_down(button=0)
        finger.create_pointer_move(0, end, 400, "viewport")
        finger.create_pointer_up(0)
    touches.perform()
    assert page.place()["width"] == pytest.approx(width * 1.5, rel=0.02)

    taps = ActionBuilder(page.driver, mouse=PointerInput("touch", "one"), duration=0)
    taps.pointer_action.move_to(page.label("blocks")).pointer_down().pointer_up().pointer_down().pointer_up()
    taps.perform()
    assert crumbs(page)[-1] == "blocks"


def test_names_and_source_lines_stay_text(reader):
    nasty = "</script><!--<script><img src=x onerror=alert(1)>&amp;\"'"
    source = f"""
        class Net(nn.Module):
            def __init__(self):
                super().__init__()
                self.add_module({nasty!r}, nn.Sequential(nn.Linear(2, 2), nn.Tanh()))
            def forward(self, x):
                return next(self.children())(x).sin()  # {nasty}
    """
    run("export", script(source, "<b>net.py"), "--input", "2", "-o", "net.html", "--caption", nasty)
    reader.open("net.html")
    assert nasty in reader.labels()
    assert nasty in reader.text("#layers")
    assert nasty in reader.text("#remarks")
    reader.click("sin")
    assert nasty in reader.text("#details pre")
    assert "<b>net.py:8" in reader.text("#details")
    assert (len(reader.all("script")), reader.all("img")) == (2, [])


def test_the_page_says_that_it_quotes_source_and_can_be_made_without(page, recording):
    assert "quotes the source code" in page.text("#remarks")
    recording.save("net.fsr")
    run("export", "net.fsr", "-o", "bare.html", "--no-source")
    assert "own line" not in Path("bare.html").read_text()
    assert Path("bare.html").read_text() == recording.to_html(source=False)
    page.open("bare.html")
    assert "quotes none" in page.text("#remarks")


def test_a_notebook_shows_it_in_a_sandbox_over_the_svg(reader, recording):
    Path("notebook.html").write_text(f"<!doctype html><meta charset=utf-8>{recording._repr_html_()}")
    reader.open("notebook.html")
    assert reader.the("img").get_property("naturalWidth") > 100
    reader.driver.switch_to.frame(reader.the("iframe"))
    reader.button("#layers", "blocks").click()
    assert crumbs(reader)[-1] == "blocks"
    assert (
        reader.driver.execute_script("try { return parent.document.title } catch (e) { return e.name }")
        == "SecurityError"
    )


def test_levels_past_the_limit_are_left_out_and_the_page_says_so(reader):
    def many(_, x):
        for step in range(25_000):
            x = x + step
        return x

    with pytest.warns(UserWarning, match="To stay under 8 MB"):
        model = Body(lambda m, x: m.big(m.small(x)), small=Block().eval(), big=nn.Sequential(Body(many), nn.Tanh()))
        fusescope.record(model, torch.randn(1, 8, 2, 2)).export("net.html", depth=1)
    assert Path("net.html").stat().st_size < 8e6
    reader.open("net.html")
    assert "leaves out what is more than 2 levels deep" in reader.text("#remarks")
    reader.double_click("big")
    reader.double_click("big.0")
    assert "25,000 ops" in reader.text("#details")
