"""Calling a compiled C++ GEMM on PyTorch tensors, through ctypes."""

import ctypes
import math
from pathlib import Path

import torch

FACTS = ("stages", "threads", "shared bytes", "epilogue's shared bytes")


class _Problem(ctypes.Structure):
    """`Problem` in problem.cuh."""

    _fields_ = (
        *((name, ctypes.c_void_p) for name in ("a", "b", "bias", "d")),
        *((name, ctypes.c_int) for name in ("m", "n", "k", "band")),
        ("cap", ctypes.c_float),
    )


class CppGemm:
    """A library from `compiling.build` that exports `gemm` and `describe`."""

    def __init__(self, library: Path) -> None:
        self._library = ctypes.CDLL(str(library))
        self._library.gemm.argtypes = ctypes.POINTER(_Problem), ctypes.c_void_p
        self._library.gemm.restype = ctypes.c_char_p

    def describe(self) -> dict[str, int]:
        """What CUTLASS's templates worked out. This needs no GPU."""
        facts = (ctypes.c_int * len(FACTS))()
        self._library.describe(facts)
        return dict(zip(FACTS, facts, strict=True))

    def __call__(
        self,
        a: torch.Tensor,
        b: torch.Tensor,
        d: torch.Tensor,
        bias: torch.Tensor,
        cap: float = 30.0,
        band: int = 8,
    ) -> None:
        """Launch on the current stream. Only the kernels that cap read `bias` and `cap`."""
        _require(a, b, d, bias, cap, band)
        pointers = (tensor.data_ptr() for tensor in (a, b, bias, d))
        problem = _Problem(*pointers, *d.shape, a.shape[1], band, cap)
        with torch.cuda.device(a.device):
            error = self._library.gemm(problem, torch.cuda.current_stream().cuda_stream)
        if error:
            raise RuntimeError(f"CUTLASS did not launch: {error.decode()}")


def _require(
    a: torch.Tensor, b: torch.Tensor, d: torch.Tensor, bias: torch.Tensor, cap: float, band: int
) -> None:
    tensors = a, b, d, bias
    if a.ndim != 2 or b.ndim != 2 or a.shape[1] != b.shape[1]:
        raise ValueError(f"a must be (M, K) and b (N, K), not {[*a.shape]} and {[*b.shape]}")
    (m, k), n = a.shape, len(b)
    if d.shape != (m, n) or bias.shape != (n,):
        raise ValueError(f"d must be ({m}, {n}) and bias ({n},)")
    if n % 8 or k % 8 or 0 in (m, n, k):
        raise ValueError(f"N and K must be multiples of 8, and no size 0: M, N, K = {m}, {n}, {k}")
    if any(t.dtype != torch.float16 or not t.is_contiguous() or t.data_ptr() % 16 for t in tensors):
        raise ValueError("every tensor must be FP16, contiguous and aligned to 16 bytes")
    if not 0 < cap < math.inf or band not in (1, 2, 4, 8):
        raise ValueError("cap must be positive and finite, and band 1, 2, 4 or 8")
    if any(not t.is_cuda or t.device != a.device for t in tensors):
        raise ValueError("every tensor must be on the same GPU")
