"""Which keys a query sees."""

from dataclasses import dataclass
from typing import Literal

import cutlass.cute as cute
from cutlass import Constexpr, Int32

Causal = bool | Literal["lower_right"]
"""With True, query i sees keys 0 to i. With "lower_right", the last query sees the last key."""


@dataclass(frozen=True)
class Visibility:
    causal: Constexpr[Causal]
    queries: Int32
    keys: Int32
    mLengths: cute.Tensor | None = None
    """How many of the keys each batch entry has, if not all."""

    def length(self, batch: Int32) -> Int32:
        if self.mLengths is None:
            return self.keys
        return _clamp(self.mLengths[batch], self.keys)

    def seen_by(self, query: Int32, length: Int32) -> Int32:
        """A query sees the keys from 0 up to, but not including, this one."""
        return _clamp(query + 1 + self._lead(length), length) if self.causal else length

    def first_query(self, key: Int32, length: Int32) -> Int32:
        """A key is seen by the queries from this one on."""
        return Int32(cute.math.max(key - self._lead(length), 0)) if self.causal else Int32(0)

    def _lead(self, length: Int32) -> Int32 | int:
        return length - self.queries if self.causal == "lower_right" else 0


def _clamp(value: Int32, highest: Int32) -> Int32:
    """`value` may be an `Int64` too."""
    kind = type(value)
    return Int32(cute.math.max(cute.math.min(value, kind(highest)), kind(0)))
