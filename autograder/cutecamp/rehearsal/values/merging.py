"""A variable's value where threads that took different branches come together again."""

import copy
import dataclasses
from typing import Any

import numpy as np

from cutecamp.rehearsal.machine.threads import Mask
from cutecamp.rehearsal.values.numbers import Data, Int, choose
from cutecamp.rehearsal.values.tensors import Pointer

LOST = object()
"""Differs between threads in a way that has no model. Only a use of it ends the rehearsal."""


def merged(lanes: Mask, new: Any, old: Any) -> Any:
    """`new` in these lanes, and `old` in the others."""
    if new is old:
        return new
    if all(isinstance(x, int | float | Int | Data) for x in (new, old)):
        if type(new) is type(old) and isinstance(new, int | float) and new == old:
            return new
        sizes = {x.cells.shape[1] if isinstance(x, Data) else 1 for x in (new, old)}
        return choose(Int(lanes), new, old) if len(sizes) == 1 else LOST
    if type(new) is not type(old):
        return LOST
    if isinstance(new, Pointer):
        if (new.memory, new.dtype, new.swizzle) != (old.memory, old.dtype, old.swizzle):
            return LOST
        return dataclasses.replace(new, offset=np.where(lanes, new.offset, old.offset))
    if isinstance(new, tuple | list) and len(new) == len(old):
        parts = [merged(lanes, *pair) for pair in zip(new, old, strict=True)]
        if any(part is LOST for part in parts):
            return LOST
        return getattr(type(new), "_make", type(new))(parts)
    if dataclasses.is_dataclass(new) and not isinstance(new, type):
        return _merged_fields(lanes, new, old)
    return LOST


def _merged_fields(lanes: Mask, new: Any, old: Any) -> Any:
    if type(new).__module__.endswith("rehearsal.values.layouts"):
        return new if new == old else LOST
    result = copy.copy(new)
    for field in dataclasses.fields(new):
        part = merged(lanes, getattr(new, field.name), getattr(old, field.name))
        if part is LOST:
            return LOST
        object.__setattr__(result, field.name, part)
    return result
