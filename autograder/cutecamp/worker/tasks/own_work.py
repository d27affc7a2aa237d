"""Makes sure that a launcher leaves the work to the learner's kernel.

It may look at tensors, print them, allocate and clear. PyTorch may not multiply matrices for it,
write its outputs, or prepare data for its kernel.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest import mock

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from cutecamp.errors import Failure

_PRODUCTS = {"mm", "addmm", "bmm", "baddbmm", "addbmm", "mv", "addmv", "dot", "_scaled_mm"}
_PRODUCTS |= {"_addmm_activation", "_int_mm", "convolution"}
_HARMLESS = {"zero_", "fill_", "empty_like", "zeros_like", "full_like", "ones_like"}
_HARMLESS |= {"new_empty", "new_zeros", "new_full", "new_ones", "new_empty_strided"}
_RULE = "The work must be done by your own kernel, not by a library call."


class OwnWork(TorchDispatchMode):
    def __init__(self, operands: list[torch.Tensor]) -> None:
        super().__init__()
        self._operands = {_address(tensor) for tensor in operands}
        self._derived: dict[int, tuple[str, torch.Tensor]] = {}  # Held, so no address is reused.
        self._launching = False
        self._launches = 0
        self._refusal: Failure | None = None

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # The default imports torch._dynamo, which takes seconds and imports Triton.

    @contextmanager
    def watching(self) -> Iterator[None]:
        def numpy(*_: Any, **__: Any) -> None:
            self._refuse("The launcher hands a tensor to NumPy.")

        with self, mock.patch.object(torch.Tensor, "numpy", numpy):
            yield
        if self._refusal:  # Even if the launcher caught it.
            raise self._refusal
        if not self._launches:
            raise Failure(f"The launcher returned without launching a kernel. {_RULE}")

    @contextmanager
    def launch(self, arguments: Any) -> Iterator[None]:
        """Around a kernel launch, in which the compiler may use PyTorch as it likes."""
        for tensor in _tensors(arguments):
            if made := self._derived.get(_address(tensor)):
                self._refuse(
                    f"The kernel is given a tensor that PyTorch made from an operand (with "
                    f"`{made[0]}`). Pass it the operand itself, with its strides."
                )
        outer, self._launching = self._launching, True
        self._launches += 1
        try:
            yield
        finally:
            self._launching = outer

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = func.overloadpacket.__name__
        if name.removesuffix("_") in _PRODUCTS:  # Even in a launch, whose grid may be a function.
            self._refuse(f"The launcher has PyTorch multiply (`torch.matmul`, `@`, `{name}`).")
        if self._launching or func.is_view or name in _HARMLESS:
            return func(*args, **(kwargs or {}))
        result = func(*args, **(kwargs or {}))
        inputs = {_address(tensor) for tensor in _tensors((args, kwargs))}
        for tensor in _tensors(result):
            if _address(tensor) in self._operands:
                if func._schema.is_mutable:
                    self._refuse(f"The launcher has PyTorch write to an operand (`{name}`).")
            elif inputs & (self._operands | self._derived.keys()):
                self._derived[_address(tensor)] = name, tensor
        return result

    def _refuse(self, what: str) -> None:
        self._refusal = Failure(f"{what} {_RULE}")
        raise self._refusal


def _tensors(nest: Any) -> list[torch.Tensor]:
    return [leaf for leaf in tree_leaves(nest) if isinstance(leaf, torch.Tensor) and leaf.numel()]


def _address(tensor: torch.Tensor) -> int:
    return tensor.untyped_storage().data_ptr()
