"""Lab 7.4's library: it agrees with the DSL's own layouts, and refuses what it can't do."""

import cutlass
import cutlass.cute as cute
import cutlass.utils.hopper_helpers as sm90
import numpy as np
import pytest
import torch
from cutlass import BFloat16, Float16, Float32, Int32
from cutlass.cute.nvgpu import OperandMajorMode
from cutlass.tensor_utils import LayoutEnum

from cutecamp.core import catalog
from cutecamp.core.answer import reference_text
from cutecamp.exercises.day7.tile_library.checks import accumulator_places
from cutecamp_kernels.launch import CompiledEntry, TensorType
from cutecamp_kernels.tiles import ops
from cutecamp_kernels.tiles.matrices import TiledMatrix
from cutecamp_kernels.tiles.registers import RegisterTile
from cutecamp_kernels.tiles.shared import SharedTile, tile_layout

pytestmark = pytest.mark.slow


def trace(function):
    """Call `function` on a row-major FP16 matrix, inside the compiler."""
    matrix = TensorType(torch.float16, rank=2, contiguous_mode=1, alignment=16)
    CompiledEntry(lambda m, stream: function(m), [matrix], "--gpu-arch sm_90a")


def shared(shape, dtype=Float16):
    return SharedTile.at(
        cute.make_ptr(dtype, 0, cutlass.AddressSpace.smem, assumed_align=1024), shape
    )


def registers(columns):
    return RegisterTile.zeros(columns, Int32(0))


@pytest.mark.parametrize("columns", [16, 32, 48, 64, 96, 128])
def test_a_shared_tile_has_the_layout_that_the_dsl_gives_an_operand(columns):
    found = []

    def both(_):
        theirs = sm90.make_smem_layout_a(LayoutEnum.ROW_MAJOR, (64, 8, columns), Float16, 1)
        for layout in (tile_layout((64, columns), Float16), theirs):
            offsets = [layout.outer(i) for i in range(0, 64 * columns, 37)]
            found.append((str(layout.inner), offsets))

    trace(both)
    assert found[0] == found[1]


def test_the_graders_ownership_is_wgmmas():
    found = []

    def indices(_):
        k = OperandMajorMode.K
        mma = sm90.make_trivial_tiled_mma(Float16, Float16, k, k, Float32, (1, 1, 1), (64, 16))
        layout = mma.tv_layout_C
        found.extend([layout((thread, value)) for value in range(8)] for thread in range(128))

    trace(indices)
    row, column = accumulator_places(16)
    assert np.array_equal(found, row + 64 * column)


@pytest.mark.parametrize(
    ("misuse", "rule"),
    [
        (lambda m: shared((12, 64)), "multiple of 8 rows"),
        (lambda m: shared((8, 8)), "multiple of 32 bytes"),
        (lambda m: shared((64, 64)).rows(48, 0), "Strips of 48 rows"),
        (lambda m: shared((64, 64)).rows(32, 2), "no strip 2"),
        (lambda m: registers(264), "or 256 columns"),
        (lambda m: registers(32).columns(16, 2), "no strip 2"),
        (lambda m: registers(32).store(shared((64, 64)).tensor), "does not match"),
        (lambda m: registers(32).map(max, registers(16)), "one shape"),
        (lambda m: TiledMatrix.source(cute.make_tensor(m.iterator, (8, 8)), (8, 16)), "contiguous"),
        (lambda m: TiledMatrix.source(m, (512, 64)), "at most 256 rows"),
        (lambda m: TiledMatrix.source(m, (64, 64)).require(shared((64, 32))), "moves whole"),
        (lambda m: ops.mma_ABt(registers(64), shared((64, 32)), shared((64, 64))), "not give"),
        (
            lambda m: ops.mma_ABt(registers(8), shared((64, 16)), shared((8, 16), BFloat16)),
            "two of BF16",
        ),
    ],
)
def test_misuse_is_refused_while_compiling(misuse, rule):
    with pytest.raises(ValueError, match=rule):
        trace(misuse)


def test_the_gemm_takes_at_most_40_lines():
    lines = map(str.strip, reference_text(catalog.exercise("tile-gemm")).splitlines())
    assert len([line for line in lines if line and not line.startswith("#")]) <= 40


@pytest.mark.parametrize("exercise_id", ["tile-ops", "tile-gemm", "tile-head-norm"])
def test_every_case_keeps_the_contract(exercise_id):
    """TMA would round a row's stride down, and a right answer would fail."""
    cases = catalog.exercise(exercise_id).checks[0].cases(np.random.default_rng(0), True)
    assert {operand.shape[1] % 8 for case in cases for operand in case.arguments} == {0}
