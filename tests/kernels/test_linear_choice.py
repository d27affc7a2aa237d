import re

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from cutecamp_kernels.tuned import entry
from cutecamp_kernels.tuned.choice import choose, tiles
from cutecamp_kernels.tuned.cluster_sum import SPLITS
from cutecamp_kernels.tuned.menu import MENU
from cutecamp_tools.compiled import CompiledKernel

sizes = st.integers(0, 17).flatmap(lambda bits: st.integers(2**bits, 2 ** (bits + 1)))


@pytest.mark.parametrize(
    ("shape", "design"),
    [
        ((1536, 3072, 16384), "cooperative"),
        ((4096, 4096, 4096), "deferred"),
        ((389, 11008, 12928), "tall"),
        ((16, 1024, 4096), "cluster-sum"),
        ((16384, 6144, 256), "ping-pong"),
        ((3584, 3840, 8192), "stream-k"),
        ((128, 256, 65536), "split-k"),
    ],
)
def test_each_design_is_chosen_where_it_helps(shape, design):
    assert choose(*shape, 132)[0].design == design


def test_clusters_of_four_are_chosen_only_if_one_wave_holds_them():
    chosen, _ = choose(1694, 640, 5504, 132)
    assert chosen.config.cluster_size == 4
    assert tiles(chosen, 1694, 640) <= 120
    assert choose(1694, 640, 5504, 132, modes=(1, 0))[0].config.cluster_size < 4
    assert choose(2048, 1024, 5504, 132)[0].config.cluster_size < 4


def test_few_rows_lie_along_wgmmas_n():
    assert all(choose(m, 6144, 4096, 132)[0].swapped for m in (1, 8, 16, 32))


@given(sizes, sizes, sizes, st.integers(1, 144), st.booleans(), st.tuples(*[st.integers(0, 1)] * 2))
def test_no_slice_is_empty_and_the_workspace_is_small(m, n, k, sms, activated, modes):
    kernel, splits = choose(m, 8 * n, 8 * k, sms, activated, modes)
    assert kernel.suits(modes)
    assert 1 <= splits <= -(-8 * k // kernel.config.tile_k)
    assert (splits > 1) == (kernel.design in ("split-k", "cluster-sum"))
    assert kernel.design != "cluster-sum" or splits in SPLITS
    assert splits == 1 or splits * m * 8 * n * 4 <= 64 * 2**20


@pytest.mark.parametrize("kernel", [k for k in MENU if k.design == "cluster-sum"], ids=str)
def test_a_cluster_sum_fits_in_the_stages_that_it_replaces(kernel):
    config = kernel.config
    assert (config.tile_m + 4) * (config.tile_n + 8) * 4 <= config.stages * config.stage_bytes


@pytest.mark.parametrize("kernel", MENU, ids=str)
@pytest.mark.slow
def test_every_kernel_compiles_fused_and_keeps_its_k_loop_in_registers(kernel, tmp_path):
    options = f"--gpu-arch sm_90a --keep-ptx --keep-cubin --dump-dir {tmp_path}"
    modes = (1, 0) if kernel.suits((1, 0)) else (1, 1)
    built = entry.compile_kernel(kernel, torch.bfloat16, modes, True, "gelu_tanh", options)
    assert "griddepcontrol.wait" in built.__ptx__
    sass = CompiledKernel(built.__ptx__, built.__cubin__).sass
    config = kernel.config
    sums = config.tile_m * config.tile_n // (128 * config.consumers)
    if kernel.design == "cluster-sum":  # Each number of splits has its own code.
        sums = sum(4 * -(-sums // (4 * splits)) for splits in SPLITS)
    assert sass.count("MUFU.TANH") == (4 if kernel.design == "split-k" else sums)
    k_loop = sass[sass.index("WARPGROUP.ARRIVE") : sass.index("WARPGROUP.DEPBAR")]
    assert "HGMMA" in k_loop
    assert not re.search(r"\b(LDL|STL)\b", k_loop)
    assert not re.search(r"\bIMAD\.(HI|WIDE)", k_loop)  # Each stops the tensor cores.
