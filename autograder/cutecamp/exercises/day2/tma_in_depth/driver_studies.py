"""Lesson 2.3: which descriptors the driver accepts."""

import ctypes
from typing import Any

import torch

from cutecamp.exercises.day2.tma_in_depth.tensor_maps import TensorMap, boundary_cases, checksum

_SUCCESS, _INVALID_VALUE = 0, 1
_DATA_TYPES = {1: 0, 2: 6, 4: 7, 8: 8}
"""By size, the values of `CUtensorMapDataType` for UINT8, FLOAT16, FLOAT32 and FLOAT64."""
_SWIZZLES = (0, 32, 64, 128)

_PLAIN = TensorMap(0, 2, (1000, 600), (2000,), (64, 128), 128)
QUIZ = {
    "1000 columns, rows 2000 bytes apart": _PLAIN,
    "1001 columns, rows 2002 bytes apart": _PLAIN._replace(dims=(1001, 600), strides=(2002,)),
    "1001 columns, rows 2016 bytes apart": _PLAIN._replace(dims=(1001, 600), strides=(2016,)),
    "the matrix from its second column on": _PLAIN._replace(address=2, dims=(999, 600)),
    "a matrix of 3 rows, a box of 128": _PLAIN._replace(dims=(1000, 3)),
    "a box of 100 rows": _PLAIN._replace(box=(64, 100)),
    "a box of 512 rows": _PLAIN._replace(box=(64, 512)),
    "a box 128 wide, 128-byte swizzle": _PLAIN._replace(box=(128, 128)),
    "a box 128 wide, no swizzle": _PLAIN._replace(box=(128, 128), swizzle=0),
    "a row stride of 0": _PLAIN._replace(strides=(0,)),
}


def verdicts() -> dict[str, Any]:
    """`accepted` has a 1 or a 0 for each of `boundary_cases()`."""
    memory = torch.empty(4096, device="cuda")
    cases = boundary_cases()
    return {
        "checksum": checksum(cases),
        "accepted": "".join(str(int(accepts(case, memory.data_ptr()))) for case in cases),
        "quiz": {label: accepts(case, memory.data_ptr()) for label, case in QUIZ.items()},
    }


def accepts(fields: TensorMap, base: int) -> bool:
    """Encoding only fills in 128 bytes on the host: nothing is read from the address.

    The call goes through `ctypes`, since the Python bindings refuse some cases themselves.
    """
    rank = len(fields.dims)
    wide, narrow = ctypes.c_uint64 * rank, ctypes.c_uint32 * rank
    room = ctypes.create_string_buffer(256)
    status = ctypes.CDLL("libcuda.so.1").cuTensorMapEncodeTiled(
        ctypes.byref(room, -ctypes.addressof(room) % 128),
        _DATA_TYPES[fields.itemsize],
        rank,
        ctypes.c_void_p(base + fields.address),
        wide(*fields.dims),
        wide(*fields.strides),
        narrow(*fields.box),
        narrow(*[1] * rank),  # element strides
        0,  # no interleaving
        _SWIZZLES.index(fields.swizzle),
        0,  # no L2 promotion
        0,  # zeros out of bounds
    )
    if status not in (_SUCCESS, _INVALID_VALUE):
        raise RuntimeError(f"cuTensorMapEncodeTiled gave error {status} for {fields}.")
    return bool(status == _SUCCESS)
