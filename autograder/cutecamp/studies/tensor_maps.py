"""Lesson 2.3: which descriptors the driver accepts."""

from typing import Any

import torch
from cuda.bindings import driver

from cutecamp.checks.tensor_maps import TensorMap, boundary_cases, checksum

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
    """Encoding only fills in 128 bytes on the host: nothing is read from the address."""
    types = {1: "UINT8", 2: "FLOAT16", 4: "FLOAT32", 8: "FLOAT64"}
    swizzle = f"{fields.swizzle}B" if fields.swizzle else "NONE"
    status, _ = driver.cuTensorMapEncodeTiled(
        getattr(driver.CUtensorMapDataType, f"CU_TENSOR_MAP_DATA_TYPE_{types[fields.itemsize]}"),
        len(fields.dims),
        base + fields.address,
        [driver.cuuint64_t(size) for size in fields.dims],
        [driver.cuuint64_t(stride) for stride in fields.strides or (0,)],  # Never a null array.
        [driver.cuuint32_t(side) for side in fields.box],
        [driver.cuuint32_t(1) for _ in fields.box],
        driver.CUtensorMapInterleave.CU_TENSOR_MAP_INTERLEAVE_NONE,
        getattr(driver.CUtensorMapSwizzle, f"CU_TENSOR_MAP_SWIZZLE_{swizzle}"),
        driver.CUtensorMapL2promotion.CU_TENSOR_MAP_L2_PROMOTION_NONE,
        driver.CUtensorMapFloatOOBfill.CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE,
    )
    if status not in (driver.CUresult.CUDA_SUCCESS, driver.CUresult.CUDA_ERROR_INVALID_VALUE):
        raise RuntimeError(f"cuTensorMapEncodeTiled gave {status.name} for {fields}.")
    return bool(status == driver.CUresult.CUDA_SUCCESS)
