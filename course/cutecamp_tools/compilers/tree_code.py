"""The machine code of the Hopper GEMM with a tree in it. Compiling needs no GPU."""

import re
import tempfile
from collections import Counter
from typing import Any

import torch

from cutecamp_kernels import evt
from cutecamp_kernels.evt import frontend
from cutecamp_kernels.launch import CompiledEntry, TensorType
from cutecamp_tools.compiled import CompiledKernel


def compile_tree(
    tree: evt.Node, output: torch.dtype = torch.float16, /, **arguments: Any
) -> CompiledKernel:
    """For FP16 operands. Only the arguments' types matter, and each is taken to be aligned."""
    types: list[Any] = [TensorType(dtype, 2, 1, 16) for dtype in (*[torch.float16] * 2, output)]
    for value in arguments.values():
        rank = max(getattr(value, "ndim", 0), 1)
        is_tensor = isinstance(value, torch.Tensor)
        types.append(TensorType(value.dtype, rank, rank - 1, 16) if is_tensor else float)
    with tempfile.TemporaryDirectory() as folder:
        options = f"--gpu-arch sm_90a --keep-ptx --keep-cubin --dump-dir {folder}"
        entry = frontend.entry("hopper", tree, tuple(arguments))
        compiled = CompiledEntry(entry, types, options).compiled
        return CompiledKernel(compiled.__ptx__, compiled.__cubin__)


def count(kernel: CompiledKernel, *opcodes: str) -> dict[str, int]:
    """How many SASS instructions begin with each opcode, and how many there are in all."""
    found = Counter(re.sub(r"^@\S+ ", "", line).split()[0] for line in kernel.sass.splitlines())
    counts = {op: sum(n for name, n in found.items() if name.startswith(op)) for op in opcodes}
    return counts | {"all": found.total()}
