"""What the page shows of torch.compile and of a training step."""

from pathlib import Path

from support import run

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
