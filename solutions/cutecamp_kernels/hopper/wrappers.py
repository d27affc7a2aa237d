"""Bases for a part that changes one thing about another, and passes the rest on."""

from dataclasses import dataclass
from typing import Generic, TypeVar

import cutlass.cute as cute
from cutlass import Int32
from cutlass.memory import SmemAllocator

from cutecamp_kernels.hopper.config import GemmConfig
from cutecamp_kernels.hopper.mainloop import MainloopStorage
from cutecamp_kernels.hopper.protocols import (
    Epilogue,
    HasLoaders,
    Mainloop,
    Sliceable,
    Storage,
    TwoHalves,
)
from cutecamp_kernels.hopper.scheduler import Work

Part = TypeVar("Part")


@dataclass(frozen=True)
class MainloopWrapper:
    inner: Mainloop

    @property
    def config(self) -> GemmConfig:
        return self.inner.config

    def allocate(self, smem: SmemAllocator) -> MainloopStorage:
        return self.inner.allocate(smem)

    def load(self, storage: MainloopStorage, work: Work, step: Int32) -> Int32:
        return self.inner.load(storage, work, step)

    def load_tail(self, storage: MainloopStorage, step: Int32) -> None:
        self.inner.load_tail(storage, step)

    def mma(
        self, storage: MainloopStorage, work: Work, step: Int32, consumer: Int32
    ) -> tuple[cute.Tensor, Int32]:
        return self.inner.mma(storage, work, step, consumer)

    def issue(self, storage: MainloopStorage, work: Work, step: Int32) -> tuple[cute.Tensor, Int32]:
        return in_halves(self.inner).issue(storage, work, step)

    def finish(self, storage: MainloopStorage, step: Int32) -> None:
        in_halves(self.inner).finish(storage, step)


@dataclass(frozen=True)
class EpilogueWrapper(Generic[Storage]):
    inner: Epilogue[Storage]

    def __post_init__(self) -> None:
        require_no_loaders(self.inner, type(self).__name__)

    def allocate(self, smem: SmemAllocator) -> Storage:
        return self.inner.allocate(smem)

    def store_tail(self) -> None:
        self.inner.store_tail()


def in_halves(mainloop: Mainloop) -> TwoHalves:
    if not isinstance(mainloop, TwoHalves):
        raise ValueError(
            f"ping-pong needs a mainloop with `issue` and `finish`, such as a WholeTileMainloop, "
            f"not a {type(mainloop).__name__}"
        )
    return mainloop


def require_no_loaders(epilogue: Epilogue[Storage], user: str) -> None:
    """Its `store` would wait for ever for loads that nobody issues."""
    if isinstance(epilogue, HasLoaders):
        raise ValueError(f"{user} can't take an epilogue with loaders")


def problem(part: Part, batch: Int32) -> Part:
    return _sliceable(part).problem(batch)  # type: ignore[return-value]


def moved(part: Part, down: Int32, right: Int32) -> Part:
    return _sliceable(part).moved(down, right)  # type: ignore[return-value]


def _sliceable(part: object) -> Sliceable:
    if not isinstance(part, Sliceable):
        raise TypeError(f"to be wrapped so, a {type(part).__name__} needs `problem` and `moved`")
    return part
