"""A GPU runs programs in any order, and Triton's interpreter always in the same. This varies it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from unittest import mock

from triton.runtime.interpreter import InterpreterBuilder


@contextmanager
def in_order(order: Callable[[int], Sequence[int]]) -> Iterator[None]:
    """Run an interpreted launch of n programs in the order `order(n)`, along its first axis."""
    select = InterpreterBuilder.set_grid_idx

    def permuted(builder: Any, x: int, y: int, z: int) -> None:
        select(builder, order(builder.grid_dim[0])[x], y, z)

    with mock.patch.object(InterpreterBuilder, "set_grid_idx", permuted):
        yield
