"""Launching the mainloop with an epilogue of your own.

An epilogue is a frozen dataclass, made on the host and passed to the kernel. Its methods are:

- `allocate(smem)`: every thread calls it first. What it returns comes back as `storage`.
- `store(storage, acc, work, consumer)`: every thread of a consumer calls it for each tile.
- `store_tail()`: every thread of a consumer calls it after its last tile.

An epilogue with loaders also has `load(storage, work, step, consumer)`, which one otherwise idle
warp calls for each tile of each consumer. Its `store` takes `step` in the same place. Both return
`step` advanced: it starts at 0, and counts whatever the epilogue likes from tile to tile.
"""

from dataclasses import dataclass
from typing import Generic, Protocol, cast

import cutlass.cute as cute
from cuda.bindings.driver import CUstream
from cutlass import Int32
from cutlass.memory import SmemAllocator

from cutecamp_kernels.hopper import kernel
from cutecamp_kernels.hopper.mainloop import Mainloop
from cutecamp_kernels.hopper.protocols import Epilogue, Storage
from cutecamp_kernels.hopper.scheduler import PersistentScheduler, Work
from cutecamp_kernels.occupancy import resident_blocks


class CountingEpilogue(Protocol[Storage]):
    """An epilogue with loaders, as described above."""

    def allocate(self, smem: SmemAllocator) -> Storage: ...

    def load(self, storage: Storage, work: Work, step: Int32, consumer: Int32, /) -> Int32: ...

    def store(
        self, storage: Storage, acc: cute.Tensor, work: Work, step: Int32, consumer: Int32, /
    ) -> Int32: ...

    def store_tail(self) -> None: ...


@dataclass(frozen=True)
class Counted(Generic[Storage]):
    """Keeps each thread's `step` in a register, so that the kernel need not know of it."""

    inner: CountingEpilogue[Storage]

    def allocate(self, smem: SmemAllocator) -> tuple[Storage, cute.Tensor]:
        rStep = cute.make_rmem_tensor(1, Int32)
        rStep[0] = Int32(0)
        return self.inner.allocate(smem), rStep

    def load_ahead(self, both: tuple[Storage, cute.Tensor], work: Work, consumer: Int32) -> None:
        storage, rStep = both
        rStep[0] = _step("load", self.inner.load(storage, work, rStep[0], consumer))

    def store(
        self, both: tuple[Storage, cute.Tensor], acc: cute.Tensor, work: Work, consumer: Int32
    ) -> None:
        storage, rStep = both
        rStep[0] = _step("store", self.inner.store(storage, acc, work, rStep[0], consumer))

    def store_tail(self) -> None:
        self.inner.store_tail()


def _step(method: str, returned: Int32 | None) -> Int32:
    if returned is None:
        raise TypeError(f"the epilogue's `{method}` must return `step`, advanced")
    return Int32(returned)


def launch(
    mainloop: Mainloop,
    epilogue: Epilogue[Storage] | CountingEpilogue[Storage],
    stream: CUstream,
    loaders: bool = False,
) -> None:
    """Call this from a `@cute.jit` entry."""
    config = mainloop.config
    (m, k), (n, _) = mainloop.a.tensor.shape, mainloop.b.tensor.shape
    scheduler = PersistentScheduler.create(config, (m, n, k), resident_blocks(config.cluster_size))
    if loaders:
        counted = Counted(cast(CountingEpilogue[Storage], epilogue))
        kernel.launch(scheduler, mainloop, counted, stream)
    else:
        kernel.launch(scheduler, mainloop, cast(Epilogue[Storage], epilogue), stream)
