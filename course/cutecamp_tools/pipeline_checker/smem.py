"""Shared memory: mbarriers, buffers, and a thread's own loads and stores.

A buffer holds no numbers, only a label such as "A3". Each write leaves one, and each read names
the one that it needs. Every block of a cluster has its own copy of each mbarrier and buffer.
"""

from dataclasses import dataclass, replace

from cutecamp_tools.pipeline_checker.tracing import integer, record

MAX_BYTES = 2**20 - 1


@dataclass(frozen=True)
class Mbarrier:
    """A pointer into an array of mbarriers: `full + stage`, as in the DSL."""

    name: str
    count: int
    index: int = 0

    def __add__(self, offset: int) -> "Mbarrier":
        index = integer(f"An index into `{self.name}`", self.index + offset, 0, self.count - 1)
        return replace(self, index=index)

    def __getitem__(self, offset: int) -> "Mbarrier":
        return self + offset

    def __str__(self) -> str:
        return f"{self.name}[{self.index}]" if self.count > 1 else self.name


@dataclass(frozen=True)
class Buffer:
    """One buffer, or one part of it."""

    name: str
    cells: tuple[str, ...]
    """The pieces that are tracked one by one."""
    nbytes: int


@dataclass(frozen=True)
class Buffers:
    """`sA[stage]` is a whole buffer, and `sA[stage, part]` one of its equal parts."""

    name: str
    count: int
    nbytes: int
    parts: int

    def __getitem__(self, where: int | tuple[int, int]) -> Buffer:
        index, part = where if isinstance(where, tuple) else (where, None)
        index = integer(f"An index into `{self.name}`", index, 0, self.count - 1)
        whole = f"{self.name}[{index}]"
        cells = [f"{self.name}[{index}, {i}]" for i in range(self.parts)]
        if self.parts == 1:
            cells = [whole]
        if part is None:
            return Buffer(whole, tuple(cells), self.nbytes)
        cell = cells[integer(f"A part of `{self.name}`", part, 0, self.parts - 1)]
        return Buffer(cell, (cell,), self.nbytes // self.parts)


def mbarriers(name: str, count: int = 1) -> Mbarrier:
    """Each still needs `arch.mbarrier_init`."""
    return Mbarrier(name, integer("The number of mbarriers", count, 1, 64))


def buffers(name: str, count: int = 1, nbytes: int = 1024, parts: int = 1) -> Buffers:
    """`count` buffers of `nbytes` each. Give `parts` if several writers each fill a share."""
    integer("The number of buffers", count, 1, 64)
    if integer("A buffer's bytes", nbytes, 1, MAX_BYTES) % integer("`parts`", parts, 1, 16):
        raise ValueError(f"{nbytes} bytes do not divide into {parts} equal parts.")
    return Buffers(name, count, nbytes, parts)


def read(buffer: Buffer, data: object) -> None:
    """`ldmatrix`, or any ordinary load. The buffer must hold `data`."""
    record("read", operands=[operand(buffer, data)])


def write(buffer: Buffer, data: object) -> None:
    """`stmatrix`, or any ordinary store."""
    record("write", operands=[operand(buffer, data)])


def operand(buffer: Buffer, data: object) -> tuple[str, tuple[str, ...], str]:
    """How a call lists a buffer: its name, its cells and the label."""
    if isinstance(buffer, Buffers):
        raise ValueError(f"Say which buffer, as in `{buffer.name}[0]`.")
    if not isinstance(buffer, Buffer):
        raise ValueError(f"Expected a buffer from `smem.buffers`, not {buffer!r}.")
    return buffer.name, buffer.cells, str(data)


def barrier_name(barrier: Mbarrier) -> str:
    if not isinstance(barrier, Mbarrier):
        raise ValueError(f"Expected an mbarrier from `smem.mbarriers`, not {barrier!r}.")
    return str(barrier)
