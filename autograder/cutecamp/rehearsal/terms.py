"""Where data comes from: a graph of terms over the elements of the inputs.

A *cell* is an integer that names one term. Its low bits are a hash of the term, which sums and
products respect: two polynomials that are equal have one hash, however they were bracketed. So a
whole output is compared with its contract at once, and only a wrong element is ever spelled out.
"""

import bisect
import math
import zlib
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cutecamp.rehearsal.findings import Line, Place

Cells = NDArray[np.int64]

PRIME = 1_048_573
"""So small that a product of matrices of hashes is exact in float64."""
_BITS = 20
ZERO = 0
"""The cell of the constant 0."""


@dataclass(slots=True)
class Node:
    """One operation on an array of cells, which made a term for each of them."""

    kind: str
    shape: tuple[int, ...]
    operands: tuple[Cells, ...]
    place: Place
    detail: Any = None
    """An input's name, a constant's value, where junk lies, or the sums that a product dropped."""
    cuts: tuple[Line, ...] = ()
    """Other lines that it rests on, such as those that made the view through which it went."""


def hashes(cells: Any) -> Any:
    return cells & (2**_BITS - 1)


class Ledger:
    """All the terms of one rehearsal. `place` is where the source is being followed."""

    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self.place = Place()
        self._nodes: list[Node] = []
        self._starts: list[int] = []
        self._count = 0
        self._constants: dict[float, Cells] = {}
        self._random = np.random.default_rng(0)
        self.constant(0.0)

    def find(self, cell: int) -> tuple[Node, int]:
        """The node that made a cell, and which of its results that is."""
        number = cell >> _BITS
        at = bisect.bisect_right(self._starts, number) - 1
        return self._nodes[at], number - self._starts[at]

    def input(self, name: str, shape: tuple[int, ...]) -> Cells:
        return self._add("input", np.asarray(self._random.integers(1, PRIME, shape)), (), name)

    def junk(self, where: Any) -> int:
        return int(self._add("junk", np.asarray(self._random.integers(1, PRIME)), (), where))

    def constant(self, value: float) -> Cells:
        if value not in self._constants:
            code = zlib.crc32(str(value).encode())
            if math.isfinite(value):
                ratio = Fraction(value).limit_denominator(10**5)
                if not math.isclose(ratio, value, rel_tol=1e-12):
                    ratio = Fraction(value)
                code = ratio.numerator * pow(ratio.denominator, -1, PRIME)
            self._constants[value] = self._add("constant", np.asarray(code % PRIME), (), value)
        return self._constants[value]

    def move(self, cells: Cells, cuts: tuple[Line, ...] = ()) -> Cells:
        """The same terms, remembering that they passed this place."""
        moved = self._add("move", hashes(cells), (cells,))
        self._nodes[-1].cuts = cuts
        return moved

    def apply(self, kind: str, *operands: Cells) -> Cells:
        """Element by element. Any `kind` but those of a field is a function known only by name."""
        a, b = hashes(operands[0]), hashes(operands[-1])
        if kind == "add":
            code = a + b
        elif kind == "sub":
            code = a - b
        elif kind == "mul":
            code = a * b
        elif kind == "inverse":
            code = _power(a, PRIME - 2)
        else:
            parts = [hashes(x) for x in operands]
            if kind in ("max", "min"):
                parts = [np.minimum(a, b), np.maximum(a, b)]
            code = zlib.crc32(kind.encode()) % PRIME
            for part in parts:
                code = _power((code * 40_503 + part + 1) % PRIME, 5) + 7
        return self._add(kind, np.asarray(code % PRIME), operands)

    def total(self, cells: Cells) -> Cells:
        """The sum over the last axis."""
        return self._add("total", np.asarray(hashes(cells).sum(-1) % PRIME), (cells,))

    def product(self, a: Cells, b: Cells, c: Cells | None, dropped: Cells | None = None) -> Cells:
        """c + a·bᵀ, for each of a stack of matrices."""
        code = (hashes(a).astype(float) @ hashes(b).astype(float).swapaxes(-1, -2)).astype(np.int64)
        if c is not None:
            code += hashes(c)
        return self._add("product", code % PRIME, (a, b) if c is None else (a, b, c), dropped)

    def _add(
        self, kind: str, code: Cells, operands: tuple[Cells, ...], detail: Any = None
    ) -> Cells:
        start, self._count = self._count, self._count + code.size
        self._starts.append(start)
        self._nodes.append(Node(kind, code.shape, operands, self.place, detail))
        cells = np.arange(start << _BITS, self._count << _BITS, 1 << _BITS).reshape(code.shape)
        cells |= code
        return cells


def _power(base: Any, exponent: int) -> Any:
    result = 1
    while exponent:
        if exponent & 1:
            result = result * base % PRIME
        base, exponent = base * base % PRIME, exponent >> 1
    return result


LEDGER = Ledger()


@dataclass(frozen=True)
class Terms:
    """An array of terms, in which a contract writes what an output must be. As in NumPy."""

    cells: Cells

    @property
    def shape(self) -> tuple[int, ...]:
        return self.cells.shape

    def __getitem__(self, index: Any) -> "Terms":
        return Terms(self.cells[index])

    def __add__(self, other: "Terms | float") -> "Terms":
        return self.apply("add", other)

    def __sub__(self, other: "Terms | float") -> "Terms":
        return self.apply("sub", other)

    def __mul__(self, other: "Terms | float") -> "Terms":
        return self.apply("mul", other)

    __radd__, __rmul__ = __add__, __mul__

    def apply(self, kind: str, *others: "Terms | float") -> "Terms":
        rest = (x.cells if isinstance(x, Terms) else LEDGER.constant(x) for x in others)
        return Terms(LEDGER.apply(kind, self.cells, *rest))

    def times_transposed(self, other: "Terms") -> "Terms":
        return Terms(LEDGER.product(self.cells, other.cells, None))

    def row_means(self) -> "Terms":
        """Over the last axis, which is kept with a length of 1."""
        return Terms(LEDGER.total(self.cells)[..., None]) * (1 / self.shape[-1])

    def reshape(self, *shape: int) -> "Terms":
        return Terms(self.cells.reshape(shape))

    def transposed(self) -> "Terms":
        return Terms(self.cells.T)
