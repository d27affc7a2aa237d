"""A configuration derives what it can and refuses what can't run; grids fit the card."""

from dataclasses import replace

import pytest
import torch
from hypothesis import given, reject
from hypothesis import strategies as st

from cutecamp_kernels import occupancy
from cutecamp_kernels.hopper.config import GemmConfig
from cutecamp_kernels.hopper.whole_tile import PingPongConfig
from cutecamp_kernels.hopper.workspace import new_workspace
from cutecamp_kernels.launch import sm_count


@pytest.mark.parametrize(
    ("config", "registers", "buffers"),
    [
        (GemmConfig(), (40, 232), (4, 64, 2)),
        (GemmConfig(lean_producer=True), (24, 240), (4, 64, 2)),
        (GemmConfig(tile_m=192, tile_n=128), (32, 160), (4, 64, 2)),
        (GemmConfig(tile_m=256, tile_n=128), (32, 112), (3, 64, 2)),
        (GemmConfig(tile_n=192, tile_k=128), (40, 232), (5, 32, 2)),
        (GemmConfig(tile_n=72, cluster_m=1), (40, 232), (8, 8, 1)),
        (GemmConfig(tile_n=128, store_stages=0), (40, 232), (7, 64, 0)),
        (PingPongConfig(), (40, 232), (5, 64, 3)),
    ],
)
def test_what_is_derived(config, registers, buffers):
    assert (config.producer_registers, config.consumer_registers) == registers
    assert (config.stages, config.store_n, config.store_stages) == buffers


@given(
    st.sampled_from([GemmConfig, PingPongConfig]),
    st.sampled_from([64, 128, 192, 256]),
    st.integers(1, 16),
    st.sampled_from([16, 32, 64, 128]),
    st.booleans(),
)
def test_whatever_is_accepted_fits_an_sm(kind, tile_m, sixteens, tile_k, lean):
    try:
        config = kind(tile_m, 16 * sixteens, tile_k, lean_producer=lean)
    except ValueError:
        reject()
    claimed = 128 * config.producer_registers + (config.threads - 128) * config.consumer_registers
    at_launch = 65536 // config.threads // 8 * 8 * config.threads
    assert claimed <= at_launch
    assert config.producer_registers % 8 == config.consumer_registers % 8 == 0
    assert 24 <= config.producer_registers < config.consumer_registers <= 256
    ring = config.stages * (tile_m + config.tile_n) * tile_k * config.operand_bits // 8
    assert ring + config.store_bytes + 16 * config.stages < 227 * 1024
    assert config.stages >= 2


@pytest.mark.parametrize(
    ("choices", "cause"),
    [
        ({"tile_m": 192}, "128 sums.* 160 registers"),
        ({"tile_m": 256, "tile_n": 192}, "96 sums"),
        ({"tile_m": 320, "tile_n": 64}, "may exceed 256"),
        ({"tile_n": 512}, "may exceed 256"),
        ({"tile_m": 96}, "tile_m must be a multiple of 64"),
        ({"tile_n": 72}, "8 × cluster_m = 16"),
        ({"tile_k": 24}, "tile_k must be a multiple of 16"),
        ({"tile_k": 48, "operand_bits": 8}, "tile_k must be a multiple of 32"),
        ({"tile_k": 256, "operand_bits": 16}, "2 stages .* shared memory"),
        ({"stages": 5}, "272 KB of shared memory"),
        ({"stages": 4, "store_stages": 4}, "256 KB of shared memory"),
        ({"stages": 1}, "at least 2"),
        ({"stages": 3.0}, "whole number"),
        ({"store_n": 4}, "store_n must be a multiple of 8"),
        ({"store_n": 96}, "store_n × store_stages"),
        ({"cluster_m": 3, "tile_n": 192}, "1, 2, 4 or 8 blocks"),
        ({"cluster_m": 4, "cluster_n": 4}, "1, 2, 4 or 8 blocks"),
        ({"group_m": 0}, "group_m must be a whole number, at least 1"),
        ({"tile_m": 0}, "tile_m must be a whole number"),
        ({"operand_bits": 32}, "8 or 16"),
    ],
)
def test_a_refusal_names_the_cause(choices, cause):
    with pytest.raises(ValueError, match=cause):
        GemmConfig(**choices)


def test_ping_pong_has_registers_for_a_smaller_tile():
    with pytest.raises(ValueError, match="256 sums"):
        PingPongConfig(tile_n=256)


def test_stages_follow_the_operands_unless_they_were_chosen():
    config = GemmConfig(tile_k=128)
    assert (config.for_operands(8).stages, config.for_operands(16).stages) == (4, 2)
    with pytest.raises(ValueError, match="operand_bits=16"):
        replace(config, stages=4).for_operands(16)


def test_a_grid_has_no_more_clusters_than_the_driver_says_fit(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
    monkeypatch.setattr(occupancy, "_has_clusters", lambda ordinal: True)
    monkeypatch.setattr(occupancy, "_resident_clusters", lambda ordinal, size: 30)
    config = GemmConfig(cluster_n=2)
    assert occupancy.resident_blocks(4) == 120
    assert len(new_workspace(config, device="meta")[1]) == 120 * config.consumers


@pytest.mark.gpu
def test_the_driver_says_which_clusters_leave_sms_over():
    sizes, device = (1, 2, 4, 8), torch.cuda.current_device()
    blocks = [size * occupancy._resident_clusters(device, size) for size in sizes]
    assert [occupancy.resident_blocks(size) for size in sizes] == blocks
    assert blocks[0] == sm_count()
    assert blocks == sorted(blocks, reverse=True)
    assert blocks[-1] > sm_count() // 2
