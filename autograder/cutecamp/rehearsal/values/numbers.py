"""Run-time numbers. An integer is known in every lane; a floating-point value is only a term."""

import operator
from collections.abc import Callable
from typing import Any

import cutlass
import numpy as np
from cutlass import Boolean, Float32, Int32

from cutecamp.rehearsal.findings import NotFollowed, Slip
from cutecamp.rehearsal.machine.threads import Mask, now
from cutecamp.rehearsal.terms import LEDGER, PRIME, Cells, hashes
from cutecamp.rehearsal.values.layouts import Layout, size_of

_COMPARISONS = ("lt", "le", "gt", "ge", "eq", "ne")
_LOGICAL = ("and_", "or_", "xor")


class Int:
    """`lanes` is one number if the whole team agrees, and else an array.

    The DSL folds constants by Python's rules. At run time `//` still rounds down, but `%` takes the
    sign of its left side: -1 % 2 is -1.
    """

    __slots__ = ("constant", "dtype", "lanes")

    def __init__(self, lanes: Any, dtype: Any = Int32, constant: bool = False) -> None:
        self.lanes, self.dtype, self.constant = lanes, dtype, constant

    def __index__(self) -> int:
        return uniform(self)

    def __bool__(self) -> bool:
        return bool(uniform(_integer("ne", self, 0)))

    def __hash__(self) -> int:
        return hash(uniform(self))

    def __repr__(self) -> str:
        return str(self.lanes)

    def __neg__(self) -> Any:
        return _integer("sub", 0, self)

    def __pos__(self) -> "Int":
        return self

    def __invert__(self) -> Any:
        return _integer("xor", self, True if self.dtype is Boolean else -1)

    def __abs__(self) -> "Int":
        return Int(abs(self.lanes), self.dtype, self.constant)

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return _integer("floordiv", self, other), _integer("mod", self, other)

    def to(self, dtype: Any) -> Any:
        return convert(self, dtype)


def lanes_of(value: Any) -> Any:
    if type(value) is Int:
        return value.lanes
    if isinstance(value, int):
        return int(value)
    raise NotFollowed(f"{type(value).__name__} as an integer")


def integer(lanes: Any, dtype: Any = Int32) -> Int:
    if isinstance(lanes, np.ndarray) and (lanes != lanes[0]).any():
        return Int(lanes.astype(np.int64, copy=False), dtype)
    return Int(int(lanes[0] if isinstance(lanes, np.ndarray) else lanes), dtype)


def agreed(lanes: Any, among: Any = None) -> int:
    """The one value that these lanes have, by default the active ones."""
    if not isinstance(lanes, np.ndarray):
        return int(lanes)
    among = now.team.mask if among is None else among
    chosen = lanes if among is None else lanes[among]
    if (chosen != chosen[0]).any():
        raise NotFollowed("a value that differs between threads here")
    return int(chosen[0])


def uniform(value: Any) -> int:
    return agreed(lanes_of(value))


def truth(value: Any) -> bool | Mask:
    """For the active lanes: one answer if they agree."""
    if type(value) is not Int:
        return bool(value)
    if not isinstance(value.lanes, np.ndarray):
        return bool(value.lanes)
    flags: Mask = value.lanes != 0
    active = flags if now.team.mask is None else flags[now.team.mask]
    count = np.count_nonzero(active)
    return flags if 0 < count < len(active) else bool(count)


def _wrapped(lanes: Any, dtype: Any) -> Any:
    if dtype is Boolean:
        return (lanes != 0) * 1
    if dtype.width >= 64:
        return lanes
    half = 1 << dtype.width - 1 if dtype.signed else 0
    return (lanes + half & (1 << dtype.width) - 1) - half


def _integer(name: str, left: Any, right: Any) -> Any:
    if isinstance(left, float | Data) or isinstance(right, float | Data) or name == "truediv":
        return arithmetic(name, left, right)
    if not (isinstance(left, int | Int) and isinstance(right, int | Int)):
        return NotImplemented
    first, second = (
        x.dtype if type(x) is Int else Boolean if type(x) is bool else Int32 for x in (left, right)
    )
    dtype = first
    if first is not second:
        dtype = max(first, second, key=lambda kind: (kind.width, not kind.signed))
    if dtype is Boolean and name not in _LOGICAL:
        dtype = Int32
    a, b = lanes_of(left), lanes_of(right)
    constant = getattr(left, "constant", True) and getattr(right, "constant", True)
    if not dtype.signed:
        a, b = _wrapped(a, dtype), _wrapped(b, dtype)
    if name in ("floordiv", "mod"):
        b = _divisor(b)
    result = getattr(operator, name)(a, b)
    if name == "mod" and not constant:
        result = result - b * ((result != 0) & ((a < 0) != (b < 0)))
    if name in _COMPARISONS:
        dtype = Boolean
    elif dtype is not Boolean:
        result = _wrapped(result, dtype)
    return integer(result, dtype) if type(result) is np.ndarray else Int(+result, dtype, constant)


def _divisor(lanes: Any) -> Any:
    if truth(Int(lanes)) is False:
        # The GPU gives some value and goes on, and a right answer may never use it.
        raise NotFollowed("a division by zero")
    return np.where(lanes == 0, 1, lanes) if isinstance(lanes, np.ndarray) else lanes


class Data:
    """A scalar, or with a `shape` a `TensorSSA`. `cells` is (lanes or 1, elements)."""

    __slots__ = ("cells", "dtype", "shape")

    def __init__(self, cells: Cells, dtype: Any, shape: Any = None) -> None:
        self.cells, self.dtype, self.shape = cells, dtype, shape

    @property
    def element_type(self) -> Any:
        return self.dtype

    def __bool__(self) -> bool:
        raise NotFollowed("a branch on the data")

    def __neg__(self) -> Any:
        return arithmetic("sub", 0.0, self)

    def __pos__(self) -> "Data":
        return self

    def __abs__(self) -> "Data":
        return function("abs", self)

    def __getitem__(self, coordinate: Any) -> "Data":
        offset, rest = Layout.compact(self.shape).at(raw(coordinate))
        chosen = agreed(offset) + (rest.offsets() if rest else np.zeros(1, int))
        return Data(self.cells[:, chosen], self.dtype, rest.shape if rest else None)

    def to(self, dtype: Any) -> Any:
        return convert(self, dtype)

    def bitcast(self, dtype: Any) -> "Data":
        return Data(self.cells, dtype, self.shape)

    def reshape(self, shape: Any) -> "Data":
        return Data(self.cells, self.dtype, shape)

    def broadcast_to(self, shape: Any) -> "Data":
        if self.shape == shape or self.cells.shape[1] == 1:
            cells = np.broadcast_to(self.cells, (len(self.cells), size_of(shape)))
            return Data(cells, self.dtype, shape)
        own, wanted = (Layout.compact(x).sizes()[::-1] for x in (self.shape, shape))
        if len(own) != len(wanted):
            raise NotFollowed("a broadcast that adds modes")
        cells = np.broadcast_to(self.cells.reshape(-1, *own), (len(self.cells), *wanted))
        return Data(cells.reshape(len(cells), -1), self.dtype, shape)

    def reduce(self, op: Any, init_val: Any, reduction_profile: Any) -> Any:
        """The profile is a coordinate, with None for each mode that is kept."""
        if reduction_profile is None:
            return self
        kept = Layout.compact(self.shape).at(_zeroed(reduction_profile))[1]
        starts, shape = (kept.offsets(), kept.shape) if kept else (np.zeros(1, int), None)
        cells = self.cells[:, starts[:, None] + _reduced(self.shape, reduction_profile)]
        result = data(init_val, self.dtype)
        if op.name == "ADD":
            return function("add", result, Data(LEDGER.total(cells), self.dtype, shape))
        for i in range(cells.shape[2]):
            result = function(op.name.lower(), result, Data(cells[..., i], self.dtype, shape))
        return result


def _zeroed(profile: Any, opposite: bool = False) -> Any:
    if isinstance(profile, tuple):
        return tuple(_zeroed(part, opposite) for part in profile)
    return None if (profile is None) != opposite else 0


def _reduced(shape: Any, profile: Any) -> Any:
    """The offsets of one result's terms."""
    modes = Layout.compact(shape).at(_zeroed(profile, opposite=True))[1]
    return modes.offsets() if modes else np.zeros(1, int)


def raw(coordinate: Any) -> Any:
    """A coordinate with each integer as its lanes."""
    if type(coordinate) is Int:
        return coordinate.lanes
    return tuple(map(raw, coordinate)) if isinstance(coordinate, tuple | list) else coordinate


def data(value: Any, dtype: Any = Float32) -> Data:
    if isinstance(value, Data):
        return value
    number = value.lanes if type(value) is Int else value
    if isinstance(number, np.ndarray):
        return Data(np.array([LEDGER.constant(float(x)) for x in number])[:, None], dtype)
    return Data(LEDGER.constant(float(number)).reshape(1, 1), dtype)


def function(kind: str, *operands: Any) -> Data:
    typed = [x for x in operands if isinstance(x, Data)]
    floats = [x.dtype for x in typed if x.dtype.is_float]
    shapes = [x.shape for x in typed if x.shape is not None]
    shape = max(shapes, key=size_of, default=None)
    if len({size_of(x) for x in shapes}) > 1:
        shape = tuple(max(modes, key=size_of) for modes in zip(*shapes, strict=True))
        operands = tuple(data(x).broadcast_to(shape) for x in operands)
    cells = LEDGER.apply(kind, *(data(x).cells for x in operands))
    now.spend(1 + cells.size // 2048)
    return Data(cells, max(floats, key=lambda kind: kind.width, default=Float32), shape)


def arithmetic(name: str, left: Any, right: Any) -> Any:
    if not all(isinstance(x, int | float | Int | Data) for x in (left, right)):
        return NotImplemented
    if name in ("add", "sub", "mul"):
        return function(name, left, right)
    if name == "truediv":
        return function("mul", left, function("inverse", right))
    if name == "pow" and isinstance(right, int | float):
        return power(left, right)
    if name not in _COMPARISONS:
        raise NotFollowed(f"`{name}` of floating-point values")
    a, b = data(left), data(right)
    if a.shape is None and b.shape is None and a.cells.size == b.cells.size == 1:
        known = [_constant(x) for x in (a, b)]
        if None not in known:
            return Int(+getattr(operator, name)(*known), Boolean)
    compared = function(name, a, b)
    return Data(compared.cells, Boolean, compared.shape)


def _constant(value: Data) -> float | None:
    """In a test, a scalar that a problem leaves open counts as an unremarkable negative number."""
    node, _ = LEDGER.find(value.cells.item())
    while node.kind == "move" and node.operands[0].size == 1:
        node, _ = LEDGER.find(node.operands[0].item())
    if node.kind == "input" and not node.shape:
        return -2 - hashes(value.cells.item()) / PRIME  # type: ignore[no-any-return]
    return node.detail if node.kind == "constant" else None


def power(base: Any, exponent: float) -> Data:
    if exponent < 0:
        return function("inverse", power(base, -exponent))
    if exponent == 0.5:
        return function("sqrt", base)
    if exponent not in range(1, 9):
        raise NotFollowed(f"the power {exponent}")
    return data(base) if exponent == 1 else function("mul", base, power(base, exponent - 1))


def convert(value: Any, dtype: Any) -> Any:
    """Rounding between floating-point types changes no term."""
    if isinstance(value, cutlass.Numeric):
        value = value.value
    if dtype.is_float:
        value = data(value, dtype)
        if not value.dtype.is_float and value.dtype is not Boolean:
            raise NotFollowed("data that has been turned into integers")
        return Data(LEDGER.move(value.cells), dtype, value.shape)
    if isinstance(value, Data):
        if value.dtype is dtype:
            return value
        return Data(function("trunc", value).cells, dtype, value.shape)
    lanes = int(value) if isinstance(value, float) else lanes_of(value)
    return Int(_wrapped(lanes, dtype), dtype, getattr(value, "constant", True))


def _extreme(condition: Data, yes: Data, no: Data) -> str | None:
    """Whether a choice is a maximum or a minimum, as `where(x < 0, 0, x)` is."""
    test = LEDGER.find(int(condition.cells.flat[0]))[0].kind
    sizes = {x.cells.shape[1] for x in (condition, yes, no)} - {1}
    if test not in ("lt", "le", "gt", "ge") or len(sizes) > 1:
        return None
    for left, right, larger in ((yes, no, test[0] == "g"), (no, yes, test[0] == "l")):
        if (hashes(LEDGER.apply(test, left.cells, right.cells)) == hashes(condition.cells)).all():
            return "max" if larger else "min"
    return None


def choose(condition: Any, yes: Any, no: Any) -> Any:
    """`yes` in the lanes, or for the data, where the condition holds."""
    if isinstance(condition, Data):
        if extreme := _extreme(condition, data(yes), data(no)):
            return function(extreme, yes, no)
        return function("where", condition, yes, no)
    flags = lanes_of(condition) != 0
    if isinstance(yes, int | Int) and isinstance(no, int | Int):
        plain = Boolean if isinstance(yes, bool) else Int32
        dtype = getattr(yes, "dtype", getattr(no, "dtype", plain))
        if not isinstance(flags, np.ndarray):
            return Int(lanes_of(yes if flags else no), dtype)
        return integer(np.where(flags, lanes_of(yes), lanes_of(no)), dtype)
    like = yes if isinstance(yes, Data) else data(no)
    cells = np.where(np.reshape(flags, (-1, 1)), data(yes).cells, data(no).cells)
    return Data(cells, like.dtype, like.shape)


def require_parity(parity: int) -> None:
    if parity not in (0, 1):
        why = (
            "In a kernel `%` keeps the sign of its left side, so `(lap - 1) % 2` is -1 on lap 0. "
            "Write `(lap + 1) % 2`."
            if parity < 0
            else "Take it modulo 2."
        )
        raise Slip(
            f"{LEDGER.place} waits for parity {parity}, and a parity is 0 or 1. {why}", LEDGER.place
        )


def _define_operators(kind: type, operate: Callable[[str, Any, Any], Any]) -> None:
    names = [
        "add",
        "sub",
        "mul",
        "truediv",
        "floordiv",
        "mod",
        "pow",
        "lshift",
        "rshift",
        "and_",
        "or_",
        "xor",
    ]
    for name in (*names, *_COMPARISONS):
        method = name.rstrip("_")
        setattr(kind, f"__{method}__", lambda a, b, name=name: operate(name, a, b))
        if name in names:
            setattr(kind, f"__r{method}__", lambda a, b, name=name: operate(name, b, a))


_define_operators(Int, _integer)
_define_operators(Data, arithmetic)
