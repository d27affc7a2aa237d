"""Lab 7.3: the kernels that a piece of PyTorch runs, and the bytes that each must move."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

ALLOCATORS = {"empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided"}

Line = tuple[str, int, int]
"""An operator's name, the bytes that it reads and the bytes that it writes."""


def tensors_in(nest: Any) -> list[torch.Tensor]:
    """Every tensor in nested tuples, lists and dictionaries."""
    return [leaf for leaf in tree_leaves(nest) if isinstance(leaf, torch.Tensor)]


def bill(program: Callable[[], object]) -> list[Line]:
    # A dispatch mode, and a call of `program` under it. About 22 lines.
    ### BEGIN SOLUTION
    lines: list[Line] = []

    def total(tensors: list[torch.Tensor]) -> int:
        sizes = {}
        for x in tensors:
            stored = (size for size, stride in zip(x.shape, x.stride(), strict=True) if stride)
            sizes[id(x)] = math.prod(stored) * x.itemsize
        return sum(sizes.values())

    def storages(tensors: list[torch.Tensor]) -> set[int]:
        return {x.untyped_storage().data_ptr() for x in tensors}

    class Billing(TorchDispatchMode):
        def __torch_dispatch__(
            self, func: Any, types: Any, args: Any = (), kwargs: Any = None
        ) -> Any:
            kwargs = kwargs or {}
            result = func(*args, **kwargs)
            read = tensors_in([args, [v for name, v in kwargs.items() if name != "out"]])
            written, name = tensors_in(result), func.overloadpacket.__name__
            aliases = bool(written) and storages(written) <= storages(read)
            is_view = not func._schema.is_mutable and aliases
            if not is_view and name not in ALLOCATORS:
                lines.append((name, total(read), total(written)))
            return result

    with Billing():
        program()
    return lines
    ### END SOLUTION
