"""A₁·B₁ᵀ + A₂·B₂ᵀ + …, summed in one accumulator.

That is one product whose K runs through each pair in turn, so only the producer need know.
"""

from dataclasses import dataclass, replace
from typing import Self

import cutlass.cute as cute
from cutlass import Int32

from cutecamp_kernels.hopper.mainloop import Mainloop, MainloopStorage
from cutecamp_kernels.hopper.protocols import MainloopWrapper
from cutecamp_kernels.hopper.scheduler import Work


@dataclass(frozen=True)
class Chain(MainloopWrapper):
    """`inner` has the first pair. All pairs must have the same types and contiguous modes."""

    inner: Mainloop
    others: tuple[Mainloop, ...]
    k_blocks: tuple[Int32, ...]
    """Of each pair. TMA fills a ragged last block with zeros."""

    def problem(self, batch: Int32) -> Self:
        first, *others = (link.problem(batch) for link in (self.inner, *self.others))
        return replace(self, inner=first, others=tuple(others))

    def moved(self, down: Int32, right: Int32) -> Self:
        first, *others = (link.moved(down, right) for link in (self.inner, *self.others))
        return replace(self, inner=first, others=tuple(others))

    def load(self, storage: MainloopStorage, work: Work, step: Int32) -> Int32:
        begin, end = work.k_begin, work.k_end
        for link, count in zip((self.inner, *self.others), self.k_blocks, strict=True):
            first, last = cute.math.max(begin, Int32(0)), cute.math.min(end, count)
            step = link.load(storage, work._replace(k_begin=first, k_end=last), step)
            begin, end = begin - count, end - count
        return step
