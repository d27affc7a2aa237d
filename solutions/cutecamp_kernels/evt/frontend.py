"""`gemm`: a tree behind PyTorch's tensors. It checks, compiles once and launches."""

import warnings
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal

import torch

from cutecamp_kernels import _operands
from cutecamp_kernels._compiling import capability, once
from cutecamp_kernels._dispatch import needs_dispatcher
from cutecamp_kernels._quick import Kind, QuickEntry
from cutecamp_kernels.evt import ampere, captured, hopper, host, in_graph, operands
from cutecamp_kernels.evt.node import Node, check, require_node
from cutecamp_kernels.evt.signature import Use
from cutecamp_kernels.launch import CompiledEntry, TensorType

Target = Literal["host", "ampere", "hopper"]

_PRODUCT = TensorType(torch.float32, 2, 1, 4)
_MANY_VARIANTS = 16
_MOST_PLANS = 4096


@dataclass
class _Plan:
    """What follows from the operands' shapes, strides and types. Checking them takes time."""

    uses: tuple[Use | None, ...]
    types: tuple[Kind, ...]
    written: list[int]
    kernel: CompiledEntry | QuickEntry | None = None


_plans: dict[Hashable, _Plan] = {}


def gemm(
    tree: Node,
    a: torch.Tensor,
    b: torch.Tensor,
    out: torch.Tensor | None,
    /,
    **arguments: torch.Tensor | float,
) -> None:
    """out = tree(a·bᵀ). `arguments` are the tensors and numbers that the tree's nodes name.

    `a` is (M, K) and `b` is (N, K), under `linear`'s rules. `out` and every other matrix are
    (M, N) and row-major, with rows aligned to 16 bytes (FP8: 8). Vectors are contiguous. Nothing
    written may overlap anything else, except that `out` may be a matrix that the tree loads.
    `out` may be None if only the tree's stores and reductions are wanted.

    On a GPU this is one launch on the current stream. On the CPU, PyTorch multiplies and the tree
    runs in the DSL's host mode, which is for testing. No gradients are recorded, so nothing that
    is written may require one. The tree is compiled again if a Python value that it reads changes.

    Raises:
        ValueError: the input breaks one of these rules, or does not fit a node, which is named.
        NotImplementedError: a tensor has a forward-mode tangent.
    """
    if torch.compiler.is_compiling():
        return in_graph.gemm(tree, a, b, out, arguments)
    run(_target(a), tree, a, b, out, arguments)


def run(
    target: Target,
    tree: Node,
    a: torch.Tensor,
    b: torch.Tensor,
    out: torch.Tensor | None,
    arguments: Mapping[str, Any],
) -> None:
    """`gemm` on a chosen kernel. Hopper can run Ampere's too."""
    require_node(tree)
    names, variant = tuple(sorted(arguments)), _variant(tree)
    labels = ("a", "b", "out", *names)
    given: list[Any] = [a, b, out, *map(arguments.__getitem__, names)]
    values = given
    if needs_dispatcher([x for x in given if isinstance(x, torch.Tensor)]):
        _refuse_tracers()
        values = list(map(operands.readable, labels, given))
    key = (target, tree, variant, names, *map(operands.facts, values))
    if (plan := _plans.get(key)) is None:
        if len(_plans) >= _MOST_PLANS:
            _plans.clear()
        plan = _plans[key] = _plan(target, tree, labels, values)
    for position in plan.written:
        operands.require_writable(position, labels, given, plan.uses)
    if a.shape[0] == 0 or b.shape[0] == 0:
        return

    types = plan.types
    if target == "host":
        product = (a.detach().double() @ b.detach().double().T).float().contiguous()
        values, types = [product, *values[2:]], (_PRODUCT, *types[2:])
    elif a.numel() == 0:
        values = [a.new_zeros(len(a), 8), b.new_zeros(len(b), 8), *values[2:]]
    plan.kernel = plan.kernel or _compiled(target, a.device, tree, variant, names, types)
    plan.kernel(*map(operands.as_passed, values, types))
    torch.autograd.graph.increment_version([given[position] for position in plan.written])


def _plan(target: Target, tree: Node, labels: Sequence[str], values: Sequence[Any]) -> _Plan:
    a, b, out, *rest = values
    operands.require_product(a, b, out)
    modes = _operands.contiguous_mode("a", a), _operands.contiguous_mode("b", b)
    if target == "ampere" and modes != (1, 1):
        raise ValueError("on a GPU other than Hopper, a and b must be contiguous along K")
    names, fp8 = labels[3:], target == "hopper"
    given = dict(zip(names, map(operands.describe, names, rest), strict=True))
    found = check(tree, (len(a), len(b)), given, fp8)
    uses = Use("MN", written=out is not None), *(found[name] for name in names)
    types: list[Kind] = [TensorType(a.dtype, 2, mode, _operands.TMA_ALIGNMENT) for mode in modes]
    for name, value, use in zip(labels[2:], values[2:], uses, strict=True):
        types.append(operands.type_of(name, value, use, a.device, fp8))
    written = [position for position, use in enumerate(uses, operands.OUT) if use.written]
    if not written:
        raise ValueError("out must be a dense torch.Tensor, unless some node of the tree writes")
    return _Plan((None, None, *uses), tuple(types), written)


def _variant(tree: Node) -> int:
    """Numbers the states in which the Python values that the tree reads have been seen."""
    variants = _variants(tree)
    return variants.setdefault(captured.snapshot(tree), len(variants))


@cache
def _variants(tree: Node) -> dict[Hashable, int]:
    return {}


def entry(target: Target, tree: Node, names: tuple[str, ...]) -> Any:
    """What `CompiledEntry` compiles: (operands or their product, out, *arguments, stream)."""

    def on_host(mAcc: Any, mD: Any, *rest: Any) -> None:
        host.run(tree, mAcc, mD, dict(zip(names, rest[:-1], strict=True)))

    def on_gpu(mA: Any, mB: Any, mD: Any, *rest: Any) -> None:
        kernel = hopper if target == "hopper" else ampere
        kernel.launch(tree, mA, mB, mD, dict(zip(names, rest[:-1], strict=True)), rest[-1])

    return on_host if target == "host" else on_gpu


@once
def _compiled(
    target: Target,
    device: torch.device,
    tree: Node,
    variant: int,
    names: tuple[str, ...],
    types: tuple[Any, ...],
) -> CompiledEntry | QuickEntry:
    if variant == _MANY_VARIANTS:
        warnings.warn(
            f"{tree} is compiled again and again, because a Python value that it reads keeps "
            "changing. Pass the value as an argument, through a `ScalarBroadcast`.",
            stacklevel=2,
        )
    kernel = compile_tree(entry(target, tree, names), types, device)
    # What tracing itself changed, such as a list that a node logs to, calls for no other kernel.
    _variants(tree).setdefault(captured.snapshot(tree), variant)
    return kernel


def compile_tree(
    function: Any, types: tuple[Any, ...], device: torch.device
) -> CompiledEntry | QuickEntry:
    """Trees hold their users' code, so their kernels are not kept on disk."""
    if device.type == "cpu":
        return CompiledEntry(function, types)
    return QuickEntry(function, types, device.index)


@torch.library.impl("cutecamp::evt_gemm", "default", lib=in_graph.LIBRARY)
def _from_graph(*packed: Any) -> None:
    tree, a, b, out, arguments = in_graph.unpack(*packed)
    run(_target(a), tree, a, b, out, arguments)


def _target(a: torch.Tensor) -> Target:
    if not (isinstance(a, torch.Tensor) and a.is_cuda):
        return "host"
    major, minor = capability(a.get_device())
    if major < 8:
        raise ValueError(f"a tree needs compute capability 8.0 or later, not {major}.{minor}")
    return "hopper" if (major, minor) == (9, 0) else "ampere"


def _refuse_tracers() -> None:
    if torch._C._is_tracing() or torch._C._get_dispatch_mode(torch._C._TorchDispatchModeKey.PROXY):
        raise ValueError("a tracer can't see `evt.gemm`'s launch. Call it from a custom operator")
