import re
from operator import mul
from pathlib import Path

import pytest
import torch

from cutecamp_kernels import evt
from cutecamp_tools.figures.style import png
from cutecamp_tools.trees import draw_tree

pytestmark = pytest.mark.slow

PAGE = (Path(__file__).parents[3] / "docs/evt.md").read_text(encoding="utf-8")


def test_the_examples_are_right():
    torch.manual_seed(0)
    names = {"__name__": __name__}
    exec("\n".join(re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)), names)
    product = names["x"].float() @ names["weight"].float().T
    y = torch.nn.functional.gelu(product + names["bias"], approximate="tanh")
    expected = {"out": y, "amax": y.abs().max()[None], "gradient": product * (names["saved"] > 0)}
    for name, exact in expected.items():
        torch.testing.assert_close(names[name].float(), exact, rtol=1e-3, atol=1e-3)
    assert "wgmma" in names["code"].ptx


def test_a_drawing_shows_a_shared_subtree_once_with_its_type():
    shared = evt.Tree(evt.AuxStore("copy"), evt.AuxLoad("x"))
    matrix = torch.ones(8, 8).half()
    figure = draw_tree(evt.Tree(evt.Compute(mul), shared, shared), x=matrix, copy=matrix)
    labels = [text.get_text() for text in figure.axes[0].texts if text.get_text()]
    boxes = ["AuxLoad\n'x'", "AuxStore\n'copy'", "Compute\nmul"]
    assert labels == [*(f"{box}\n→ FP16" for box in boxes), "D"]
    assert png(figure).startswith(b"\x89PNG")
