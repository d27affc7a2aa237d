"""A made-up CUDA driver, which answers as `cuda.bindings.driver` does: an error, then a value."""

from types import SimpleNamespace

from cuda.bindings import driver

from cutecamp.gpu import machine

ATTRIBUTE = driver.CUdevice_attribute
OK, NO_DEVICE = driver.CUresult.CUDA_SUCCESS, driver.CUresult.CUDA_ERROR_NO_DEVICE
FACTS = (
    ATTRIBUTE.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
    ATTRIBUTE.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
    ATTRIBUTE.CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT,
)


def pretend(monkeypatch, cards, version=13000):
    """Each card is a name, the two parts of a capability and, unless there are 132, its SMs."""

    def get_version():
        if version is None:
            raise RuntimeError("Failed to dlopen libcuda.so.1")
        return OK, version

    for name, function in {
        "cuDriverGetVersion": get_version,
        "cuInit": lambda flags: (OK if cards else NO_DEVICE,),
        "cuDeviceGetCount": lambda: (OK, len(cards)),
        "cuDeviceGet": lambda index: (OK, index),
        "cuDeviceGetName": lambda size, index: (OK, cards[index][0].encode().ljust(size, b"\0")),
        "cuDeviceGetUuid": lambda index: (OK, SimpleNamespace(bytes=bytes([index] * 16))),
        "cuDeviceGetAttribute": lambda x, index: (OK, (*cards[index], 132)[1 + FACTS.index(x)]),
    }.items():
        monkeypatch.setattr(driver, name, function)
    monkeypatch.setattr(machine, "_torch_cuda", lambda: (13, 0))
