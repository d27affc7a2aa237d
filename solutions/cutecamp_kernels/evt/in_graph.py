"""`gemm` under `torch.compile`: an operator that writes to some of its tensors.

A graph holds only tensors, numbers and strings, so the tree crosses as its `id`. Dynamo checks at
each call that it has the same tree. One that is made inside the compiled function breaks the graph.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from cutlass import Float32

from cutecamp_kernels._dispatch import has_tangent
from cutecamp_kernels.evt.node import LIVING, Node, check
from cutecamp_kernels.evt.signature import Given
from cutecamp_kernels.launch import ELEMENT_TYPES

LIBRARY = torch.library.Library("cutecamp", "FRAGMENT")
LIBRARY.define(
    "evt_gemm(int tree, Tensor a, Tensor b, Tensor(a!)? out, Tensor(b!)[] written, Tensor[] read, "
    "float[] numbers, str names) -> ()",
    tags=(torch.Tag.pt2_compliant_tag,),
)
torch.library.register_fake("cutecamp::evt_gemm", lambda *_: None, lib=LIBRARY)


def gemm(
    tree: Node,
    a: torch.Tensor,
    b: torch.Tensor,
    out: torch.Tensor | None,
    arguments: Mapping[str, Any],
) -> None:
    """Dynamo traces this. The operands' rules are checked when the graph runs."""
    tensors = {name: x for name, x in arguments.items() if isinstance(x, torch.Tensor)}
    numbers = [name for name in arguments if name not in tensors]
    kinds = tuple((name, x.dtype, x.ndim) for name, x in tensors.items())
    written = _written(id(tree), kinds, tuple(numbers))
    read = [name for name in tensors if name not in written]
    outputs = [tensors[name] for name in written]
    if torch.is_grad_enabled() and any(x is not None and x.requires_grad for x in (out, *outputs)):
        raise ValueError("a tensor is written, but requires a gradient, which is not recorded")
    if any(has_tangent(x) for x in (a, b, *tensors.values())):
        raise NotImplementedError("a tensor has a tangent, but `evt.gemm` has no gradient")
    inputs = [tensors[name].detach() for name in read]
    values = [float(arguments[name]) for name in numbers]
    names = ",".join([*written, *read, *numbers])
    torch.ops.cutecamp.evt_gemm(
        id(tree), a.detach(), b.detach(), out, outputs, inputs, values, names
    )


def _written(
    tree: int, tensors: Sequence[tuple[str, torch.dtype, int]], numbers: Sequence[str]
) -> tuple[str, ...]:
    """Only the nodes know which arguments they write."""
    given = {name: Given(ELEMENT_TYPES.get(d, d), (None,) * rank) for name, d, rank in tensors}
    given |= {name: Given(Float32, None) for name in numbers}
    uses = check(LIVING[tree], (None, None), given)
    return tuple(name for name, use in uses.items() if use.written)


# As `torch.compiler.assume_constant_result` does, which would import the whole compiler.
_written._dynamo_marked_constant = True  # type: ignore[attr-defined]


def unpack(
    tree: int,
    a: torch.Tensor,
    b: torch.Tensor,
    out: torch.Tensor | None,
    written: list[torch.Tensor],
    read: list[torch.Tensor],
    numbers: list[float],
    names: str,
) -> tuple[Node, torch.Tensor, torch.Tensor, torch.Tensor | None, dict[str, Any]]:
    """The operator's arguments, as `gemm`'s."""
    values = [*written, *read, *numbers]
    return LIVING[tree], a, b, out, dict(zip(names.split(","), values, strict=False))
