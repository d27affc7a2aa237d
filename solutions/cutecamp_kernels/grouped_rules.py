"""What the grouped GEMM can take. Only shapes, types and strides are read, never values."""

import torch

from cutecamp_kernels import _operands

_ALIGNMENT = 16


def check_operands(
    a: torch.Tensor, b: torch.Tensor, c: torch.Tensor, d: torch.Tensor, sizes: torch.Tensor
) -> None:
    """Raise a `ValueError` that names the first rule broken."""
    for name, x in {"a": a, "b": b, "c": c, "d": d, "sizes": sizes}.items():
        _operands.require_memory(name, x)
    shapes = [tuple(x.shape) for x in (a, b, c, d, sizes)]
    if [len(shape) for shape in shapes] != [2, 3, 2, 2, 1] or shapes[1:] != [
        (len(sizes), b.shape[1], a.shape[1]),
        (len(a), b.shape[1]),
        (len(a), b.shape[1]),
        (len(b),),
    ]:
        raise ValueError(
            f"a, b, c, d and sizes must be (T, K), (E, N, K), (T, N), (T, N) and (E,), not {shapes}"
        )
    if not b.numel():
        raise ValueError(f"E, N and K must each be at least 1, but b is {shapes[1]}")
    if {x.dtype for x in (a, b, c, d)} not in ({torch.float16}, {torch.bfloat16}):
        raise ValueError("a, b, c and d must be all FP16 or all BF16")
    if sizes.dtype != torch.int32 or not sizes.is_contiguous():
        raise ValueError("sizes must be a contiguous tensor of int32")
    if any(x.device != a.device for x in (b, c, d, sizes)):
        raise ValueError("a, b, c, d and sizes must be on one device")
    if any(x.stride(-1) != 1 for x in (a, b, c, d)):
        raise ValueError("the last mode of a, b, c and d must be contiguous")
    for name, x in {"a": a, "b": b}.items():
        starts = (x.data_ptr(), *(stride * x.itemsize for stride in x.stride()[:-1]))
        if any(start % _ALIGNMENT for start in starts):
            raise ValueError(f"each row of {name} must start at a multiple of {_ALIGNMENT} bytes")
    in_place = (c.data_ptr(), c.stride()) == (d.data_ptr(), d.stride())
    _operands.require_apart("d", d, a=a, b=b, sizes=sizes, **({} if in_place else {"c": c}))
