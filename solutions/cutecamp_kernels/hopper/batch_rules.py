"""What the batched GEMM can take."""

import torch

from cutecamp_kernels import _operands

_MAX_INDEX = 2**31 - 1024
_CLUSTER_TILE = 256


def can_implement(a: torch.Tensor, b: torch.Tensor, bias: torch.Tensor, out: torch.Tensor) -> None:
    """Raise a `ValueError` that names the first rule broken.

    `a` is (L, M, K), `b` is (L, N, K), `bias` is (L, N) and `out` is (L, M, N), with no size of 0.
    All are FP16 or all BF16, on one GPU of compute capability 9.0. N and K are multiples of 8. The
    last dimension is contiguous; addresses and the other strides are multiples of 16 bytes.
    `out` overlaps nothing.
    """
    tensors = {"a": a, "b": b, "bias": bias, "out": out}
    for name, tensor in tensors.items():
        _operands.require_memory(name, tensor)
    for name in ("b", "bias", "out"):
        _operands.require_types(f"a and {name}", a, tensors[name])
    _require_shapes(a, b, bias, out)
    for name, tensor in tensors.items():
        *pitches, last = tensor.stride()
        if last != 1 or any(pitch % 8 or not pitch for pitch in pitches):
            raise ValueError(
                f"{name} must have a last stride of 1, and others that are positive multiples "
                f"of 8, not strides {tensor.stride()}"
            )
        if tensor.data_ptr() % _operands.TMA_ALIGNMENT:
            raise ValueError(f"{name} must start at an address aligned to 16 bytes")
    _operands.require_apart("out", out, a=a, b=b, bias=bias)
    if not a.is_cuda or any(tensor.device != a.device for tensor in tensors.values()):
        raise ValueError("a, b, bias and out must be on the same CUDA device")
    if (capability := torch.cuda.get_device_capability(a.device)) != (9, 0):
        raise ValueError("the GPU must have compute capability 9.0, not {}.{}".format(*capability))


def _require_shapes(*tensors: torch.Tensor) -> None:
    shapes = [tuple(tensor.shape) for tensor in tensors]
    rule = f"a, b, bias and out must be (L, M, K), (L, N, K), (L, N) and (L, M, N), not {shapes}"
    if [len(shape) for shape in shapes] != [3, 3, 2, 3]:
        raise ValueError(rule)
    (batches, m, k), n = shapes[0], shapes[1][1]
    if shapes[1:] != [(batches, n, k), (batches, n), (batches, m, n)]:
        raise ValueError(rule)
    if 0 in (batches, m, n, k):
        raise ValueError(f"L, M, N and K must be at least 1, not {(batches, m, n, k)}")
    _operands.require_sizes(m, n, k)
    if batches * (m + -m % _CLUSTER_TILE) > _MAX_INDEX:
        raise ValueError(f"L × M, with M rounded up to 256, must be at most {_MAX_INDEX}")
