"""Day 5's hand-made numbers agree with the compiler and the record, and its two pipelines agree."""

import ast
import re
from functools import partial

import cutlass
import cutlass.cute as cute
import cutlass.utils.hopper_helpers as sm90
import numpy as np
import pytest
from cutlass import Float16, Float32
from cutlass.cute.nvgpu import OperandMajorMode, warpgroup
from cutlass.memory import SmemAllocator
from cutlass.tensor_utils import LayoutEnum

from cutecamp.checks.mainloop import register_fault
from cutecamp.core import catalog
from cutecamp.core.answer import reference_text
from cutecamp_tools import broken_pipelines, record
from cutecamp_tools.figures.day5 import cluster_figures, role_figures
from cutecamp_tools.figures.style import png
from cutecamp_tools.pipeline_checker import check

pytestmark = pytest.mark.slow


def answer(exercise_id, name):
    namespace = {}
    exec(reference_text(catalog.exercise(exercise_id)), namespace)
    return namespace[name]


def pipeline_code(exercise_id):
    tree = ast.parse(reference_text(catalog.exercise(exercise_id)))
    (found,) = (node for node in tree.body if isinstance(node, ast.ClassDef))
    return [ast.unparse(node) for node in found.body if not isinstance(node, ast.Expr)]


def test_the_gemm_runs_on_the_very_pipeline_that_is_proved():
    assert pipeline_code("gemm-own-pipeline") == pipeline_code("mbarrier-pipeline")


@pytest.mark.parametrize("tile_k", [16, 32, 64])
def test_matrix_descriptors_are_the_compilers(tile_k, tmp_path):
    @cute.kernel
    def kernel(tiled_mma, layout):
        sB = SmemAllocator().allocate_tensor(Float16, layout.outer, 1024, swizzle=layout.inner)
        tCrB = tiled_mma.make_fragment_B(tiled_mma.get_slice(0).partition_B(sB))
        tCrA = cute.make_rmem_tensor(tiled_mma.partition_shape_A((64, 16)), Float16)
        acc = cute.make_rmem_tensor(tiled_mma.partition_shape_C((64, 128)), Float32)
        for i in cutlass.range_constexpr(len(places)):
            stage, k16 = places[i]
            cute.gemm(tiled_mma, acc, tCrA[None, None, 0], tCrB[None, None, k16, stage], acc)

    @cute.jit
    def entry():
        major, source = OperandMajorMode.K, warpgroup.OperandSource.RMEM
        op = warpgroup.MmaF16BF16Op(Float16, Float32, (64, 64, 16), source, major, major)
        layout = sm90.make_smem_layout_b(LayoutEnum.ROW_MAJOR, (64, 128, tile_k), Float16, 3)
        kernel(cute.make_tiled_mma(op), layout).launch(grid=(1, 1, 1), block=(128, 1, 1))

    places = [(0, 0), (2, tile_k // 16 - 1)]
    options = f"--gpu-arch sm_90a --keep-ptx --dump-dir {tmp_path}"
    ptx = cute.compile(entry, options=options).__ptx__
    constants = {int(text) % 2**64 for text in re.findall(r"-?\b\d{19}\b", ptx)}
    descriptor = answer("matrix-descriptor", "descriptor")
    tile = (128, tile_k)
    assert constants == {descriptor(0, tile, stage, 0, k16) for stage, k16 in places}
    # The compiler reaches the second slab by adding to the low word.
    slab = descriptor(0, tile, 0, 64, 0) - descriptor(0, tile, 0, 0, 0)
    assert re.search(rf"add\.s32\s+\S+ \S+ {slab};", ptx)


@pytest.mark.parametrize(("consumers", "blocks"), [(1, 2), (2, 1), (3, 1), (4, 1)])
def test_the_build_check_allows_just_the_budget(consumers, blocks):
    def fault(claim):
        return register_fault(
            f".reqntid {128 * (1 + consumers)}, 1, 1\n.minnctapersm {blocks}\n"
            f"setmaxnreg.dec.sync.aligned.u32 24;\nsetmaxnreg.inc.sync.aligned.u32 {claim};"
        )

    most = answer("register-budget", "consumer_registers")(consumers, blocks, 24)
    assert fault(most) is None
    assert "wait for ever" in fault(most + 8)


@pytest.mark.parametrize(
    ("name", "outcome"),
    [
        ("First", "deadlock"),
        ("Second", "early read"),
        ("Third", "overwrite"),
        ("Fourth", "exited block"),
    ],
)
def test_each_broken_pipeline_fails_as_the_lab_says(name, outcome):
    assert check(broken_pipelines.kernel(getattr(broken_pipelines, name))).outcome == outcome


def test_the_recorded_clocks_keep_the_protocol():
    clocks = record.entry("studies", "ring-depth")["data"]["clocks"]
    for depth, events in clocks.items():
        stages = int(depth)
        issued, started, released = (
            np.array(events[name].split(), int) for name in ("issued", "started", "released")
        )
        assert (issued < started).all()
        assert (started[1:] < released[:-1]).all()  # One group is always in flight.
        assert (released[:-stages] < issued[stages:]).all()
    assert png(role_figures.clocks(clocks)).startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (partial(role_figures.ring, 3, 6, 2), "2 to 5, not 6"),
        (partial(cluster_figures.descriptor, -1), "64 bits"),
        (partial(cluster_figures.multicast, (4, 4), 0), "1 to 8 blocks"),
        (partial(cluster_figures.multicast, (2, 1), 2), "no block of rank 2"),
    ],
)
def test_a_figure_refuses_the_impossible(draw, message):
    with pytest.raises(ValueError, match=message):
        draw()
