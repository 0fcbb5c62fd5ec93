import pytest
import torch


@pytest.fixture(autouse=True)
def in_inference():
    torch.compiler.reset()
    torch.manual_seed(0)
    with torch.no_grad():
        yield
