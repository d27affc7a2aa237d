"""What Triton's interpreter needs for kernels of any kind and size, beyond what exercises do."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest import mock

import numpy as np
import torch
import triton.language as tl
from triton.runtime.interpreter import TensorHandle

from cutecamp.errors import NotMeasured
from cutecamp.worker.interpreter.inspection import Builder

_FP8 = {tl.float8e4nv.name: torch.float8_e4m3fn, tl.float8e5.name: torch.float8_e5m2}

programs = 0
"""How many have run."""


@contextmanager
def exact_fp8() -> Iterator[None]:
    """The interpreter drops the carry when it rounds, and makes 1 of 1.97. PyTorch does not."""
    convert = Builder.create_fp_to_fp

    def converted(builder: Builder, src: TensorHandle, to: Any, rounding: Any) -> TensorHandle:
        source, target = (_FP8.get(kind.scalar.name) for kind in (src.dtype, to))
        if not (source or target) or "RTZ" in str(rounding):
            return convert(builder, src, to, rounding)
        if source:
            wide = torch.from_numpy(src.data.copy()).view(source).float()
        else:
            wide = torch.from_numpy(builder.cast_impl(src, tl.float32).data.copy())
        if not target:
            return builder.cast_impl(TensorHandle(wide.numpy(), tl.float32), to)
        most = torch.finfo(target).max  # A GPU's conversion saturates.
        return TensorHandle(wide.clamp(-most, most).to(target).view(torch.uint8).numpy(), to.scalar)

    with mock.patch.object(Builder, "create_fp_to_fp", converted):
        yield


@contextmanager
def within(seconds: float) -> Iterator[None]:
    """Counts processor time between programs, so an endless loop inside one still times out."""

    select, spent, began, last, done = Builder.set_grid_idx, 0.0, 0.0, 0.0, 0

    def next_program(builder: Any, *index: int) -> None:
        global programs
        nonlocal spent, began, last, done
        programs, now = programs + 1, time.process_time()
        if any(index):
            spent, done = spent + now - last, done + 1
            ahead = (now - began) / done * (np.prod(builder.grid_dim) - done)
            if spent > seconds / 10 and spent + ahead > seconds:
                raise NotMeasured("It is too large for Triton's interpreter.")
        else:
            began, done = now, 0
        last = now
        select(builder, *index)

    with mock.patch.object(Builder, "set_grid_idx", next_program):
        yield
