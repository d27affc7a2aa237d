"""`gemm`: a tree behind PyTorch's tensors. It checks, compiles once and launches."""

import warnings
from collections.abc import Hashable, Mapping
from functools import cache, lru_cache
from numbers import Real
from typing import Any, Literal

import torch
from cutlass import Float32

from cutecamp_kernels import _operands
from cutecamp_kernels._compiling import capability, once
from cutecamp_kernels._dispatch import has_tangent
from cutecamp_kernels._quick import QuickEntry
from cutecamp_kernels.evt import ampere, captured, hopper, host
from cutecamp_kernels.evt.node import Node, check, require_node
from cutecamp_kernels.evt.signature import FP8, TYPES, Given, Use
from cutecamp_kernels.launch import ELEMENT_TYPES, CompiledEntry, TensorType

Target = Literal["host", "ampere", "hopper"]

_OUT = Use("MN", written=True)
_MANY_VARIANTS = 16
_tensor_type = cache(TensorType)


def gemm(
    tree: Node,
    a: torch.Tensor,
    b: torch.Tensor,
    out: torch.Tensor,
    /,
    **arguments: torch.Tensor | float,
) -> None:
    """out = tree(a·bᵀ). `arguments` are the tensors and numbers that the tree's nodes name.

    `a` is (M, K) and `b` is (N, K), under `linear`'s rules. `out` and every other matrix are
    (M, N) and row-major, with rows aligned to 16 bytes (FP8: 8). Vectors are contiguous. Nothing
    written may overlap anything else, except that `out` may be a matrix that the tree loads.

    On a GPU this is one launch on the current stream. On the CPU, PyTorch multiplies and the tree
    runs in the DSL's host mode, which is for testing. No gradients are recorded, so nothing that
    is written may require one. The tree is compiled again if a Python value that it reads changes.

    Raises:
        ValueError: the input breaks one of these rules, or does not fit a node, which is named.
        NotImplementedError: a tensor has a forward-mode tangent.
    """
    if torch.compiler.is_compiling():
        return torch.compiler.disable(gemm)(tree, a, b, out, **arguments)  # type: ignore[no-any-return]
    run(_target(a, b, out), tree, a, b, out, arguments)


def run(
    target: Target,
    tree: Node,
    a: torch.Tensor,
    b: torch.Tensor,
    out: torch.Tensor,
    arguments: Mapping[str, Any],
) -> None:
    """`gemm` on a chosen kernel. Hopper can run Ampere's too."""
    require_node(tree)
    (m, k), n = a.shape, b.shape[0]
    names = tuple(sorted(arguments))
    given: Any = tuple((name, describe(name, arguments[name])) for name in names)
    variant = _variant(tree)
    uses = _checked(tree, variant, (m, n), given, target == "hopper")
    a, b = _readable("a", a), _readable("b", b)
    modes = _operands.contiguous_mode("a", a), _operands.contiguous_mode("b", b)
    if target == "ampere" and modes != (1, 1):
        raise ValueError("on a GPU other than Hopper, a and b must be contiguous along K")
    operands = [("out", out, _OUT), *((name, arguments[name], uses[name]) for name in names)]
    device = a.device
    types, values = zip(*(_passed(*operand, target, device) for operand in operands), strict=True)
    written = _written(a, b, operands)
    if m == 0 or n == 0:
        return
    if target == "host":
        product = (a.detach().double() @ b.detach().double().T).float().contiguous()
        types, values = (_tensor_type(torch.float32, 2, 1, 4), *types), (product, *values)
    else:
        if k == 0:
            a, b, modes = a.new_zeros(m, 8), b.new_zeros(n, 8), (1, 1)
        types = (*(_tensor_type(a.dtype, 2, i, _operands.TMA_ALIGNMENT) for i in modes), *types)
        values = (_operands.for_tma(a, modes[0]), _operands.for_tma(b, modes[1]), *values)
    _compiled(target, device, tree, variant, names, types)(*values)
    torch.autograd.graph.increment_version(written)


def _variant(tree: Node) -> int:
    """Numbers the states in which the Python values that the tree reads have been seen."""
    variants = _variants(tree)
    return variants.setdefault(captured.snapshot(tree), len(variants))


@cache
def _variants(tree: Node) -> dict[Hashable, int]:
    return {}


def describe(name: str, value: Any) -> Given:
    """What a tree is checked against."""
    if isinstance(value, Real):
        return Given(Float32, None)
    if not isinstance(value, torch.Tensor) or value.layout != torch.strided:
        raise ValueError(f"`{name}` must be a dense torch.Tensor or a number")
    return Given(ELEMENT_TYPES.get(value.dtype, value.dtype), tuple(value.shape))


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
            stacklevel=4,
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


@lru_cache(maxsize=1024)
def _checked(
    tree: Node,
    variant: int,
    problem: tuple[int, int],
    given: tuple[tuple[str, Given], ...],
    fp8: bool,
) -> dict[str, Use]:
    return check(tree, problem, dict(given), fp8)


def _target(a: torch.Tensor, b: torch.Tensor, out: torch.Tensor) -> Target:
    _operands.require_dense(a=a, b=b, out=out)
    _operands.require_types("a and b", a, b)
    if torch.jit.is_tracing() or torch._C._get_dispatch_mode(torch._C._TorchDispatchModeKey.PROXY):
        raise ValueError("a tracer can't see `evt.gemm`'s launch. Call it from a custom operator")
    matrices = a.ndim == b.ndim == 2
    if not matrices or a.shape[1] != b.shape[1] or out.shape != (a.shape[0], b.shape[0]):
        shapes = ", ".join(str(tuple(x.shape)) for x in (a, b, out))
        raise ValueError(f"a, b and out must be (M, K), (N, K) and (M, N), not {shapes}")
    _operands.require_sizes(a.shape[0], *b.shape)
    if ELEMENT_TYPES.get(out.dtype) not in TYPES:
        raise ValueError(f"out must be FP32, FP16, BF16 or FP8, not {out.dtype}")
    if b.device != a.device or a.device.type not in ("cpu", "cuda"):
        raise ValueError(f"a and b must share a GPU or the CPU, not {a.device} and {b.device}")
    if not a.is_cuda:
        return "host"
    major, minor = capability(a.get_device())
    if major < 8:
        raise ValueError(f"a tree needs compute capability 8.0 or later, not {major}.{minor}")
    return "hopper" if (major, minor) == (9, 0) else "ampere"


def _passed(
    name: str, value: Any, use: Use, target: Target, device: torch.device
) -> tuple[TensorType | type, Any]:
    """The type that an argument is compiled for, and the argument as the kernel takes it."""
    if not isinstance(value, torch.Tensor):
        return float, float(value)
    if value.device != device:
        raise ValueError(f"`{name}` must be on {device}, not on {value.device}")
    value = _writable(name, value) if use.written else _readable(name, value)
    if ELEMENT_TYPES[value.dtype] in FP8 and target != "hopper":
        raise ValueError(f"`{name}` is FP8, which needs a Hopper GPU")
    wide = min(8 * value.itemsize, _operands.TMA_ALIGNMENT)
    aligned = value.data_ptr() % wide == 0
    if use.extent != "MN":
        if not value.is_contiguous():
            raise ValueError(f"`{name}` must be contiguous, not of stride {value.stride()}")
        alignment = wide if aligned and use == ("N", False) else value.itemsize
        return _tensor_type(value.dtype, 1, 0, alignment), value.view(-1)
    filled = value.numel() > 0
    value = _operands.for_tma(value, 1) if filled and value.stride(1) == 1 else value
    pitch, step = value.stride()
    if filled and not (aligned and step == 1 and pitch * value.itemsize % wide == 0):
        raise ValueError(f"`{name}` must be row-major, with every row aligned to {wide} bytes")
    if filled and use.written and pitch < value.shape[1]:
        raise ValueError(f"`{name}` is written, so its rows must not overlap")
    return _tensor_type(value.dtype, 2, 1, wide), value


def _readable(name: str, x: torch.Tensor) -> torch.Tensor:
    if has_tangent(x):
        raise NotImplementedError(f"`{name}` has a tangent, but `evt.gemm` has no gradient")
    x = x.resolve_neg() if x.is_neg() else x
    _operands.require_memory(f"`{name}`", x)
    return x


def _writable(name: str, x: torch.Tensor) -> torch.Tensor:
    _operands.require_memory(f"`{name}`", x)
    if x.requires_grad and torch.is_grad_enabled():
        raise ValueError(
            f"`{name}` is written, but requires a gradient, which `evt.gemm` does not record"
        )
    return _readable(name, x)


def _written(
    a: torch.Tensor, b: torch.Tensor, operands: list[tuple[str, Any, Use]]
) -> list[torch.Tensor]:
    """The tensors that are written. None may overlap another, but `out` may be a loaded matrix."""
    tensors = [operand for operand in operands if isinstance(operand[1], torch.Tensor)]
    others = [("a", a, None), ("b", b, None), *tensors]
    for position, (name, x, use) in enumerate(tensors, 2):
        for index, (other, y, other_use) in enumerate(others if use.written else ()):
            if index == position or not _operands.overlap(x, y):
                continue
            if not (use is _OUT and other_use == ("MN", False) and _coincide(x, y)):
                raise ValueError(
                    f"`{name}` is written, so it must not overlap `{other}`. Only `out` may be, "
                    "element for element, a matrix that the tree loads"
                )
    return [x for _, x, use in tensors if use.written]


def _coincide(x: torch.Tensor, y: torch.Tensor) -> bool:
    same_rows = len(x) == 1 or x.stride(0) == y.stride(0)
    return same_rows and (x.data_ptr(), x.itemsize) == (y.data_ptr(), y.itemsize)
