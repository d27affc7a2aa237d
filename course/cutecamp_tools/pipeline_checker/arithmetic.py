"""Whole numbers that divide as a kernel's do.

In Python a remainder has the sign of the divisor, so `-1 % 2` is 1. For a run-time value of the
CuTe DSL it has the sign of the dividend, so it is -1. (`//` rounds down in both.) A loop over
`range` counts with run-time values in a kernel, so in a role it counts with these.
"""

import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

_LONGEST_LOOP = 10_000

Operation = Callable[[int, int], int]


def _remainder(dividend: int, divisor: int) -> int:
    size = abs(dividend) % abs(divisor)
    return -size if dividend < 0 else size


def _both_ways(in_python: Operation, in_kernel: Operation | None = None) -> tuple[Any, Any]:
    """The methods for `self op other` and for `other op self`."""

    def apply(a: object, b: object) -> Any:
        if not (isinstance(a, int) and isinstance(b, int)):
            return NotImplemented
        result = RunTime((in_kernel or in_python)(int(a), int(b)))
        result.surprise = getattr(a, "surprise", "") or getattr(b, "surprise", "")
        if result != (usual := in_python(int(a), int(b))):
            result.surprise = (
                f"In a kernel `{a} % {b}` is {result}, where Python gives {usual}. Keep the left "
                f"side from going negative, by adding {b} to it first."
            )
        return result

    return apply, lambda a, b: apply(b, a)


class RunTime(int):
    """So is whatever is computed from one."""

    surprise = ""
    """Explains the remainder behind this value, if Python would have found another."""

    __add__, __radd__ = _both_ways(operator.add)
    __sub__, __rsub__ = _both_ways(operator.sub)
    __mul__, __rmul__ = _both_ways(operator.mul)
    __floordiv__, __rfloordiv__ = _both_ways(operator.floordiv)
    __mod__, __rmod__ = _both_ways(operator.mod, _remainder)
    __and__, __rand__ = _both_ways(operator.and_)
    __or__, __ror__ = _both_ways(operator.or_)
    __xor__, __rxor__ = _both_ways(operator.xor)
    __lshift__, __rlshift__ = _both_ways(operator.lshift)
    __rshift__, __rrshift__ = _both_ways(operator.rshift)

    def __neg__(self) -> Any:
        return 0 - self

    def __invert__(self) -> Any:
        return -1 - self

    def __divmod__(self, divisor: int) -> tuple[int, int]:
        return self // divisor, self % divisor


@contextmanager
def counting_as_a_kernel(role: Callable[..., object]) -> Iterator[None]:
    """Meanwhile `range`, in the module that defines `role`, gives `RunTime` numbers."""
    while isinstance(role, partial):
        role = role.func
    with ExitStack() as stack:
        names = getattr(role, "__globals__", {})
        if "range" not in names:
            names["range"] = _range
            stack.callback(names.pop, "range", None)
        yield


def _range(*bounds: int) -> Sequence[int]:
    numbers = range(*bounds)
    return numbers if len(numbers) > _LONGEST_LOOP else [RunTime(number) for number in numbers]
