"""Lesson 8.2: what heads as rows and splits of the keys each gain, in GB/s of the cache read."""

from functools import partial
from typing import Any

import torch

from answers.day8 import decode_split_keys, triton_decode
from cutecamp.errors import Failure
from cutecamp.exercises.day8.decoding import baselines
from cutecamp.worker import job
from cutecamp.worker.tasks.timer import median_seconds
from cutecamp_kernels.fused_attention.calling import LOG_SUMS, heads_of, lengths_of
from cutecamp_kernels.launch import CompiledEntry, TensorType

HEADS, KEY_HEADS, SIZE, PAGE = 32, 8, 128, 16
SPLITS = (1, 2, 4, 8, 16, 32, 64)
SHAPES = ((1, 32768), (16, 2048))
"""(sequences, keys of each): the same bytes."""
_CACHE_BYTES = 2 * 32768 * KEY_HEADS * SIZE * 2
_ROWS, _HEADS = TensorType(torch.half, 3, 2, 16), heads_of(torch.half)
TYPES = [_ROWS, _HEADS, _HEADS, lengths_of(torch.int32), _ROWS, heads_of(torch.float32), LOG_SUMS]


def by_splits() -> dict[str, dict[str, float]]:
    """The Triton kernel. For each shape: each number of splits, and "copy"."""
    field = {str(n): partial(triton_decode.decode, splits=n) for n in SPLITS}
    results = {}
    for batch, length in SHAPES:
        make = partial(_paged, batch, length)
        q, k, v, table, lengths, out = make()
        caches = (x[table.long()].flatten(1, 2).transpose(1, 2) for x in (k, v))
        _require_right(field, (q, k, v, table, lengths, out), _attention(q, *caches))
        results[f"{batch} × {length:,} keys"] = _rates(field | {"copy": baselines.plain_copy}, make)
    return results


def steps() -> dict[str, float]:
    """The Hopper kernel on one sequence of 32,768 keys, a change at a time, and cuDNN."""
    with job.compiling(), job.off_gpu():
        entry = CompiledEntry(decode_split_keys.decode, TYPES)

    def run(splits: int, grouped: bool, *tensors: torch.Tensor) -> None:
        q, k, v, lengths, out = tensors
        if not grouped:
            # Each key head is made a sequence, and is repeated by a stride of 0 for its heads.
            q, out = (x.view(KEY_HEADS, -1, SIZE) for x in (q, out))
            k, v = (x.transpose(0, 1).expand(-1, q.shape[1], -1, -1) for x in (k, v))
            lengths = lengths.expand(KEY_HEADS)
        shape = len(q), k.shape[1] * splits, q.shape[1] // k.shape[1]
        parts, sums = (q.new_empty(x, dtype=torch.float32) for x in ((*shape, SIZE), shape))
        entry(q, k, v, lengths, out, parts, sums)

    field = {
        "a tile for each head": partial(run, 1, False),
        "a tile for each head, 4 splits": partial(run, 4, False),
        "heads as rows": partial(run, 1, True),
        "heads as rows, 16 splits": partial(run, 16, True),
    }
    make = partial(_plain, *SHAPES[0])
    operands = make()
    _require_right(field, operands, _attention(*operands[:3]))
    return _rates(field | {"cuDNN": baselines.cudnn}, make)


def _rates(field: dict[str, Any], make: Any) -> dict[str, float]:
    return {name: _CACHE_BYTES / t / 1e9 for name, t in median_seconds(field, make).items()}


def _attention(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
    rows = q.view(len(q), KEY_HEADS, -1, SIZE).float()
    weights = (rows @ k.float().mT / SIZE**0.5).softmax(-1)
    return torch.matmul(weights, v.float()).view(q.shape)


def _require_right(field: dict[str, Any], operands: Any, expected: torch.Tensor) -> None:
    for name, function in field.items():
        out = operands[-1].fill_(torch.nan)
        function(*operands)
        if not (out - expected).norm() < 2**-9 * expected.norm():
            raise Failure(f"{name!r} disagrees with PyTorch.")


def _plain(batch: int, length: int) -> list[torch.Tensor]:
    rows, cache = (batch, HEADS, SIZE), (batch, KEY_HEADS, length, SIZE)
    q, k, v, out = (torch.randn(x, device="cuda").half() for x in (rows, cache, cache, rows))
    return [q, k, v, torch.full((batch,), length, dtype=torch.int32, device="cuda"), out]


def _paged(batch: int, length: int) -> list[torch.Tensor]:
    q, k, v, lengths, out = _plain(batch, length)
    k, v = (x.view(-1, PAGE, KEY_HEADS, SIZE) for x in (k, v))
    table = torch.randperm(len(k), device="cuda").int().view(batch, -1)
    return [q, k, v, table, lengths, out]
