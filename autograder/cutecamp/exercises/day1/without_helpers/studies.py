"""Lesson and lab 1.4: what a promise to the compiler is worth, and the hunt's evidence."""

from collections.abc import Callable
from typing import Any

import cutlass.cute as cute
import torch
from cutlass import Float16
from cutlass.cute.runtime import make_fake_stream, make_fake_tensor

from answers.day1 import hunt_scale_columns
from answers.day1.vector_add import add
from cutecamp.worker.tasks import evidence
from cutecamp.worker.tasks.timer import median_seconds

SIDE = 8192


def promises() -> dict[str, float]:
    """GB/s of lab 1.1's `add`, compiled with and without the promise of 16-byte rows."""
    contenders = {
        "2-byte accesses": compiled_add(alignment=2),
        "16-byte accesses": compiled_add(alignment=16),
        "PyTorch": lambda a, b, c: torch.add(a, b, out=c),
    }
    seconds = median_seconds(
        contenders, lambda: [torch.randn(SIDE, SIDE, device="cuda").half() for _ in range(3)]
    )
    return {name: 3 * 2 * SIDE**2 / time / 1e9 for name, time in seconds.items()}


def compiled_add(alignment: int, options: str = "") -> Any:
    shape = cute.sym_int(), cute.sym_int(divisibility=8)
    stride = cute.sym_int64(divisibility=alignment // 2), 1
    matrix = make_fake_tensor(Float16, shape, stride, assumed_align=alignment)
    stream = make_fake_stream(use_tvm_ffi_env_stream=True)
    return cute.compile(add, matrix, matrix, matrix, stream, options=f"--enable-tvm-ffi {options}")


def memcheck() -> dict[str, str]:
    return evidence.sanitize(faulty_launch, "memcheck")


def faulty_launch(device: str = "cuda") -> Callable[[], None]:
    x, w = torch.randn(20, 200, device=device), torch.randn(200, device=device)
    entry = evidence.faulty(hunt_scale_columns).scale_columns
    return evidence.launcher(entry, x, w, torch.empty_like(x), alignment=4)
