"""Trying a compiled function's argument checks with no GPU."""

import ctypes
import os
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils.dlpack import DLDeviceType

from cutecamp.errors import Failure
from cutecamp.worker.tasks import cute_entry
from cutecamp.worker.tasks.tensors import Arguments

_contents = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


@dataclass(frozen=True)
class _AsIfOnGpu:
    """A CPU tensor whose DLPack record names a CUDA device."""

    tensor: torch.Tensor

    def __dlpack__(self, **_: Any) -> Any:
        capsule = self.tensor.__dlpack__()
        device_type = _contents(capsule, b"dltensor") + ctypes.sizeof(ctypes.c_void_p)
        ctypes.c_int32.from_address(device_type).value = DLDeviceType.kDLCUDA
        return capsule

    def __dlpack_device__(self) -> tuple[int, int]:
        return DLDeviceType.kDLCUDA, 0


def refusal(entry: str, sent: list[Any]) -> str:
    """Why these tensors are refused. If they are not, the call ends at the missing GPU."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") != "":
        raise RuntimeError("A GPU must never be given these tensors.")
    compiled = cute_entry.compiled_by_answer(entry, "")
    if not hasattr(compiled, "__tvm_ffi_object__"):
        raise Failure(
            f"What `{entry}` returns can't take PyTorch tensors. Compile with `--enable-tvm-ffi`."
        )
    try:
        compiled(*map(_AsIfOnGpu, Arguments.receive(sent, "cpu").values))
    except (ValueError, TypeError) as error:
        return str(error)
    except RuntimeError as error:
        if "cuda" not in str(error).lower():
            raise
    return ""
