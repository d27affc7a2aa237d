"""How many blocks of a persistent kernel the GPU holds at once.

A cluster's blocks must share one GPC, and GPCs differ in size. So some SMs may be left over, and
more so with larger clusters. A cluster too many would wait until another had done all its tiles.
"""

from contextlib import suppress
from functools import cache
from typing import Any

import torch
from cuda.bindings import driver

from cutecamp_kernels.launch import sm_count

_EMPTY_KERNEL = b".version 8.0\n.target sm_90\n.address_size 64\n.visible .entry empty() { ret; }\n"


def resident_blocks(size: int) -> int:
    """In whole clusters of `size` blocks, with one block on each SM of the current GPU.

    Every SM counts where the driver can't say, as when a kernel is compiled with no Hopper GPU.
    Too many blocks cost time, but never change a result.
    """
    if size > 1 and torch.cuda.is_available():
        with suppress(RuntimeError):
            if _has_clusters(device := torch.cuda.current_device()):
                return _resident_clusters(device, size) * size
    return max(sm_count() // size, 1) * size


@cache
def _has_clusters(ordinal: int) -> bool:
    _call(driver.cuInit, 0)
    attribute = driver.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH
    return bool(_call(driver.cuDeviceGetAttribute, attribute, _call(driver.cuDeviceGet, ordinal)))


@cache
def _resident_clusters(ordinal: int, size: int) -> int:
    """Asks the driver about a kernel that, like ours, takes all of an SM's shared memory."""
    device = _call(driver.cuDeviceGet, ordinal)
    most = driver.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN
    limit = driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
    cluster = driver.CUlaunchAttribute()
    cluster.id = driver.CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION
    cluster.value.clusterDim.x = size
    cluster.value.clusterDim.y = cluster.value.clusterDim.z = 1
    launch = driver.CUlaunchConfig()
    launch.gridDimX, launch.gridDimY, launch.gridDimZ = size, 1, 1
    launch.blockDimX, launch.blockDimY, launch.blockDimZ = 128, 1, 1
    launch.sharedMemBytes = _call(driver.cuDeviceGetAttribute, most, device)
    launch.attrs, launch.numAttrs = [cluster], 1

    _call(driver.cuCtxPushCurrent, _call(driver.cuDevicePrimaryCtxRetain, device))
    try:
        module = _call(driver.cuModuleLoadData, _EMPTY_KERNEL)
        function = _call(driver.cuModuleGetFunction, module, b"empty")
        _call(driver.cuFuncSetAttribute, function, limit, launch.sharedMemBytes)
        clusters = int(_call(driver.cuOccupancyMaxActiveClusters, function, launch))
    finally:
        _call(driver.cuCtxPopCurrent)
    if clusters < 1:
        raise ValueError(f"this GPU can't hold a cluster of {size} blocks")
    return clusters


def _call(function: Any, *arguments: Any) -> Any:
    status, *results = function(*arguments)
    if status != driver.CUresult.CUDA_SUCCESS:
        raise RuntimeError(f"{function.__name__} failed with {status.name}")
    return results[0] if results else None
