"""Putting an answer's nodes into trees: to run in host mode, or to compile into the GEMM."""

import operator
from pathlib import Path
from typing import Any
from unittest import mock

import cutlass
import cutlass.cute as cute

from cutecamp.errors import Failure
from cutecamp.worker import job
from cutecamp.worker.tasks.tensors import Arguments, Storages
from cutecamp_kernels import evt
from cutecamp_kernels.evt import frontend, host, node
from cutecamp_kernels.evt.signature import Given
from cutecamp_kernels.launch import CompiledEntry, TensorType
from cutecamp_tools.compiled import CompiledKernel

_NAMES = {name: getattr(evt, name) for name in evt.__all__}
_NAMES |= {name: getattr(operator, name) for name in ("add", "sub", "mul")}
_NAMES |= {name: getattr(cutlass, name) for name in ("Float16", "BFloat16", "Float32")}
_NAMES |= {"where": cute.where}


def run(
    tree: str, defines: tuple[str, ...], sent: list[Any], numbers: dict[str, Any], walk: str
) -> Storages:
    arguments = Arguments.receive(sent, "cpu")
    named = {buffer.name: buffer.view for buffer in arguments.buffers}
    a, b, d = (named.pop(name) for name in "ABD")
    order = getattr(job.answer, walk) if walk else node.walk
    with job.compiling(), mock.patch.object(host, "walk", order):
        evt.gemm(_tree(tree, defines), a, b, d, **named, **numbers)
    return arguments.changed()


def deduce(tree: str, defines: tuple[str, ...], types: dict[str, str]) -> str:
    """The name of the tree's type over these matrices and scalars, or "refused"."""
    given = {
        name: Given(getattr(cutlass, dtype), (8, 8) if name[0].isupper() else (1,))
        for name, dtype in types.items()
    }
    root = _tree(tree, defines)
    try:
        deduced = root.deduce(evt.Signature((8, 8), given))
    except ValueError:
        return "refused"
    return str(getattr(deduced, "__name__", deduced))


def build(tree: str, defines: tuple[str, ...], sent: list[Any], arch: str) -> dict[str, Any]:
    buffers = Arguments.receive(sent, "cpu").buffers
    types = [TensorType(x.view.dtype, x.view.ndim, x.view.ndim - 1, 16) for x in buffers]
    entry = frontend.entry("hopper", _tree(tree, defines), tuple(x.name for x in buffers[3:]))
    options = f"--gpu-arch {arch} --keep-ptx --keep-cubin --dump-dir {Path.cwd()}"
    with job.compiling():
        compiled = CompiledEntry(entry, types, options).compiled
    kernel = CompiledKernel(compiled.__ptx__, compiled.__cubin__)
    return {"ptx": kernel.ptx, "stack": kernel.stack_bytes}


def _tree(expression: str, defines: tuple[str, ...]) -> evt.Node:
    """The check's expression, with the answer's names in place of the library's."""
    tree = eval(expression, _NAMES | {name: getattr(job.answer, name) for name in defines})
    if not isinstance(tree, evt.Node):
        raise Failure(f"That is {tree!r}, and not a node. Is a `return` missing?")
    return tree
