"""The two FP8 formats, and a model of how Hopper sums their products. Lesson 7.2 tests it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

WGMMA_K = 32
KEPT_BITS = 13
"""Below the leading one of the largest term. FP32 keeps 23."""
_SMALLEST_EXPONENT = -6
"""Of a normal E4M3 number. A subnormal one shares it."""
_NO_TERM = -1000
_FRACTION_BITS = {"e4m3": 3, "e5m2": 2}


def values(name: str) -> Array:
    """What each of the 256 bytes stands for, in "e4m3" or "e5m2"."""
    if name not in _FRACTION_BITS:
        raise ValueError(f'The formats are "e4m3" and "e5m2", not {name!r}.')
    bits = _FRACTION_BITS[name]
    exponent, fraction = np.divmod(np.arange(128), 2**bits)
    bias = 2 ** (6 - bits) - 1
    sizes = np.ldexp((exponent > 0) + fraction / 2**bits, np.maximum(exponent, 1) - bias)
    special = [np.nan] if name == "e4m3" else [np.inf, np.nan, np.nan, np.nan]
    sizes[-len(special) :] = special
    return np.asarray(np.concatenate([sizes, -sizes]), np.float32)


def encode(x: Array, name: str) -> Array:
    """The byte of the nearest finite value. Of two that are equally near, the even byte."""
    sizes = values(name)[:128]
    sizes = sizes[np.isfinite(sizes)]
    midpoints = (sizes[:-1] + sizes[1:]) / 2
    below = np.searchsorted(midpoints, np.abs(x), "left")
    above = np.searchsorted(midpoints, np.abs(x), "right")
    return np.asarray(np.where(below % 2, above, below) + 128 * np.signbit(x), np.uint8)


def nearest(x: Array, name: str = "e4m3") -> Array:
    """`x` rounded to the format, as FP64. What is too large saturates, and NaN stays NaN."""
    return np.where(np.isnan(x), np.nan, values(name)[encode(x, name)].astype(np.float64))


def wgmma(a: Array, b: Array, acc: Array, bits: int = KEPT_BITS) -> Array:
    """acc + a·bᵀ by one instruction. `a` is (M, 32) and `b` is (N, 32), both of E4M3 values.

    The 32 exact products and the accumulator are lined up under the largest exponent among them.
    Each is cut off `bits` places below it, towards zero, and so is their sum.
    """
    products = a[:, None].astype(np.float64) * b[None]
    of_a, of_b = (np.maximum(_exponent(x), _SMALLEST_EXPONENT) for x in (a, b))
    exponents = np.where(products == 0, _NO_TERM, of_a[:, None] + of_b[None])
    last = np.maximum(exponents.max(axis=2), _exponent(acc)) - bits
    total = _cut(products, last[..., None]).sum(axis=2) + _cut(acc, last)
    return _cut(total, _exponent(total) - bits)


def gemm(a: Array, b: Array, promote_every: int | None = None, bits: int = KEPT_BITS) -> Array:
    """a·bᵀ. After each `promote_every` terms the accumulator moves to an FP32 total."""
    if promote_every is not None and (promote_every <= 0 or promote_every % WGMMA_K):
        raise ValueError(f"promote_every must be a multiple of {WGMMA_K}, not {promote_every}")
    total, depth = np.zeros((len(a), len(b)), np.float32), a.shape[1]
    interval = promote_every or depth
    for start in range(0, depth, interval):
        acc = np.zeros(total.shape)
        for k in range(start, min(start + interval, depth), WGMMA_K):
            acc = wgmma(a[:, k : k + WGMMA_K], b[:, k : k + WGMMA_K], acc, bits)
        total += acc.astype(np.float32)
    return total


def _exponent(x: Array) -> Array:
    return np.where(x == 0, _NO_TERM, np.frexp(x)[1] - 1)


def _cut(x: Array, last: Array) -> Array:
    return np.asarray(np.ldexp(np.trunc(np.ldexp(x, -last)), last))
