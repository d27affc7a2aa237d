"""The one Hopper kernel under many parts: each combination is right, or is refused."""

import operator
import re
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import cutlass
import cutlass.cute as cute
import cutlass.utils.hopper_helpers as sm90
import pytest
import torch
from cutlass.cute.nvgpu import OperandMajorMode
from cutlass.tensor_utils import LayoutEnum

from answers.day3 import epilogue_pipelined
from cutecamp_kernels import evt
from cutecamp_kernels.evt.hopper import Fused
from cutecamp_kernels.hopper import batched, gemm, kernel, ping_pong, stream_k
from cutecamp_kernels.hopper.config import GemmConfig
from cutecamp_kernels.hopper.epilogue import TmaStoreEpilogue, copy_to_smem
from cutecamp_kernels.hopper.mainloop import Mainloop
from cutecamp_kernels.hopper.scheduler import PersistentScheduler
from cutecamp_kernels.hopper.stream_k_scheduler import StreamKScheduler
from cutecamp_kernels.hopper.whole_tile import PingPongConfig, WholeTileEpilogue, WholeTileMainloop
from cutecamp_kernels.hopper.workspace import WORKSPACE_TYPES, Workspace, new_workspace
from cutecamp_kernels.launch import CompiledEntry, TensorType
from cutecamp_tools.compiled import CompiledKernel

pytestmark = pytest.mark.slow

HALF, BF16, FLOAT = torch.half, torch.bfloat16, torch.float32
E4M3, E5M2 = torch.float8_e4m3fn, torch.float8_e5m2


class Case(NamedTuple):
    config: GemmConfig
    dtypes: tuple = (HALF, HALF, HALF)
    modes: tuple = (1, 1, 1)
    """The contiguous mode of A, B and D."""

    def compile(self, options=""):
        entry = ping_pong.gemm if isinstance(self.config, PingPongConfig) else gemm.gemm
        types = [TensorType(d, 2, m, 16) for d, m in zip(self.dtypes, self.modes, strict=True)]
        return CompiledEntry(partial(entry, config=self.config), types, options)


CASES = {
    "FP32 out": Case(GemmConfig(), (HALF, HALF, FLOAT)),
    "FP32 out, three stages": Case(GemmConfig(stages=3), (BF16, BF16, FLOAT)),
    "FP32 out, column-major": Case(GemmConfig(tile_n=96), (HALF, HALF, FLOAT), (1, 1, 0)),
    "FP32 out, ping-pong": Case(PingPongConfig(), (HALF, HALF, FLOAT)),
    "FP8 out": Case(GemmConfig(), (HALF, HALF, E4M3)),
    "FP8 out, column-major": Case(GemmConfig(tile_n=64), (HALF, HALF, E5M2), (1, 1, 0)),
    "FP8 in, of two formats": Case(GemmConfig(tile_k=128), (E4M3, E5M2, BF16)),
    "column-major out": Case(GemmConfig(), modes=(0, 0, 0)),
    "one consumer": Case(GemmConfig(tile_m=64)),
    "three consumers": Case(GemmConfig(tile_m=192, tile_n=128)),
    "four consumers": Case(GemmConfig(tile_m=256, tile_n=128)),
    "cluster of four": Case(GemmConfig(cluster_n=2)),
    "cluster of eight, MN-major": Case(GemmConfig(cluster_m=4, cluster_n=2), modes=(0, 0, 1)),
    "subtiles of 48": Case(GemmConfig(tile_n=192, store_n=48)),
    "one wide subtile": Case(GemmConfig(tile_n=128, store_n=128)),
    "short K blocks, MN-major": Case(GemmConfig(tile_k=16, cluster_m=4), modes=(0, 0, 1)),
    "K blocks of 48": Case(GemmConfig(tile_k=48)),
    "long K blocks": Case(GemmConfig(tile_k=128)),
}


def exact(*shape, dtype=HALF):
    """Small whole numbers, whose sums no type of accumulator rounds."""
    return torch.randint(-2, 3, shape, device="cuda").to(dtype)


@pytest.mark.gpu
@pytest.mark.parametrize("name", CASES)
def test_the_product_is_exact(name):
    case, launch = CASES[name], CASES[name].compile()
    torch.manual_seed(0)
    for m, n, k in ((16, 16, 16), (4368, 2832, 336)):
        a, b, d = (
            exact(*shape, dtype=dtype) if mode else exact(*shape[::-1], dtype=dtype).T
            for shape, dtype, mode in zip(((m, k), (n, k), (m, n)), *case[1:], strict=True)
        )
        launch(a, b, d)
        assert torch.equal(d.float(), (a.float() @ b.float().T).to(d.dtype).float())


@pytest.mark.parametrize("name", ["three consumers", "four consumers", "FP32 out"])
def test_the_registers_that_are_claimed_exist(name, tmp_path):
    config = CASES[name].config
    options = f"--gpu-arch sm_90a --keep-ptx --keep-cubin --dump-dir {tmp_path}"
    built = CASES[name].compile(options).compiled
    producer, consumer = (
        int(re.search(rf"setmaxnreg\.{way}\S*\s+(\d+)", built.__ptx__)[1]) for way in ("dec", "inc")
    )
    compiled = CompiledKernel(built.__ptx__, built.__cubin__)
    assert producer + config.consumers * consumer <= (1 + config.consumers) * compiled.registers
    assert compiled.stack_bytes == 0


def traced(function):
    """Runs `function` while the DSL traces, and compiles nothing."""

    class Done(Exception):
        pass

    def entry(*arguments):
        function(*arguments)
        raise Done

    def run(*types):
        with pytest.raises(Done):
            CompiledEntry(entry, types, "--gpu-arch sm_90a")

    return run


@pytest.mark.parametrize("order", [LayoutEnum.ROW_MAJOR, LayoutEnum.COL_MAJOR])
@pytest.mark.parametrize("dtype", [cutlass.Float32, cutlass.Float8E4M3FN])
@pytest.mark.parametrize("columns", [8, 32])
def test_plain_stores_put_each_sum_where_it_belongs(dtype, order, columns):
    @traced
    def compare(_count, _stream):
        half, major = cutlass.Float16, OperandMajorMode.K
        mma = sm90.make_trivial_tiled_mma(
            half, half, major, major, cutlass.Float32, (1, 1, 1), tiler_mn=(64, columns)
        )
        places = cute.make_identity_tensor((64, columns))
        for thread in (0, 37, 127):
            held = mma.get_slice(thread).partition_C(places)
            stored = copy_to_smem(dtype, order, columns, mma).get_slice(thread).partition_D(places)
            values = range(columns // 2)
            assert [stored[i] for i in values] == [held[i] for i in values]

    compare(int)


def matrices(*dtypes, modes=(1, 1, 1)):
    return [TensorType(dtype, 2, mode, 16) for dtype, mode in zip(dtypes, modes, strict=True)]


@pytest.mark.parametrize(
    ("entry", "config", "types", "cause"),
    [
        (gemm, GemmConfig(), matrices(HALF, BF16, HALF), "both FP16, both BF16 or both FP8"),
        (gemm, GemmConfig(), matrices(FLOAT, FLOAT, FLOAT), "both FP16, both BF16 or both FP8"),
        (gemm, GemmConfig(), matrices(E4M3, E4M3, HALF, modes=(1, 0, 1)), "must be K-major"),
        (gemm, GemmConfig(), matrices(HALF, HALF, torch.int32), "output must be FP32, FP16"),
        (gemm, GemmConfig(store_n=8), matrices(HALF, HALF, FLOAT), "multiple of 16"),
        (gemm, GemmConfig(tile_n=72, cluster_m=1), matrices(HALF, HALF, HALF), "multiple of 16"),
        (gemm, GemmConfig(store_stages=0), matrices(HALF, HALF, HALF), "needs buffers"),
        (gemm, GemmConfig(tile_k=128, stages=4), matrices(HALF, HALF, HALF), "shared memory"),
        (gemm, PingPongConfig(), matrices(HALF, HALF, HALF), "can't run a PingPongConfig"),
        (ping_pong, GemmConfig(), matrices(HALF, HALF, HALF), "made from a PingPongConfig"),
    ],
)
def test_what_an_entry_cannot_do_is_refused(entry, config, types, cause):
    with pytest.raises(ValueError, match=cause):
        CompiledEntry(partial(entry.gemm, config=config), types, "--gpu-arch sm_90a")


@dataclass(frozen=True)
class Loading(TmaStoreEpilogue):
    def load_ahead(self, storage, work, consumer):
        pass


def test_parts_that_do_not_go_together_are_refused():
    @traced
    def combine(mA, mB, mD, stream):
        config, sizes = PingPongConfig(), (*mD.shape, mA.shape[1])
        scheduler = PersistentScheduler.create(config, sizes, 132)
        mainloop = WholeTileMainloop.create(config, mA, mB)
        epilogue = WholeTileEpilogue.create(config, mD, mainloop.tiled_mma)
        loading, turns = Loading(**vars(epilogue.one_slab)), ping_pong.PingPong()
        streamed = StreamKScheduler.create(config, sizes, 132)
        with pytest.raises(ValueError, match="ping-pong needs a PersistentScheduler"):
            kernel.launch(streamed, mainloop, epilogue, stream, turns)
        with pytest.raises(ValueError, match="can't take an epilogue with loaders"):
            kernel.launch(scheduler, mainloop, loading, stream, turns)
        with pytest.raises(ValueError, match="can't take an epilogue with loaders"):
            batched.Batched(loading, 1)
        with pytest.raises(TypeError, match="the mainloop, a WholeTileEpilogue, has no `load`"):
            kernel.launch(scheduler, epilogue, mainloop, stream, turns)
        with pytest.raises(ValueError, match="FixUp"):
            kernel.launch(streamed, Mainloop.create(GemmConfig(), mA, mB), epilogue, stream)

    combine(*matrices(HALF, HALF, HALF))


def test_four_consumers_have_too_few_loaders():
    config = replace(epilogue_pipelined.CONFIG, tile_m=256, tile_n=128, stages=2)
    types = [*matrices(HALF, HALF, HALF), TensorType(HALF, 2, 1, 16), float, float]
    with pytest.raises(ValueError, match="loaders for three consumers"):
        CompiledEntry(partial(epilogue_pipelined.gemm, config=config), types, "--gpu-arch sm_90a")


def all_wrappers(mA, mB, mBias, mScale, mD, mPartials, mCounters, stream):
    """D[l] = scale[l]·(A[l]·B[l]ᵀ + bias[l]), by Stream-K."""
    config, ((batches, m, n), k) = GemmConfig(), (mD.shape, mA.shape[2])
    biased = evt.Tree(evt.Compute(operator.add), evt.AccFetch(), evt.RowBroadcast("bias"))
    tree = evt.Tree(evt.Compute(operator.mul), biased, evt.ScalarBroadcast("scale"))
    mA, mB, mBias, mD = map(batched.batch_last, (mA, mB, mBias, mD))
    tiles_m, workspace = batched.rows_of_tiles(config, m), Workspace(config, mPartials, mCounters)
    stack = (batches * tiles_m * config.tile_m, n, k)
    scheduler = StreamKScheduler.create(config, stack, workspace.blocks())
    mainloop = Mainloop.create(config, mA, mB)
    store = TmaStoreEpilogue.create(config, mD, mainloop.tiled_mma)
    arguments = {"bias": mBias, "scale": mScale}
    fused = Fused(tree, store, arguments, config, mainloop.tiled_mma, (m, n))
    epilogue = stream_k.FixUp(batched.Batched(fused, tiles_m), scheduler, workspace)
    kernel.launch(scheduler, batched.Batched(mainloop, tiles_m), epilogue, stream)


STACK = TensorType(HALF, 3, 2, 16)
WRAPPED = [STACK, STACK, TensorType(HALF, 2, 1, 16), TensorType(FLOAT, 1, 0, 4), STACK]


def test_the_wrappers_nest_at_no_cost_in_registers(tmp_path):
    options = f"--gpu-arch sm_90a --keep-ptx --keep-cubin --dump-dir {tmp_path}"
    built = CompiledEntry(all_wrappers, [*WRAPPED, *WORKSPACE_TYPES], options).compiled
    assert "cp.async.bulk.tensor.3d" in built.__ptx__
    assert CompiledKernel(built.__ptx__, built.__cubin__).stack_bytes == 0


@pytest.mark.gpu
def test_the_wrappers_nest():
    launch = CompiledEntry(all_wrappers, [*WRAPPED, *WORKSPACE_TYPES])
    for k in (72, 8200):
        a, b, bias, d = exact(3, 300, k), exact(3, 520, k), exact(3, 520), exact(3, 300, 520)
        scale = torch.tensor([1.0, -2.0, 0.5], device="cuda")
        launch(a, b, bias, scale, d, *new_workspace(GemmConfig()))
        wanted = scale[:, None, None] * (a.float() @ b.float().mT + bias[:, None])
        assert torch.equal(d, wanted.half())


@pytest.mark.gpu
def test_a_batch():
    a, b, d = exact(5, 300, 200), exact(5, 264, 200), exact(5, 300, 264)
    CompiledEntry(batched.bmm, [STACK] * 3)(a, b, d)
    assert torch.equal(d, (a.float() @ b.float().mT).half())
