"""The products of a training step, in waves that are whole squares."""

import re
from itertools import pairwise, product

import cutlass
import cutlass.cute as cute
import pytest
import torch
from cutlass import Int32

from cutecamp_kernels import _sum_of_products
from cutecamp_kernels._quick import compile_entry
from cutecamp_kernels._sum_of_products import sum_of_products
from cutecamp_kernels.hopper.config import GemmConfig
from cutecamp_kernels.launch import CompiledEntry, TensorType
from cutecamp_kernels.layer import residual
from cutecamp_kernels.tuned import squares
from cutecamp_tools.compiled import CompiledKernel

HALF = torch.bfloat16


def scheduled(config):
    """A function of the tiles down and across. It returns the tiles of each wave."""

    @cute.jit
    def record(table, m, n, stream):
        order = squares.SquareWaves.create(config, (m, n, Int32(64)), 132)
        for cluster in cutlass.range(order.resident):
            for rank in cutlass.range(config.cluster_size):
                block = rank % config.cluster_m, rank // config.cluster_m, cluster
                work = order.first_work(block)
                while work.valid:
                    row = work.position * config.cluster_size + rank
                    table[row, 0] = work.position // order.resident
                    table[row, 1], table[row, 2] = work.m, work.n
                    work = order.next_work(work, block)

    compiled = CompiledEntry(record, [TensorType(torch.int32, 2, 1, 4), int, int])

    def waves(down, across):
        table = torch.full((down * across, 3), -1, dtype=torch.int32)
        compiled(table, down * config.tile_m - 5, across * config.tile_n - 8)
        return [table[table[:, 0] == wave, 1:].tolist() for wave in table[:, 0].unique()]

    return waves


@pytest.mark.parametrize("cluster", [(2, 1), (1, 2)])
def test_every_tile_has_one_owner_and_no_wave_is_added(cluster):
    waves = scheduled(GemmConfig(cluster_m=cluster[0], cluster_n=cluster[1]))
    for down, across in product((2, 6, 16, 22, 66), (2, 4, 14, 16, 44)):
        found = waves(down, across)
        assert len(found) == -(-down * across // 132)
        tiles = sorted(tuple(tile) for wave in found for tile in wave)
        assert tiles == list(product(range(down), range(across)))


def test_each_wave_is_a_square_that_shares_a_side_with_the_last():
    sides = [
        [set(x) for x in zip(*wave, strict=True)] for wave in scheduled(squares.CONFIG)(64, 16)
    ]
    assert [(len(rows), len(columns)) for rows, columns in sides] == [(16, 8)] * 8
    assert all(one[0] == other[0] or one[1] == other[1] for one, other in pairwise(sides))


@pytest.mark.parametrize(
    ("shape", "wanted"),
    [
        ((8192, 4096, 28672), True),
        ((4096, 4096, 22016), True),
        ((8192, 4096, 256), False),  # Over too soon to heat the chip.
        ((16, 4096, 4096), False),
        ((8192 + 256, 4096, 8192), False),  # The last band is short.
        ((2048, 33 * 256, 8192), False),  # 128 SMs would take a fifth wave.
    ],
)
def test_it_takes_only_long_products_that_fill_its_squares(shape, wanted):
    assert squares.pays(*shape, 132, (1, 0)) == wanted


@pytest.mark.slow
@pytest.mark.parametrize(
    "program",
    [
        _sum_of_products.program(HALF, (0, 0), 1),
        _sum_of_products.program(HALF, (1, 0), 3),
        (residual.launch, [TensorType(HALF, 2, 1, 16)] * 4),
    ],
)
def test_nothing_spills_and_nothing_stops_the_tensor_cores(program, tmp_path):
    options = f"--gpu-arch sm_90a --keep-ptx --keep-cubin --dump-dir {tmp_path}"
    built = compile_entry(*program, options)
    sass = CompiledKernel(built.__ptx__, built.__cubin__).sass
    k_loop = sass[sass.index("WARPGROUP.ARRIVE") : sass.index("WARPGROUP.DEPBAR")]
    assert not re.search(r"\b(LDL|STL)\b", sass)
    assert not re.search(r"\bIMAD\.(HI|WIDE)", k_loop)


def matrix(rows, k, mode, dtype=HALF):
    """With a pitch that TMA can read, whatever the sizes."""
    lines, length = (rows, k) if mode else (k, rows)
    whole = torch.randn(lines, length + -length % 8, dtype=dtype, device="cuda")[:, :length]
    return whole if mode else whole.T


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("modes", "depths", "dtype"),
    [((1, 1), [520], torch.float16), ((0, 0), [331], HALF), ((1, 0), [200, 8, 1096], HALF)],
)
def test_any_shape_is_right_in_every_element_and_repeats(monkeypatch, modes, depths, dtype):
    monkeypatch.setattr(squares, "pays", lambda *_: True)
    torch.manual_seed(0)
    for m, n in ((1, 8), (129, 264), (4001, 4104), (4096, 4096), (6144, 776)):
        terms = [(matrix(m, k, modes[0], dtype), matrix(n, k, modes[1], dtype)) for k in depths]
        got, exact = sum_of_products(*terms), sum(x.double() @ w.double().T for x, w in terms)
        torch.testing.assert_close(got.double(), exact, rtol=torch.finfo(dtype).eps, atol=2**-9)
        assert all(torch.equal(sum_of_products(*terms), got) for _ in range(5))


@pytest.mark.gpu
def test_each_product_waits_for_the_one_before():
    """They are launched early, and here each reads what the last has written."""
    torch.manual_seed(0)
    x, order = matrix(8192, 4096, 1), torch.randperm(4096, device="cuda")
    shuffle = torch.eye(4096, dtype=HALF, device="cuda")[order]
    got, wanted, nothing = x, x, torch.zeros_like(x)
    for _ in range(5):
        got = residual.join(sum_of_products((got, shuffle)), shuffle, nothing)
    for _ in range(10):
        wanted = wanted[:, order]
    assert torch.equal(got, wanted)
