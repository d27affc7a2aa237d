"""A launcher that is given CPU tensors may still ask about its GPU. A small H100 answers.

Only the learner's own code is told so. PyTorch and the course's library, which would act on it,
are not.
"""

import ast
import re
import traceback
from contextlib import nullcontext
from types import SimpleNamespace
from typing import Any

import torch
from triton.runtime import driver

from cutecamp.errors import Failure, NotMeasured
from cutecamp.worker import job
from cutecamp_tools.cards import CARDS
from cutecamp_tools.compilers.triton_internals import CompileOnlyDriver

_H100 = CARDS["H100"]
_SMS = 2
"""As `triton_mainloop.tiling` has on a CPU: so few that a persistent kernel has to loop."""
_ASK = "__stand_in__"
_PROPERTIES = SimpleNamespace(
    name="NVIDIA H100",
    major=9,
    minor=0,
    multi_processor_count=_SMS,
    warp_size=32,
    max_threads_per_multi_processor=_H100["sm"]["threads"],
    regs_per_multiprocessor=_H100["sm"]["registers"],
    shared_memory_per_block=48 * 1024,
    shared_memory_per_block_optin=_H100["shared_per_block"],
    shared_memory_per_multiprocessor=_H100["sm"]["shared"],
    L2_cache_size=50 * 2**20,
    total_memory=80 * 2**30,
)


class _Cuda:
    """`torch.cuda`. Launches here finish before they return, so there is nothing to wait for."""

    def __init__(self) -> None:
        answers = {
            "is_available": True,
            "is_initialized": True,
            "is_bf16_supported": True,
            "is_current_stream_capturing": False,
            "device_count": 1,
            "current_device": 0,
            "get_device_name": _PROPERTIES.name,
            "get_device_capability": (_PROPERTIES.major, _PROPERTIES.minor),
            "get_device_properties": _PROPERTIES,
            "current_stream": SimpleNamespace(cuda_stream=0, synchronize=lambda: None),
            **dict.fromkeys(("synchronize", "set_device", "empty_cache", "init")),
            **dict.fromkeys(("device", "device_of"), nullcontext()),
        }
        for name, answer in answers.items():
            setattr(self, name, lambda *_, _answer=answer, **__: _answer)

    def __getattr__(self, name: str) -> Any:
        getattr(torch.cuda, name)  # A misspelling is still an error.
        raise NotMeasured(f"The answer uses `torch.cuda.{name}`, which needs a GPU.")


class _Driver(CompileOnlyDriver):
    """`triton.runtime.driver.active`."""

    utils = SimpleNamespace(
        get_device_properties=lambda _: {
            "multiprocessor_count": _SMS,
            "max_shared_mem": _H100["shared_per_block"],
            "max_num_regs": _H100["sm"]["registers"],
            "warpSize": 32,
        }
    )

    def get_active_torch_device(self) -> torch.device:
        return torch.device("cpu")

    def get_device_capability(self, *_: Any) -> tuple[int, int]:
        return _PROPERTIES.major, _PROPERTIES.minor

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        raise NotMeasured(f"The answer uses the `{name}` of Triton's driver, which needs a GPU.")


_CUDA = _Cuda()


def adapt(tree: ast.Module) -> ast.Module:
    """One of the learner's files, with its questions about the GPU put to the stand-in."""
    driver.set_active(_Driver("sm_90"))
    vars(job.answer)[_ASK] = _ask
    return ast.fix_missing_locations(_Redirect().visit(tree))  # type: ignore[no-any-return]


def falls_short(error: BaseException) -> bool:
    """Did the answer want more of a GPU than the stand-in gives?"""
    if _ASK not in vars(job.answer) or isinstance(error, Failure):
        return False
    if re.search(
        r"no NVIDIA driver|No CUDA GPUs|not compiled with CUDA|CUDA driver|initialize CUDA",
        str(error),
    ):
        return True
    last = traceback.extract_tb(error.__traceback__)[-1]
    asks = re.search(
        r"^assert .*(\bdevice\b.*['\"]cuda|['\"]cuda.*\bdevice\b|DEVICE)", last.line or ""
    )
    return isinstance(error, AssertionError) and last.filename in job.labels and bool(asks)


def _ask(owner: Any, name: str) -> Any:
    if isinstance(owner, torch.Tensor):
        if name == "cuda":
            return lambda *_, **__: owner
        if name in ("is_cuda", "is_cpu"):
            return name == "is_cuda"
    elif isinstance(owner, torch.device) and name == "type":
        return "cuda"
    elif owner is torch and name == "cuda":
        return _CUDA
    return getattr(owner, name)


class _Redirect(ast.NodeTransformer):
    def visit_Attribute(self, node: ast.Attribute) -> ast.expr:
        self.generic_visit(node)
        if node.attr not in ("is_cuda", "is_cpu", "cuda", "type") or type(node.ctx) is not ast.Load:
            return node
        call = ast.Call(ast.Name(_ASK, ast.Load()), [node.value, ast.Constant(node.attr)], [])
        return ast.copy_location(call, node)

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        """In a comparison "cuda" stays, since that is what a device's `type` now is."""
        node.left, *node.comparators = (
            side
            if isinstance(side, ast.Constant | ast.Tuple | ast.List | ast.Set)
            else self.visit(side)
            for side in (node.left, *node.comparators)
        )
        return node

    def visit_JoinedStr(self, node: ast.JoinedStr) -> ast.expr:
        first = node.values[0] if node.values else None
        if isinstance(first, ast.Constant) and first.value == "cuda:":
            return ast.copy_location(ast.Constant("cpu"), node)
        return node

    def visit_Constant(self, node: ast.Constant) -> ast.expr:
        """Elsewhere it says where to put a tensor, or what to register an operator for."""
        if isinstance(node.value, str) and re.fullmatch(r"cuda(:\d+)?|CUDA", node.value):
            node.value = "CPU" if node.value.isupper() else "cpu"
        return node
