"""What a tree asks of its arguments. A wrong shape or type is found here, before compiling."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple, TypeAlias

import cutlass
import cutlass.cute as cute

DType: TypeAlias = type[cutlass.Numeric]
Extent = Literal["MN", "MH", "M", "N", ""]
"""Which of the output's dimensions an argument spans. H is half of N. A scalar spans none."""

FP8 = (cutlass.Float8E4M3FN, cutlass.Float8E5M2)
TYPES = (cutlass.Float32, cutlass.Float16, cutlass.BFloat16, *FP8)


class Given(NamedTuple):
    """An argument, without its data. A size is None if it is known only at run time."""

    dtype: DType
    shape: tuple[int | None, ...] | None
    """None for a number, which is not in memory."""


class Use(NamedTuple):
    extent: Extent
    written: bool


class Signature:
    """A node's `deduce` says through this which arguments it uses, and learns their types."""

    def __init__(
        self, problem: tuple[Any, Any], given: Mapping[str, Given], fp8: bool = True
    ) -> None:
        self._fp8 = fp8
        self._sizes = dict(zip("MN", map(_static, problem), strict=True))
        self._sizes["H"] = self._sizes["N"] and self._sizes["N"] // 2
        self._given = given
        self._uses: dict[str, Use] = {}

    def reads(self, name: str, extent: Extent) -> DType:
        """The type of input `name`: a matrix ("MN"), a vector ("M" or "N") or a scalar ("")."""
        return self._use(name, Use(extent, written=False))

    def writes(self, name: str, extent: Extent) -> DType:
        """The type of output `name`, which no other node may use."""
        return self._use(name, Use(extent, written=True))

    def _use(self, name: str, use: Use) -> DType:
        if name not in self._given:
            raise ValueError(f"there is no argument `{name}` among {sorted(self._given)}")
        if (earlier := self._uses.get(name)) and (earlier.written or use.written):
            raise ValueError(f"`{name}` is written, so no other node may use it")
        dtype, shape = self._given[name]
        if dtype not in TYPES:
            raise ValueError(f"`{name}` must be FP32, FP16, BF16 or FP8, not {dtype}")
        if shape is None and (use.extent or use.written):
            raise ValueError(f"`{name}` must be a tensor, not a number")
        wanted = tuple(self._sizes[dimension] for dimension in use.extent)
        if not _fits(shape or (1,), wanted or (1,)) or (wanted and not shape):
            letters = ", ".join(use.extent).replace("H", "N / 2")
            rule = f"have shape ({letters}) = {wanted}" if wanted else "have one element"
            raise ValueError(f"`{name}` must {rule}, not shape {shape}")
        self._uses[name] = use
        return dtype


def traced(arguments: Mapping[str, Any]) -> dict[str, Given]:
    """Describe the tensors and numbers of a function that the DSL is tracing."""
    return {
        name: Given(value.element_type, tuple(map(_static, value.shape)))
        if isinstance(value, cute.Tensor)
        else Given(cutlass.Float32, None)
        for name, value in arguments.items()
    }


def _static(size: Any) -> int | None:
    return size if isinstance(size, int) else None


def _fits(shape: tuple[int | None, ...], wanted: tuple[int | None, ...]) -> bool:
    pairs = zip(shape, wanted, strict=False)
    return len(shape) == len(wanted) and all(None in pair or pair[0] == pair[1] for pair in pairs)
