"""Triton's interpreter reads and writes out of bounds in silence. This notes where it does."""

import traceback
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cutecamp.errors import Failure
from cutecamp.worker import job, tracebacks
from cutecamp.worker.tasks.tensors import Buffer


class StrayAccesses:
    def __init__(self, buffers: list[Buffer]) -> None:
        self.first: str | None = None
        self._regions = [(b.name, b.storage.data_ptr(), _valid_bytes(b)) for b in buffers]

    def observe(self, verb: str, addresses: NDArray[Any]) -> None:
        if addresses.size == 0:
            return
        low, high = int(addresses.min()), int(addresses.max())
        for name, base, valid in self._regions:
            low_inside, high_inside = (0 <= end - base < valid.size for end in (low, high))
            if low_inside != high_inside:
                raise Failure(
                    f"A {verb} goes far out of bounds of `{name}`. Check its mask, and that each "
                    "index is multiplied by the right stride."
                )
            if low_inside and not self.first and not valid[addresses - np.uint64(base)].all():
                stack = [(f.filename, f.lineno or 0) for f in traceback.extract_stack()]
                line = tracebacks.point_at(stack, job.labels)[-1:]
                self.first = "\n".join([f"The first {verb} out of bounds was of `{name}`:", *line])


def _valid_bytes(buffer: Buffer) -> NDArray[np.bool_]:
    view = buffer.view
    valid = np.zeros(buffer.storage.numel() * view.itemsize, bool)
    start = valid[view.storage_offset() * view.itemsize :]
    strides = [stride * view.itemsize for stride in view.stride()]
    np.lib.stride_tricks.as_strided(start, view.shape, strides)[...] = True
    return valid
