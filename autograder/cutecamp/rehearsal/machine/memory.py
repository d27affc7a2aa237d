"""Global memory, shared memory and registers. An element holds a term, or else an integer."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from cutecamp.rehearsal.findings import Place, Slip
from cutecamp.rehearsal.machine.accesses import (
    READ,
    WGMMA,
    WRITE,
    Access,
    History,
    Span,
    why_in_flight,
)
from cutecamp.rehearsal.machine.threads import WARP, Block, Clock, Mask, Warp, now
from cutecamp.rehearsal.terms import LEDGER, Cells, Node, hashes
from cutecamp.rehearsal.wording import element

UNSET = -(2**62)
"""What an integer is before it has been written."""
Addresses = NDArray[np.int64]


class Memory:
    """Addresses count elements. `on` says which of them take part; None for all."""

    space = ""

    def __init__(self, size: int, dtype: Any) -> None:
        self.name, self.size, self.place = "", size, LEDGER.place
        self.width, self.integer = dtype.width, not dtype.is_float
        self.name_is_final = False
        self.swizzle: Any = ...
        self.tensor_maps: dict[int, Any] = {}
        self.cells: Cells

    def __str__(self) -> str:
        return f"`{self.name}`" if self.name else f"the {self.space} made at {self.place}"

    def read(self, addresses: Addresses, on: Mask | None) -> Cells:
        raise NotImplementedError

    def write(self, addresses: Addresses, on: Mask | None, cells: Cells) -> None:
        raise NotImplementedError

    def require_inside(self, addresses: Addresses, verb: str) -> None:
        if addresses.size and (addresses.min() < 0 or addresses.max() >= self.size):
            stray = addresses[(addresses < 0) | (addresses >= self.size)].flat[0]
            raise Slip(
                f"{LEDGER.place} {verb} element {stray:,} of {self}, which has {self.size:,}. An "
                "index into it is out of range.",
                LEDGER.place,
            )

    def _fresh(self, shape: Any, why: Any) -> Cells:
        return np.full(shape, UNSET if self.integer else LEDGER.junk(why))


class Registers(Memory):
    space = "registers"

    def __init__(self, size: int, dtype: Any) -> None:
        super().__init__(size, dtype)
        self.cells = self._fresh((now.team.lanes, size), "registers")
        self.in_flight: list[tuple[Access, bool]] = []
        """WGMMAs, and whether each writes these registers or only reads them."""
        self.is_read = False
        """Whether a thread has read them since the last WGMMA."""
        self.touched: tuple[int, Place] | None = None
        """How many WGMMA fences had been passed at the last ordinary write, and where that was."""

    def read(self, addresses: Addresses, on: Mask | None) -> Cells:
        slots, self.is_read = self._slots(addresses, on, "reads"), True
        if len(slots) == 1:
            return np.asarray(self.cells.take(slots[0], 1))
        return np.take_along_axis(self.cells, slots, 1)

    def write(self, addresses: Addresses, on: Mask | None, cells: Cells) -> None:
        slots = self._slots(addresses, on, "writes")
        self.touched = now.team.notes.get("fences", 0), LEDGER.place
        if len(slots) == 1:
            kept = cells if on is None else np.where(on, cells, self.cells.take(slots[0], 1))
            self.cells[:, slots[0]] = kept
        else:
            lanes, columns = np.nonzero(np.broadcast_to(True if on is None else on, slots.shape))
            values = np.broadcast_to(cells, slots.shape)
            self.cells[lanes, slots[lanes, columns]] = values[lanes, columns]

    def _slots(self, addresses: Addresses, on: Mask | None, verb: str) -> Addresses:
        if on is not None and len(addresses) > 1:
            addresses = np.where(on, addresses, addresses[np.broadcast_to(on, addresses.shape)][0])
        self.require_inside(addresses, verb)
        if self.in_flight:
            self.in_flight = [entry for entry in self.in_flight if not entry[0].done]
            span = Span.of(addresses)
            for access, written in reversed(self.in_flight):
                if (written or verb == "writes") and span.bits & access.span.seen_from(span.low):
                    raise Slip(
                        f"{LEDGER.place} {verb} {self} while the {WGMMA} at {access.place} may "
                        f"still be using it. {why_in_flight(access, access.skipped_by)}",
                        access.skipped_by and access.skipped_by[0],
                        LEDGER.place,
                        access.place,
                    )
        return addresses


class Common(Memory):
    """Memory that several warps can reach."""

    history: History | None = None

    def read(self, addresses: Addresses, on: Mask | None) -> Cells:
        addresses, on = self._spread(addresses, on, "reads")
        self.note(READ, addresses, on)
        return np.asarray(self.cells[np.where(on, addresses, 0)])

    def write(self, addresses: Addresses, on: Mask | None, cells: Cells) -> None:
        self.write_as(WRITE, addresses, on, cells)

    def write_as(
        self, kind: str, addresses: Addresses, on: Mask | None, cells: Cells
    ) -> list[Access]:
        addresses, on = self._spread(addresses, on, "writes")
        chosen, cells = addresses[on], np.broadcast_to(cells, addresses.shape)[on]
        changes = bool((hashes(self.cells[chosen]) != hashes(cells)).any())
        accesses = self.note(kind, addresses, on, changes)
        self.put(chosen, cells)
        return accesses

    def put(self, addresses: Addresses, cells: Cells) -> None:
        self.cells[addresses] = cells

    def note(self, kind: str, addresses: Addresses, on: Mask, changes: bool = True) -> list[Access]:
        accesses = []
        for i, warp in enumerate(now.team.warps if self.history else ()):
            lanes = slice(i * WARP, (i + 1) * WARP)
            if (own := addresses[lanes][on[lanes]]).size:
                accesses.append(self.record(kind, Span.of(own), [warp], changes))
        return accesses

    def record(
        self, kind: str, span: Span, warps: list[Warp], changes: bool = True, barrier: Any = None
    ) -> Access:
        access = Access(kind, span, warps, barrier=barrier)
        if kind in (READ, WRITE):
            access.done.append(warps[0].stamp())
        if self.history:
            self.history.add(access, str(self), changes)
        return access

    def _spread(self, addresses: Addresses, on: Mask | None, verb: str) -> tuple[Addresses, Mask]:
        shape = now.team.lanes, addresses.shape[1]
        if addresses.shape != shape:
            addresses = np.broadcast_to(addresses, shape)
        enabled = np.ones(shape, bool)
        if on is not None:
            enabled &= on
        self.require_inside(addresses[enabled], verb)
        return addresses, enabled


class Shared(Common):
    space = "shared memory"

    def __init__(self, size: int, dtype: Any, block: Block, key: Any) -> None:
        super().__init__(size, dtype)
        self.block, self.key, self.dtype, self.history = block, key, dtype, History()
        self.writes: dict[Place, Node] = {}
        """The first move into it from each place."""
        self.cells = self._fresh(size, self)
        self.mbarriers: dict[int, Any] = {}
        self.labels: dict[int, str] = {}
        """What the source calls pointers into it, by address."""
        self.untyped = False
        """True for plain bytes, until a pointer gives them a type."""
        self.loaded_type: Any = None
        """That of the matrix from which TMA last filled it."""

    def put(self, addresses: Addresses, cells: Cells) -> None:
        if LEDGER.place not in self.writes and cells.size and not self.integer:
            self.writes[LEDGER.place] = LEDGER.find(int(cells[0]))[0]
        self.cells[addresses] = cells

    def give_type(self, dtype: Any) -> None:
        self.size, self.width = self.size * self.width // dtype.width, dtype.width
        self.dtype, self.integer, self.untyped = dtype, not dtype.is_float, False
        self.cells = self._fresh(self.size, self)

    def in_rank(self, rank: int) -> "Shared":
        """The same allocation in another block of the cluster."""
        cluster = self.block.cluster
        if not 0 <= rank < len(cluster):
            raise Slip(
                f"{LEDGER.place} reaches for block {rank} of the cluster, whose blocks are "
                f"numbered 0 to {len(cluster) - 1}.",
                LEDGER.place,
                self.block.grid.place,
            )
        block = cluster[rank]
        if self.key not in block.memories:
            twin = block.memories[self.key] = Shared(self.size, self.dtype, block, self.key)
            twin.name, twin.place, twin.labels = self.name, self.place, self.labels
        found: Shared = block.memories[self.key]
        return found


class Global(Common):
    """One operand. `addresses` has its shape, and says where each element lies."""

    space = "global memory"

    def __init__(self, name: str, dtype: Any, addresses: Addresses, role: str) -> None:
        super().__init__(int(addresses.max()) + 1, dtype)
        self.name, self.name_is_final, self.addresses, self.role = name, True, addresses, role
        self.cells = self._fresh(self.size, "global memory")
        self.blank = int(self.cells[0])
        self.writers: dict[Place, None] = {}
        self.counted_at: dict[Place, None] = {}
        self.clocks: dict[int, Clock] = {}
        """What each address's atomics have released."""
        self.overwritten: list[tuple[int, int]] = []
        """Where one team's store replaced a different one of another's: the address and term."""
        self._writer = np.full(self.size, -1, np.int16)
        self._is_read = False
        self._exists = np.zeros(self.size, bool)
        self._exists[addresses] = True

    def read(self, addresses: Addresses, on: Mask | None) -> Cells:
        self._is_read = True
        return super().read(addresses, on)

    def put(self, addresses: Addresses, cells: Cells) -> None:
        here = LEDGER.place
        if self.role == "in" and addresses.size:
            raise Slip(f"{here} writes to {self}, which is an input.", here)
        self.writers[here] = None
        old = self.cells[addresses]
        if not (self.history or self._is_read or self.integer):
            clash = (old != self.blank) & (hashes(old) != hashes(cells))
            team = now.team.warps[0].agent
            if clash.any() and (clash := clash & (self._writer[addresses] != team)).any():
                self.overwritten.append((int(addresses[clash][0]), int(old[clash][0])))
            self._writer[addresses] = team
        self.cells[addresses] = cells

    def require_inside(self, addresses: Addresses, verb: str) -> None:
        if not addresses.size:
            return
        if addresses.min() >= 0 and addresses.max() < self.size and self._exists[addresses].all():
            return
        inside = (addresses >= 0) & (addresses < self.size)
        inside[inside] = self._exists[addresses[inside]]
        shape = self.addresses.shape
        raise Slip(
            f"{LEDGER.place} {verb} outside {self}, whose shape is {shape}: first where "
            f"{self.element_at(int(addresses[~inside].flat[0]))} would be. Either the index is "
            "wrong, or no test or predicate holds back the threads that lie past the edge.",
            LEDGER.place,
        )

    def element_at(self, address: int) -> str:
        shape, index = self.addresses.shape, [0] * self.addresses.ndim
        strides = [
            int(self.addresses.take(1, axis).flat[0]) if size > 1 else self.size
            for axis, size in enumerate(shape)
        ]
        for axis in sorted(range(len(shape)), key=lambda axis: -strides[axis]):
            index[axis], address = divmod(address, strides[axis] or 1)
        return element(self.name, index)
