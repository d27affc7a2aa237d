"""What the kernel asks of its three parts: a scheduler, a mainloop and an epilogue.

A part is a frozen dataclass. It is made on the host, and passed to the kernel as an argument. It
need not inherit from anything here: having the methods is enough.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, Protocol, Self, TypeVar, runtime_checkable

import cutlass.cute as cute
from cutlass import Int32
from cutlass.memory import SmemAllocator

from cutecamp_kernels.hopper.config import GemmConfig
from cutecamp_kernels.hopper.mainloop import MainloopStorage
from cutecamp_kernels.hopper.scheduler import Block, Work

Storage = TypeVar("Storage")
"""Whatever an epilogue's `allocate` returns. Its other methods get it back."""
Part = TypeVar("Part")


@runtime_checkable
class Scheduler(Protocol):
    """Which tile is next? Every role asks, and gets the same answers."""

    def grid(self) -> tuple[int, int, Int32]:
        """The launch grid: x and y span one cluster, z counts the clusters."""

    def first_work(self, block: Block) -> Work: ...

    def next_work(self, work: Work, block: Block) -> Work: ...


@runtime_checkable
class Mainloop(Protocol):
    """How is one tile summed over K? `step` counts the caller's K blocks, from tile to tile."""

    @property
    def config(self) -> GemmConfig: ...

    def allocate(self, smem: SmemAllocator) -> MainloopStorage:
        """Every thread calls this. It ends in a barrier for the whole cluster."""

    def load(self, storage: MainloopStorage, work: Work, step: Int32) -> Int32:
        """One producer warp calls this for each tile. Returns the new `step`."""

    def load_tail(self, storage: MainloopStorage, step: Int32) -> None:
        """That warp calls this after its last tile."""

    def mma(
        self, storage: MainloopStorage, work: Work, step: Int32, consumer: Int32
    ) -> tuple[cute.Tensor, Int32]:
        """Each consumer calls this for each tile. Returns its accumulator and the new `step`."""


@runtime_checkable
class Epilogue(Protocol[Storage]):
    """How does the sum reach global memory?"""

    def allocate(self, smem: SmemAllocator) -> Storage:
        """Every thread calls this, before the barrier in the mainloop's `allocate`."""

    def store(self, storage: Storage, acc: cute.Tensor, work: Work, consumer: Int32, /) -> None:
        """Every thread of a consumer calls this for each tile."""

    def store_tail(self) -> None:
        """And this after its last."""


# What some parts can do besides.


@runtime_checkable
class TwoHalves(Protocol):
    """A mainloop whose `mma` also comes in halves, for one consumer that takes a whole tile."""

    def issue(self, storage: MainloopStorage, work: Work, step: Int32) -> tuple[cute.Tensor, Int32]:
        """Issue every WGMMA. The accumulator may not be read before `finish`."""

    def finish(self, storage: MainloopStorage, step: Int32) -> None: ...


@runtime_checkable
class HasLoaders(Epilogue[Storage], Protocol):
    """An epilogue with loads of its own, which the producer's spare warps issue."""

    def load_ahead(self, storage: Storage, work: Work, consumer: Int32) -> None:
        """One warp for each consumer calls this for each tile."""


@runtime_checkable
class SurroundsMainloop(Epilogue[Storage], Protocol):
    """An epilogue with work to do before the sums exist, such as starting its loads."""

    def surround(
        self, storage: Storage, multiply: Callable[[], cute.Tensor], work: Work, consumer: Int32
    ) -> None:
        """In place of `store`. It calls `multiply` once, for the accumulator."""


@runtime_checkable
class Sliceable(Protocol):
    """A mainloop or an epilogue that can be pointed at a piece of its tensors."""

    def problem(self, batch: Int32) -> Self:
        """The part for one problem of a batch. Every tensor's last mode is the batch."""

    def moved(self, down: Int32, right: Int32) -> Self:
        """The part whose tiles all lie so many rows and columns further on."""


# Bases for a wrapper: a part that changes one thing about another, and passes the rest on.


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
