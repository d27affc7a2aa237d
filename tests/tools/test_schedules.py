"""The library's schedulers on the CPU, and the L2 model against Nsight Compute's counters."""

import itertools
from collections import Counter

import numpy as np
import pytest

from cutecamp_kernels.hopper.config import GemmConfig
from cutecamp_kernels.hopper.scheduler import PersistentScheduler
from cutecamp_kernels.hopper.stream_k_scheduler import StreamKScheduler
from cutecamp_tools import record
from cutecamp_tools.compilers.walks import walk
from cutecamp_tools.models import k_partitions, l2_model, tile_orders

pytestmark = pytest.mark.slow

CONFIG = GemmConfig()
LAUNCHES = [(CONFIG, 132), (CONFIG, 1), (GemmConfig(tile_n=128, cluster_n=2), 23)]


@pytest.mark.parametrize("scheduler", [PersistentScheduler, StreamKScheduler])
@pytest.mark.parametrize(("config", "sms"), LAUNCHES)
def test_every_k_block_of_every_tile_is_summed_once(scheduler, config, sms):
    rng = np.random.default_rng(sms)
    for limit in [300] * 10 + [4000] * 40:
        problem = tuple(rng.integers(1, (limit, limit, 9000)).tolist())
        sides = zip(problem, config.tile, config.cluster, strict=True)
        counts = [-(-size // (tile * blocks)) * blocks for size, tile, blocks in sides]
        summed, done = np.zeros(counts, int), walk(scheduler, config, problem, sms)
        for visit in done.visits:
            assert 0 <= visit.k_begin < visit.k_end <= counts[2]
            summed[visit.m, visit.n, visit.k_begin : visit.k_end] += 1
        assert (summed == 1).all(), problem
        assert np.prod(done.grid) <= max(sms, config.cluster_size)
        # The workspace has one slot for a block's piece that begins a tile, and one for the other.
        split = [v for v in done.visits if v.k_end - v.k_begin < counts[2]]
        assert set(Counter((*v[:3], v.k_begin == 0) for v in split).values()) <= {1}


@pytest.mark.parametrize(
    ("problem", "longest", "splits"),
    [
        ((1536, 3072, 16384), 280, True),
        ((256, 1024, 32768), 32, True),
        ((4096, 4096, 4096), 256, False),
        ((1536, 2816, 16384), 256, False),
        ((1536, 3072, 256), 8, False),
    ],
)
def test_stream_k_splits_tiles_only_where_that_pays(problem, longest, splits):
    blocks = walk(StreamKScheduler, CONFIG, problem, 132).by_block().values()
    lengths = [[visit.k_end - visit.k_begin for visit in visits] for visits in blocks]
    assert max(map(sum, lengths)) == longest
    assert (min(map(min, lengths)) < problem[2] // CONFIG.tile_k) == splits


def test_the_model_reads_everything_once_if_it_fits_and_always_if_nothing_does():
    order, strip = tile_orders.bands(5, 7, 2), 256 * 1024 * 2
    assert l2_model.dram_bytes(order, 1024, capacity=2**40) == (5 + 7) * strip
    assert l2_model.dram_bytes(order, 1024, capacity=1) == 2 * 35 * strip


def test_the_model_ranks_orders_as_the_counters_do():
    """Where the counters of two orders differ by a quarter, the model agrees which is better."""
    compared = 0
    for row in record.entry("studies", "tile-orders")["data"]:
        (m, n, k), counted = row["shape"], row["dram_bytes"]
        named = tile_orders.named(m // l2_model.PATCH, n // l2_model.PATCH)
        modelled = {name: l2_model.dram_bytes(named[name], k, row["workers"]) for name in named}
        for better, worse in itertools.permutations(named, 2):
            if 1.25 * counted[better] < counted[worse]:
                assert modelled[better] < modelled[worse], (row["shape"], better, worse)
                compared += 1
    assert compared >= 30


def test_the_schedules_of_five_tiles_on_four_workers():
    assert k_partitions.loads(k_partitions.whole_tiles(5, 6, 4)) == [12, 6, 6, 6]
    assert k_partitions.loads(k_partitions.split_k(5, 6, 4, 2)) == [9, 9, 6, 6]
    assert k_partitions.loads(k_partitions.stream_k(5, 6, 4)) == [8, 8, 7, 7]
    assert k_partitions.peers(k_partitions.stream_k(5, 6, 4)) == {1: [0, 1], 2: [1, 2], 3: [2, 3]}
