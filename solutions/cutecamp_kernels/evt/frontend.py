"""`gemm`: a tree behind PyTorch's tensors. It checks, compiles once and launches."""

from collections.abc import Mapping
from functools import cache, lru_cache
from numbers import Real
from typing import Any, Literal

import torch
from cutlass import Float32

from cutecamp_kernels import _operands
from cutecamp_kernels.evt import ampere, hopper, host
from cutecamp_kernels.evt.node import Node, check, require_node
from cutecamp_kernels.evt.signature import FP8, TYPES, Given, Use
from cutecamp_kernels.launch import ELEMENT_TYPES, CompiledEntry, TensorType

Target = Literal["host", "ampere", "hopper"]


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
    runs in the DSL's host mode, which is for testing. No gradients are recorded.

    Raises:
        ValueError: the input breaks one of these rules, or does not fit a node, which is named.
    """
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
    modes = _operands.contiguous_mode("a", a), _operands.contiguous_mode("b", b)
    if target == "ampere" and modes != (1, 1):
        raise ValueError("on a GPU other than Hopper, a and b must be contiguous along K")
    names = tuple(sorted(arguments))
    given: Any = tuple((name, describe(name, arguments[name])) for name in names)
    uses = _checked(tree, (m, n), given, target == "hopper")
    passed = [_passed("out", out, Use("MN", written=True), target, a.device)]
    passed += [_passed(name, arguments[name], uses[name], target, a.device) for name in names]
    if m == 0 or n == 0:
        return
    types, values = zip(*passed, strict=True)
    if target == "host":
        product = (a.detach().double() @ b.detach().double().T).float().contiguous()
        kinds = (TensorType(torch.float32, 2, 1, 4), *types)
        return _compiled(target, a.device, tree, names, kinds)(product, *values)
    if k == 0:
        a, b, modes = a.new_zeros(m, 8), b.new_zeros(n, 8), (1, 1)
    operands = [TensorType(a.dtype, 2, mode, _operands.TMA_ALIGNMENT) for mode in modes]
    with torch.cuda.device(a.device):
        kernel = _compiled(target, a.device, tree, names, (*operands, *types))
        kernel(_operands.for_tma(a, modes[0]), _operands.for_tma(b, modes[1]), *values)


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


@cache
def _compiled(
    target: Target, device: torch.device, tree: Node, names: tuple[str, ...], types: tuple[Any, ...]
) -> CompiledEntry:
    """`device` is part of the key because a compiled kernel is loaded on one GPU."""
    return CompiledEntry(entry(target, tree, names), types)


@lru_cache(maxsize=1024)
def _checked(
    tree: Node, problem: tuple[int, int], given: tuple[tuple[str, Given], ...], fp8: bool
) -> dict[str, Use]:
    return check(tree, problem, dict(given), fp8)


def _target(a: torch.Tensor, b: torch.Tensor, out: torch.Tensor) -> Target:
    _operands.require_dense(a=a, b=b, out=out)
    _operands.require_types("a and b", a, b)
    if (a.ndim, b.ndim) != (2, 2) or a.shape[1] != b.shape[1] or out.shape != (len(a), len(b)):
        shapes = ", ".join(str(tuple(x.shape)) for x in (a, b, out))
        raise ValueError(f"a, b and out must be (M, K), (N, K) and (M, N), not {shapes}")
    _operands.require_sizes(len(a), *b.shape)
    if ELEMENT_TYPES.get(out.dtype) not in TYPES:
        raise ValueError(f"out must be FP32, FP16, BF16 or FP8, not {out.dtype}")
    if b.device != a.device or a.device.type not in ("cpu", "cuda"):
        raise ValueError(f"a and b must share a GPU or the CPU, not {a.device} and {b.device}")
    if not a.is_cuda:
        return "host"
    major, minor = torch.cuda.get_device_capability(a.device)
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
    if ELEMENT_TYPES[value.dtype] in FP8 and target != "hopper":
        raise ValueError(f"`{name}` is FP8, which needs a Hopper GPU")
    wide = min(8 * value.itemsize, _operands.TMA_ALIGNMENT)
    aligned = value.data_ptr() % wide == 0
    if use.extent != "MN":
        if not value.is_contiguous():
            raise ValueError(f"`{name}` must be contiguous, not of stride {value.stride()}")
        alignment = wide if aligned and use == ("N", False) else value.itemsize
        return TensorType(value.dtype, 1, 0, alignment), value.view(-1)
    value = _operands.for_tma(value, 1) if value.numel() and value.stride(1) == 1 else value
    pitch, step = value.stride()
    if value.numel() and not (aligned and step == 1 and pitch * value.itemsize % wide == 0):
        raise ValueError(f"`{name}` must be row-major, with every row aligned to {wide} bytes")
    if value.numel() and use.written and pitch < value.shape[1]:
        raise ValueError(f"`{name}` is written, so its rows must not overlap")
    return TensorType(value.dtype, 2, 1, wide), value
