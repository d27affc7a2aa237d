"""The cases that `inputs()` yields, and what `reference` makes of each."""

import inspect
import math
import random
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
import torch
from torch.utils._pytree import tree_leaves, tree_map_only

from cutecamp.errors import Failure
from cutecamp.workbench.tasks import loading
from cutecamp.workbench.tasks.loading import Unusable
from cutecamp.worker import job, tracebacks

MAX_CASES = 500
BITS = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
_SMALL = 2**18
_END = object()


@dataclass(frozen=True)
class Solved:
    inputs: list[Any]
    """Copies, as the reference left them."""
    in_place: list[int]
    """The positions of those that it changed."""
    changed: dict[int, torch.Tensor]
    """The tensors that it changed, by their places in `tensors_in(inputs)`."""
    outputs: list[torch.Tensor]


@dataclass(frozen=True)
class Case:
    number: int
    inputs: tuple[Any, ...]

    @property
    def label(self) -> str:
        return ", ".join(map(_describe, self.inputs))

    @property
    def elements(self) -> int:
        return sum(x.numel() for x in tensors_in(self.inputs))

    def copies(self, device: str) -> list[Any]:
        return list(tree_map_only(torch.Tensor, lambda x: placed(x, device), self.inputs, is_shape))

    def solve(self, device: str) -> Solved:
        values = self.copies(device)
        for tensor, given in zip(tensors_in(values), tensors_in(self.inputs), strict=True):
            tensor.requires_grad_(given.requires_grad)
        before = [(n, x, x._version) for n, value in enumerate(values) for x in tensors_in(value)]
        try:
            with _exact_libraries():
                returned = job.answer.reference(*values)
        except Exception as error:
            if isinstance(error, MemoryError) or (job.stand_in and job.stand_in.falls_short(error)):
                raise
            words = tracebacks.describe(error, job.labels, advise=False)
            raise Failure(f"`reference` failed, before the kernel ran. {words}") from None
        changed = {k: x for k, (_, x, version) in enumerate(before) if x._version != version}
        outputs = [] if returned is None else tree_leaves(returned)
        for output in outputs:
            if not isinstance(output, torch.Tensor):
                raise Unusable(
                    "`reference` must return a tensor or a tuple of tensors, and returned a "
                    f"`{type(output).__name__}`."
                )
            _require_plain(output)
        if not outputs and not changed:
            raise Unusable("`reference` returned nothing and changed no input. Add a `return`.")
        fresh = [x.detach() for x in outputs if not any(x is own for own in changed.values())]
        return Solved(values, sorted({before[k][0] for k in changed}), changed, fresh)

    def outline(self, small: int = _SMALL) -> Solved:
        """`solve`, where only shapes matter. On the meta device PyTorch skips the arithmetic."""
        if self.elements > small:
            with suppress(Failure):
                return self.solve("meta")
        return self.solve(loading.device)

    def bare_arguments(self, solved: Solved) -> list[Any]:
        """With no guard bands, which would hide a stray access from NVIDIA's tools."""
        device = loading.device
        outputs = [torch.empty(x.shape, dtype=x.dtype, device=device) for x in solved.outputs]
        return [*self.copies(device), *outputs]


def each() -> Iterator[Case]:
    """The same cases every time."""
    _reseed(0)
    given = job.answer.inputs()
    if isinstance(given, torch.Tensor) or not hasattr(given, "__iter__"):
        raise Unusable("`inputs()` must yield a tuple for each case, as in `yield x, y`.")
    if isinstance(given, tuple) and any(isinstance(item, torch.Tensor) for item in given):
        given = [given]
    iterator = iter(given)
    for number in count(1):
        _reseed(number)
        if (inputs := next(iterator, _END)) is _END:
            break
        if number > MAX_CASES:
            raise Unusable(f"`inputs()` yields over {MAX_CASES} cases. Does it ever end?")
        if not isinstance(inputs, tuple | list | torch.Tensor):
            raise Unusable(
                f"`inputs()` must yield tuples, and case {number} is a `{type(inputs).__name__}`."
            )
        case = Case(number, (inputs,) if isinstance(inputs, torch.Tensor) else tuple(inputs))
        tree_map_only(torch.Tensor, _require_plain, case.inputs)
        yield case
    if number == 1:
        raise Unusable("`inputs()` yields no case. Give it a line such as `yield x, y`.")


def chosen(number: int | None) -> Case:
    """By default the largest, and the last of those."""
    if number is None:
        return max(each(), key=lambda case: (case.elements, case.number))
    for case in each():
        if case.number == number:
            return case
    raise Unusable(f"There is no case {number}: `inputs()` yields cases 1 to {case.number}.")


def is_shape(value: Any) -> bool:
    """Taken apart and put together again, it would be a plain tuple."""
    return isinstance(value, torch.Size)


def tensors_in(value: Any) -> list[torch.Tensor]:
    return [x for x in tree_leaves(value) if isinstance(x, torch.Tensor)]


def names(function: Any, how_many: int) -> list[str]:
    """What to call the arguments of a call."""
    found: list[str] = []
    with suppress(ValueError, TypeError):
        parameters = inspect.signature(function).parameters.values()
        found = [p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]
    return [*found[:how_many], *(f"argument_{n + 1}" for n in range(len(found), how_many))]


def placed(tensor: torch.Tensor, device: str) -> torch.Tensor:
    """A copy with the same strides and misalignment, in an allocation that ends where it does."""
    tensor, lead = tensor.detach(), misalignment(tensor)
    if device == "meta" or not tensor.numel():
        return torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device=device)
    size = span(tensor.shape, tensor.stride())
    storage = torch.empty(lead + size, dtype=tensor.dtype, device=device)
    storage[lead:].copy_(tensor.as_strided((size,), (1,)))
    return storage.as_strided(tensor.shape, tensor.stride(), lead).detach()


def misalignment(tensor: torch.Tensor) -> int:
    """Elements past a multiple of 128 bytes, as it would be in a GPU's allocation."""
    return int(tensor.storage_offset()) % (128 // tensor.itemsize)


def span(shape: Sequence[int], strides: Sequence[int]) -> int:
    return 1 + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))


def distinct_bytes(tensor: torch.Tensor) -> int:
    sizes = (size for size, stride in zip(tensor.shape, tensor.stride(), strict=True) if stride)
    return min(math.prod(sizes), tensor.numel()) * tensor.itemsize


@contextmanager
def _exact_libraries() -> Iterator[None]:
    """By default cuDNN convolves FP32 in TF32, and cuBLAS may add partial sums in 16 bits."""
    flags = [
        (torch.backends.cudnn, "allow_tf32"),
        (torch.backends.cuda.matmul, "allow_fp16_reduced_precision_reduction"),
        (torch.backends.cuda.matmul, "allow_bf16_reduced_precision_reduction"),
    ]
    with ExitStack() as stack:
        for owner, name in flags:
            with suppress(RuntimeError):  # The user has chosen, through `fp32_precision`.
                if getattr(owner, name):
                    setattr(owner, name, False)
                    stack.callback(setattr, owner, name, True)
        yield


def _reseed(number: int) -> None:
    seed = (loading.seed * (MAX_CASES + 2) + number) % 2**32
    for set_seed in (torch.manual_seed, random.seed, np.random.seed):
        set_seed(seed)


def _require_plain(tensor: torch.Tensor) -> None:
    if tensor.is_complex():
        raise Unusable("A kernel can't take a complex tensor. Use `torch.view_as_real`.")
    if tensor.layout != torch.strided or tensor.is_quantized or tensor.is_nested:
        raise Unusable("A kernel takes plain strided tensors. Pass a sparse one's parts.")


def _describe(value: Any) -> str:
    if not isinstance(value, torch.Tensor):
        if isinstance(value, list | tuple):
            return f"({', '.join(map(_describe, value))})"
        return str(getattr(value, "__name__", repr(value)))[:40]
    text = f"{str(value.dtype).removeprefix('torch.')}{list(value.shape)}"
    return text if value.is_contiguous() else f"{text} with strides {list(value.stride())}"
