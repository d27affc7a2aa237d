"""Stream-K's promises on the GPU, and day 6's schedulers plugged into the kernels."""

from functools import cache, partial

import pytest
import torch

from answers.day6 import gemm_persistent, persistent_scheduler, tile_swizzle
from cutecamp.exercises.day6.stream_k.tasks import compile_entry
from cutecamp_kernels.hopper import stream_k
from cutecamp_kernels.hopper.config import GemmConfig
from cutecamp_kernels.hopper.reordered import reordered
from cutecamp_kernels.hopper.workspace import WORKSPACE_TYPES, new_workspace
from cutecamp_kernels.launch import H100_SM_COUNT, CompiledEntry, TensorType, sm_count

pytestmark = pytest.mark.slow

CONFIG = stream_k.CONFIG
TYPES = [TensorType(torch.float16, 2, 1, 16)] * 3
TWO_PEERS, MANY_PEERS, HYBRID = (1536, 3072, 4096), (256, 1024, 16384), (2819, 3320, 2056)
SPLIT_SHAPES = [TWO_PEERS, MANY_PEERS, HYBRID]


@cache
def kernel(config=CONFIG):
    return CompiledEntry(partial(stream_k.gemm, config=config), [*TYPES, *WORKSPACE_TYPES])


def operands(shape, seed=0):
    m, n, k = shape
    torch.manual_seed(seed)
    a, b = (torch.randn(rows, k, dtype=torch.half, device="cuda") for rows in (m, n))
    return a, b, torch.full((m, n), torch.nan, dtype=torch.half, device="cuda")


def cancelling(shape):
    """D is nothing but rounding error, so any change in the order of the sum shows."""
    m, n, k = shape
    a, b, d = operands((m, n, k // 16 * 8))
    return torch.cat([a, -a], 1), torch.cat([b, b], 1), d


def assert_right(a, b, d):
    exact = a.double() @ b.double().T
    k = a.shape[1]
    torch.testing.assert_close(
        d.double(), exact, rtol=2**-10, atol=k**0.5 * max(1, k / 4096) / 8192
    )


def test_the_workspace_is_under_64_mib():
    assert sum(t.nbytes for t in new_workspace(CONFIG, H100_SM_COUNT, "meta")) <= 64 * 2**20


def test_a_workspace_for_no_blocks_is_refused():
    with pytest.raises(ValueError, match="at least 1"):
        new_workspace(CONFIG, 0, "cpu")


def test_the_grader_can_number_the_workers_backwards(tmp_path):
    options = f"--gpu-arch sm_90a --keep-ptx --dump-dir {tmp_path}"
    for backwards in (False, True):
        ptx = compile_entry(stream_k.gemm, backwards, options).compiled.__ptx__
        assert ("%nctaid.z" in ptx) == backwards


@pytest.mark.gpu
@pytest.mark.parametrize("shape", SPLIT_SHAPES)
def test_every_launch_gives_the_same_bits(shape):
    launch, (a, b, d), (partials, counters) = kernel(), cancelling(shape), new_workspace(CONFIG)
    partials.fill_(torch.nan)
    launch(a, b, d, partials, counters)
    assert partials.isfinite().any(), "no tile was split"
    assert 0 < d.abs().max() < 0.1
    first, rival, busy = d.clone(), torch.cuda.Stream(), operands((1024, 1024, 4096))
    torch.cuda.synchronize()
    for run in range(30):
        d.fill_(torch.nan)
        partials.fill_(torch.nan)
        if run % 2:  # Another kernel takes some SMs.
            with torch.cuda.stream(rival):
                for _ in range(8):
                    torch.mm(busy[0], busy[1].T, out=busy[2])
        launch(a, b, d, partials, counters)
        assert torch.equal(d, first)
    torch.cuda.synchronize()


@pytest.mark.gpu
def test_the_bits_do_not_depend_on_who_arrives_last():
    """One tile, and a second wave of workers: the highest numbered, and then the lowest."""
    blocks = sm_count() + 8
    (a, b, d), workspace = cancelling((72, 64, 512 * blocks)), new_workspace(CONFIG, blocks)
    kernel()(a, b, d, *workspace)
    first = d.clone()
    compile_entry(stream_k.gemm, backwards=True)(a, b, d.fill_(torch.nan), *workspace)
    assert 0 < first.abs().max() < 0.1
    assert torch.equal(d, first)


@pytest.mark.gpu
def test_one_workspace_serves_launch_after_launch():
    launch, workspace = kernel(), new_workspace(CONFIG)
    shapes = [*SPLIT_SHAPES, (1, 8, 8), (1, 8, 8192), (512, 512, 64)] * 2
    calls = [operands(shape, seed) for seed, shape in enumerate(shapes)]
    for call in calls:
        launch(*call, *workspace)
    for call in calls:
        assert_right(*call)
    assert not workspace[1].any()


@pytest.mark.gpu
def test_a_graph_replays_on_new_inputs():
    launch, workspace = kernel(), new_workspace(CONFIG)
    calls = [operands(shape) for shape in SPLIT_SHAPES]
    launch(*calls[0], *workspace)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        for call in calls:
            launch(*call, *workspace)
    for _ in range(3):
        for a, _, _ in calls:
            a.normal_()
        graph.replay()
        for call in calls:
            assert_right(*call)


@pytest.mark.gpu
@pytest.mark.parametrize("shape", [(256, 256, 2**18), (1536, 3072, 8192)])
def test_it_finishes_with_a_third_of_the_sms_that_it_asked_for(shape):
    """The first shape has one tile: its first peers must leave before its last can start."""
    launch, call = kernel(), operands(shape)
    partials, counters = new_workspace(CONFIG, 3 * sm_count())
    partials.fill_(torch.nan)
    launch(*call, partials, counters)
    assert_right(*call)
    blocks_that_saved = partials.view(3 * sm_count(), -1).isfinite().any(1).sum()
    assert blocks_that_saved > 2 * sm_count()
    assert not counters.any()


@pytest.mark.gpu
def test_a_workspace_too_small_for_a_cluster_is_left_alone():
    launch, call, (partials, counters) = kernel(), operands((300, 520, 4096)), new_workspace(CONFIG)
    partials.fill_(torch.nan)
    launch(*call, partials[:4], counters[:1])
    assert_right(*call)
    assert partials.isnan().all()


@pytest.mark.gpu
def test_another_tile_and_cluster():
    config = GemmConfig(tile_n=128, cluster_m=1, cluster_n=2)
    launch, call = kernel(config), operands((300, 1000, 8200))
    launch(*call, *new_workspace(config))
    assert_right(*call)


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["raster", "swizzled"])
def test_the_labs_schedulers_plug_into_the_hopper_kernel(name):
    chosen = persistent_scheduler.Scheduler if name == "raster" else reordered(tile_swizzle.tile_at)
    launch = CompiledEntry(partial(gemm_persistent.gemm, scheduler_class=chosen), TYPES)
    for shape in ((2819, 4360, 136), (4360, 2824, 72)):
        launch(*(call := operands(shape)))
        assert_right(*call)
