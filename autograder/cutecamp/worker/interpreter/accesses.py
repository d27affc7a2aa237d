"""Triton's interpreter reads and writes out of bounds in silence. This notes where it does."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from cutecamp.errors import Failure
from cutecamp.worker import job, tracebacks
from cutecamp.worker.tasks.tensors import Buffer


class _Operand:
    """One of the grader's tensors, in its guard bands."""

    def __init__(self, buffer: Buffer) -> None:
        view = buffer.view
        self.name, self.base = buffer.name, buffer.storage.data_ptr()
        self.valid = np.zeros(buffer.storage.numel() * view.itemsize, bool)
        strides = [stride * view.itemsize for stride in view.stride()]
        start = self.valid[view.storage_offset() * view.itemsize :]
        np.lib.stride_tricks.as_strided(start, view.shape, strides)[...] = True
        self.first = view.data_ptr()
        self.last = self.first + sum((n - 1) * s for n, s in zip(view.shape, strides, strict=True))


class Accesses:
    def __init__(self, buffers: list[Buffer]) -> None:
        self.stray: str | None = None
        """The first access to anything but an operand's elements."""
        self.overrun: str | None = None
        """The first that left an operand altogether: a fault, even if the result is right."""
        self.addresses_are_data = False
        """Pointers made from integers may lead to tensors that no launch names."""
        self._operands = [_Operand(buffer) for buffer in buffers]
        self._others: list[tuple[str, int, int]] = []

    def launch(self, arguments: Mapping[str, Any]) -> None:
        storages = [(k, x.untyped_storage()) for k, v in arguments.items() for x in _tensors(v)]
        self._others = [(name, x.data_ptr(), x.nbytes()) for name, x in storages]

    def observe(self, verb: str, addresses: NDArray[Any]) -> None:
        if addresses.size == 0:
            return
        ends = low, high = int(addresses.min()), int(addresses.max())
        for operand in self._operands:
            inside = [0 <= end - operand.base < operand.valid.size for end in ends]
            if all(inside):
                return self._note(verb, operand, addresses, low, high)
            if any(inside):
                raise _far_out(verb, f"`{operand.name}`")
        for name, base, size in self._others:
            inside = [0 <= end - base < size for end in ends]
            if all(inside):
                return None
            if any(inside):
                raise Failure(_overrun(verb, name, before=low < base))
        if not self.addresses_are_data:
            raise _far_out(verb, "every tensor that the kernel was given")

    def _note(
        self, verb: str, operand: _Operand, addresses: NDArray[Any], low: int, high: int
    ) -> None:
        if not self.stray and not operand.valid[addresses - np.uint64(operand.base)].all():
            self.stray = _with_line(f"The first {verb} out of bounds was of `{operand.name}`:")
        if not self.overrun and (low < operand.first or high > operand.last):
            self.overrun = _with_line(_overrun(verb, operand.name, before=low < operand.first))


def _overrun(verb: str, name: str, before: bool) -> str:
    return (
        f"A {verb} goes out of bounds, {'before the start' if before else 'past the end'} of "
        f"`{name}`. That memory is not the tensor's, and on a GPU it may be nobody's: the kernel "
        f"then dies of an illegal memory access. Give the {verb} a `mask` that covers every edge."
    )


def _far_out(verb: str, of: str) -> Failure:
    return Failure(
        f"A {verb} goes far out of bounds of {of}. Check its mask, and that each index is "
        "multiplied by the right stride."
    )


def _with_line(message: str) -> str:
    return "\n".join([message, *tracebacks.point_at(job.places(), job.labels)[-1:]])


def _tensors(argument: Any) -> Iterator[torch.Tensor]:
    """Those in a kernel's argument. A descriptor or a reinterpreted tensor has one as `base`."""
    if isinstance(argument, torch.Tensor):
        yield argument
    elif isinstance(argument, tuple):
        for item in argument:
            yield from _tensors(item)
    elif hasattr(argument, "base"):
        yield from _tensors(argument.base)
