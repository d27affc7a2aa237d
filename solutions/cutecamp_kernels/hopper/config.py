"""The compile-time choices that the parts of a Hopper GEMM must agree on."""

from dataclasses import dataclass, field, replace
from typing import Self

WARP = 32
WARPGROUP = 128
WGMMA_M = 64
"""Rows of one WGMMA, and so of one consumer warpgroup's share of a tile."""
SWIZZLE_ALIGNMENT = 1024
"""The 128-byte swizzle repeats every eight rows, and a buffer must start where it does."""

_MAX_BOX = 256
"""Elements along one side of a TMA box. WGMMA is no wider either."""
_MAX_CLUSTER = 8
_MAX_STAGES = 12
"""More are allowed, but are not chosen."""
_SHARED_BYTES = 227 * 1024 - 2 * SWIZZLE_ALIGNMENT
"""A block's shared memory, less room for barriers and for the padding that follows them."""
_REGISTERS = 65536
SPARE_REGISTERS = 40
"""What a consumer thread needs beside its sums."""


class _Auto(int):
    def __repr__(self) -> str:
        return "AUTO"


AUTO: int = _Auto()
"""The value of a field that `GemmConfig` works out from the others."""


@dataclass(frozen=True)
class RingConfig:
    """Who shares a ring of stages: all that `TmaPipeline` needs to know."""

    tile_m: int = 128
    tile_n: int = 256
    tile_k: int = 64
    cluster_m: int = 2
    cluster_n: int = 1
    stages: int = 4

    @property
    def tile(self) -> tuple[int, int, int]:
        return self.tile_m, self.tile_n, self.tile_k

    @property
    def cluster(self) -> tuple[int, int, int]:
        return self.cluster_m, self.cluster_n, 1

    @property
    def cluster_size(self) -> int:
        return self.cluster_m * self.cluster_n

    @property
    def consumers(self) -> int:
        """Warpgroups that multiply. One more, the producer, loads."""
        return self.tile_m // WGMMA_M

    @property
    def threads(self) -> int:
        return (1 + self.consumers) * WARPGROUP


@dataclass(frozen=True)
class GemmConfig(RingConfig):
    """Tile, cluster and buffer sizes. The defaults suit large 16-bit problems.

    Raises:
        ValueError: no kernel with these sizes can run on an SM.
    """

    stages: int = AUTO
    """Shared-memory buffers for A and B: as many as fit beside the output's."""
    store_n: int = AUTO
    """Columns of a 16-bit output that one TMA store carries: up to 64, as the tile allows."""
    store_stages: int = AUTO
    """Shared-memory buffers for the output, per consumer: two. Give 0 if the epilogue has none."""
    group_m: int = 8
    """Rows of clusters that the scheduler sweeps together."""
    operand_bits: int = AUTO
    """Of an element of A or B: 8 if `tile_k` is 128 or more, as suits FP8, and otherwise 16."""
    lean_producer: bool = False
    """Leaves the producer the fewest registers there can be, for an epilogue that needs more."""
    _stages_are_auto: bool = field(init=False, repr=False)

    def __post_init__(self) -> None:
        self._check_numbers()
        self._check_tile()
        self._check_registers()
        self._derive("operand_bits", 8 if self.tile_k >= 128 else 16)
        self._check_operands()
        self._derive("store_n", self._widest_store())
        self._derive("store_stages", self._store_buffers())
        self._check_stores()
        object.__setattr__(self, "_stages_are_auto", self.stages is AUTO)
        self._derive("stages", min(max(self._stages_that_fit(), 2), _MAX_STAGES))
        self._check_stages()

    def for_operands(self, bits: int) -> Self:
        """The same choices, derived and checked again now that the operands' type is known."""
        if bits == self.operand_bits:
            return self
        stages = AUTO if self._stages_are_auto else self.stages
        return replace(self, operand_bits=bits, stages=stages)

    @property
    def consumer_registers(self) -> int:
        """For each thread, once the producer has given up what it can spare."""
        least = 24 if self.lean_producer else 32
        sharers = max(self.threads // WARPGROUP - 1, 2)
        return (_register_pool(1 + sharers) - least) // sharers // 8 * 8

    @property
    def producer_registers(self) -> int:
        sharers = max(self.threads // WARPGROUP - 1, 2)
        return _register_pool(1 + sharers) - sharers * self.consumer_registers

    @property
    def stage_bytes(self) -> int:
        return (self.tile_m + self.tile_n) * self.tile_k * self.operand_bits // 8

    @property
    def store_bytes(self) -> int:
        """Of all the output's buffers."""
        return self.consumers * self.store_stages * WGMMA_M * self.store_n * 2

    def _derive(self, name: str, value: int) -> None:
        if getattr(self, name) is AUTO:
            object.__setattr__(self, name, value)

    def _widest_store(self) -> int:
        buffers = 2 if self.store_stages is AUTO else max(self.store_stages, 1)
        return next((n for n in (64, 32, 16) if self.tile_n % (n * buffers) == 0), 8)

    def _store_buffers(self) -> int:
        return 1 if self.tile_n // self.store_n % 2 else 2

    def _stages_that_fit(self) -> int:
        return (_SHARED_BYTES - self.store_bytes) // self.stage_bytes

    def _check_numbers(self) -> None:
        for name, value in vars(self).items():
            least = {"stages": 2, "store_stages": 0, "lean_producer": 0}.get(name, 1)
            if value is not AUTO and not (isinstance(value, int) and value >= least):
                why = ": a WGMMA in flight holds one" if name == "stages" else ""
                raise ValueError(
                    f"{name} must be a whole number, at least {least}, not {value!r}{why}"
                )

    def _check_tile(self) -> None:
        if self.cluster_size > _MAX_CLUSTER or self.cluster_size.bit_count() != 1:
            raise ValueError(
                f"a cluster must have 1, 2, 4 or 8 blocks, not {self.cluster_m} × {self.cluster_n}"
            )
        if max(self.tile) > _MAX_BOX:
            raise ValueError(f"no side of a tile may exceed {_MAX_BOX}, and this is {self.tile}")
        if self.tile_m % WGMMA_M:
            raise ValueError(f"tile_m must be a multiple of {WGMMA_M}, not {self.tile_m}")
        if self.tile_n % (8 * self.cluster_m):
            raise ValueError(
                f"tile_n must be a multiple of 8 × cluster_m = {8 * self.cluster_m}, not "
                f"{self.tile_n}: each of those blocks loads its share of B in groups of 8 rows"
            )

    def _check_registers(self) -> None:
        sums = self.tile_m * self.tile_n // (self.consumers * WARPGROUP)
        if sums + SPARE_REGISTERS > self.consumer_registers:
            raise ValueError(
                f"a {self.tile_m} × {self.tile_n} tile gives each consumer thread {sums} sums, and "
                f"only {self.consumer_registers - SPARE_REGISTERS} fit in its "
                f"{self.consumer_registers} registers: use a smaller tile"
            )

    def _check_operands(self) -> None:
        if self.operand_bits not in (8, 16):
            raise ValueError(f"operand_bits must be 8 or 16, not {self.operand_bits}")
        if self.tile_k % (depth := 256 // self.operand_bits):
            raise ValueError(
                f"tile_k must be a multiple of {depth}, the K of one WGMMA on "
                f"{self.operand_bits}-bit operands, not {self.tile_k}"
            )

    def _check_stores(self) -> None:
        if self.store_n % 8:
            raise ValueError(f"store_n must be a multiple of 8, not {self.store_n}")
        if self.store_stages and self.tile_n % (self.store_n * self.store_stages):
            raise ValueError(
                f"tile_n must be a multiple of store_n × store_stages = {self.store_n} × "
                f"{self.store_stages}, not {self.tile_n}"
            )

    def _check_stages(self) -> None:
        if self.stages > self._stages_that_fit():
            need = self.stages * self.stage_bytes + self.store_bytes
            raise ValueError(
                f"{self.stages} stages of {self.tile} at operand_bits={self.operand_bits}, with "
                f"the output's buffers, need {need // 1024} KB of shared memory, and there are "
                f"{_SHARED_BYTES // 1024} KB: use fewer stages or a smaller tile"
            )


def _register_pool(warpgroups: int) -> int:
    """What one thread of each warpgroup has between them. All start alike, at a multiple of 8."""
    return _REGISTERS // (warpgroups * WARPGROUP) // 8 * 8 * warpgroups
