"""Stream-K's workspace: global memory for partial sums, and counters of who has arrived.

A worker has at most two pieces that are not whole tiles: one that begins a tile, and one that
does not. So each block has two *slots*. A worker begins at most one split tile, so that tile's
counter is filed under its first worker. Each consumer has its own counter and part of the slot.
"""

from dataclasses import dataclass

import cutlass.cute as cute
import torch
from cutlass import Constexpr, Int32
from cutlass.memory import SmemAllocator

from cutecamp_kernels.hopper.config import WARPGROUP, WGMMA_M, GemmConfig
from cutecamp_kernels.hopper.stream_k_scheduler import Peers
from cutecamp_kernels.launch import TensorType
from cutecamp_kernels.occupancy import resident_blocks

WORKSPACE_TYPES = (TensorType(torch.float32, 1, 0, 16), TensorType(torch.int32, 1, 0, 4))
"""Of the two tensors from `new_workspace`, for `CompiledEntry`."""
_VECTOR = 4
"""FP32 values in a thread's widest access."""


def new_workspace(
    config: GemmConfig, blocks: int | None = None, device: torch.device | str = "cuda"
) -> tuple[torch.Tensor, torch.Tensor]:
    """Partials and counters for any problem, and for `blocks` blocks: by default, all that fit.

    Every launch leaves the counters at zero, so launches that follow each other can share a
    workspace. Launches that may overlap, on different streams, need one each.
    """
    blocks = resident_blocks(config.cluster_size) if blocks is None else blocks
    if blocks < 1:
        raise ValueError(f"blocks must be at least 1, not {blocks}")
    values = blocks * 2 * config.tile_m * config.tile_n
    return (
        torch.empty(values, dtype=torch.float32, device=device),
        torch.zeros(blocks * config.consumers, dtype=torch.int32, device=device),
    )


@dataclass(frozen=True)
class Workspace:
    config: Constexpr[GemmConfig]
    mPartials: cute.Tensor
    mCounters: cute.Tensor

    def blocks(self) -> Int32:
        """How many it has room for."""
        config = self.config
        slots = Int32(self.mPartials.shape[0]) // (config.tile_m * config.tile_n)
        return Int32(cute.math.min(slots // 2, Int32(self.mCounters.shape[0]) // config.consumers))

    def allocate(self, smem: SmemAllocator) -> cute.Tensor:
        """A word for each consumer, through which one thread tells the others a count."""
        return smem.allocate_tensor(Int32, cute.make_layout(self.config.consumers))

    def meeting(self, sCount: cute.Tensor, peers: Peers, consumer: Int32) -> "Meeting":
        return Meeting(self, sCount, peers, consumer)


@dataclass(frozen=True)
class Meeting:
    """Where one consumer meets its peers over one tile. All its threads call each method."""

    workspace: Workspace
    sCount: cute.Tensor
    peers: Peers
    consumer: Int32

    def save(self, acc: cute.Tensor) -> None:
        """Write the accumulator to this worker's slot."""
        for registers, memory in self._vectors(acc, self.peers.own):
            memory.store(registers.load())

    def load(self, acc: cute.Tensor, worker: Int32) -> None:
        """Replace the accumulator by what a worker saved."""
        for registers, memory in self._vectors(acc, worker):
            registers.store(memory.load())

    def add(self, acc: cute.Tensor, worker: Int32) -> None:
        """Add what a worker saved to the accumulator."""
        for registers, memory in self._vectors(acc, worker):
            registers.store(registers.load() + memory.load())

    @cute.jit
    def count(self, amount: Int32) -> Int32:
        """Add to the tile's counter, once for the whole consumer, and return what it was before.

        Whoever sees this addition also sees what was saved before it.
        """
        counter = self.workspace.mCounters.iterator + self._place(self.peers.first)
        sCount, consumer = self.sCount, self.consumer
        # One thread releases and acquires. The barriers extend that to the other 127.
        cute.arch.barrier(barrier_id=1 + consumer, number_of_threads=WARPGROUP)
        if cute.arch.thread_idx()[0] % WARPGROUP == 0:
            sCount[consumer] = cute.arch.atomic_add(
                counter, Int32(amount), sem="acq_rel", scope="gpu"
            )
        cute.arch.barrier(barrier_id=1 + consumer, number_of_threads=WARPGROUP)
        return Int32(cute.arch.make_warp_uniform(sCount[consumer]))

    def _place(self, worker: Int32) -> Int32:
        config = self.workspace.config
        block = worker * config.cluster_size + cute.arch.block_idx_in_cluster()
        return block * config.consumers + self.consumer

    def _vectors(self, acc: cute.Tensor, worker: Int32) -> list[tuple[cute.Tensor, cute.Tensor]]:
        """Only the same thread of a peer reads these values, so they need not lie as a matrix."""
        size = WGMMA_M * self.workspace.config.tile_n
        slot = 2 * self._place(worker) + Int32(worker == self.peers.first)
        offset = slot * size + cute.arch.thread_idx()[0] % WARPGROUP * _VECTOR
        shape = (_VECTOR, cute.size(acc) // _VECTOR)
        memory = cute.make_tensor(
            self.workspace.mPartials.iterator + cute.assume(offset, divby=_VECTOR),
            cute.make_layout(shape, stride=(1, WARPGROUP * _VECTOR)),
        )
        registers = cute.make_tensor(acc.iterator, cute.make_layout(shape))
        return [(registers[None, i], memory[None, i]) for i in range(shape[1])]
