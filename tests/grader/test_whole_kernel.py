"""Lab 6.3: the batched GEMM's host API and the recorded timelines."""

from itertools import pairwise

import pytest
import torch

from answers.day6.gemm_final import batched_gemm
from cutecamp_tools import record
from cutecamp_tools.figures.day6.whole_kernel_figures import stamps


def zeros(*shape):
    return torch.zeros(shape, dtype=torch.half)


def operands(batches=2, m=5, n=16, k=8):
    shapes = {"a": (m, k), "b": (n, k), "bias": (n,), "out": (m, n)}
    return {name: zeros(batches, *shape) for name, shape in shapes.items()}


@pytest.mark.parametrize(
    ("changes", "rule"),
    [
        ({"bias": None}, "bias must be a dense"),
        ({"bias": zeros(2, 16).float()}, "a and bias must both be float16"),
        ({"a": zeros(5, 8)}, r"must be \(L, M, K\)"),
        ({"out": zeros(3, 5, 16)}, r"must be \(L, M, K\)"),
        (operands(m=0), "at least 1"),
        (operands(k=12), "multiples of 8"),
        ({"b": zeros(2, 8, 16).mT}, "b must have a last stride of 1"),
        ({"b": zeros(1, 16, 8).expand(2, -1, -1)}, "positive multiples"),
        ({"a": zeros(2, 5, 12)[:, :, :8]}, "positive multiples"),
        ({"a": zeros(2, 5, 16)[:, :, 4:12]}, "a must start at an address"),
        ({}, "same CUDA device"),
    ],
)
def test_a_refusal_names_the_rule(changes, rule):
    with pytest.raises(ValueError, match=rule):
        batched_gemm(**operands() | changes)


def recorded(design):
    return stamps(record.entry("studies", "ping-pong")["data"]["clocks"][design])


def test_in_ping_pong_each_epilogue_lies_under_the_next_mainloop():
    for this, following in pairwise(recorded("ping-pong")):
        assert following.consumer != this.consumer
        assert following.mainloop_begins < this.epilogue_begins
        assert this.epilogue_ends < following.mainloop_ends


def test_cooperative_consumers_store_at_the_same_time():
    tiles = recorded("cooperative")
    for one, other in zip(tiles[::2], tiles[1::2], strict=True):
        assert one.tile == other.tile
        assert one.epilogue_begins < other.epilogue_ends
        assert other.epilogue_begins < one.epilogue_ends
