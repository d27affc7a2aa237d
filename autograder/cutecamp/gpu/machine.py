"""What this machine can run. Asks the CUDA driver directly, since importing torch takes seconds."""

import ctypes
import re
import uuid
from dataclasses import dataclass
from functools import cache
from importlib import metadata, util
from pathlib import Path
from typing import Literal

Needs = Literal["cpu", "sm80", "sm90"]
Version = tuple[int, int]

HARDWARE: dict[Needs, str] = {
    "cpu": "any machine",
    "sm80": "a GPU of compute capability 8.0 or later",
    "sm90": "an H100 or H200",
}
_CAPABILITY_MAJOR, _CAPABILITY_MINOR = 75, 76  # CUdevice_attribute


@dataclass(frozen=True)
class Gpu:
    name: str
    capability: Version
    uuid: str

    @property
    def card(self) -> str:
        """The name under which speeds are recorded. All H100s share one, as do all H200s."""
        family = re.search(r"\bH[12]00\b", self.name)
        return family.group() if family else self.name


@dataclass(frozen=True)
class Machine:
    present: Gpu | None
    """The first visible GPU, usable or not."""
    driver_cuda: Version | None
    """The newest CUDA that the driver supports."""
    torch_cuda: Version | None
    """The CUDA that the installed PyTorch was built for."""

    @property
    def driver_is_recent(self) -> bool:
        # Within one major version, CUDA runs on any driver.
        return bool(
            self.driver_cuda and self.torch_cuda and self.driver_cuda[0] >= self.torch_cuda[0]
        )

    @property
    def gpu(self) -> Gpu | None:
        """The GPU that kernels run on."""
        if self.present and self.present.capability >= (8, 0) and self.driver_is_recent:
            return self.present
        return None

    def can_run(self, needs: Needs) -> bool:
        if needs == "cpu":
            return True
        return self.gpu is not None and (needs == "sm80" or self.gpu.capability == (9, 0))


@cache
def this_machine() -> Machine:
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return Machine(None, None, _torch_cuda())
    version = ctypes.c_int()
    driver.cuDriverGetVersion(ctypes.byref(version))
    driver_cuda = (version.value // 1000, version.value % 1000 // 10) if version.value else None
    return Machine(_gpu(driver, 0), driver_cuda, _torch_cuda())


def visible_gpus() -> list[Gpu]:
    if this_machine().gpu is None:
        return []
    driver, count = ctypes.CDLL("libcuda.so.1"), ctypes.c_int()
    driver.cuDeviceGetCount(ctypes.byref(count))
    found = (_gpu(driver, index) for index in range(count.value))
    return [gpu for gpu in found if gpu and gpu.capability >= (8, 0)]


def installed_version(distribution: str) -> str | None:
    try:
        return metadata.version(distribution)
    except metadata.PackageNotFoundError:
        return None


def _gpu(driver: ctypes.CDLL, index: int) -> Gpu | None:
    device, major, minor = ctypes.c_int(), ctypes.c_int(), ctypes.c_int()
    if driver.cuInit(0) or driver.cuDeviceGet(ctypes.byref(device), index):
        return None
    name, identity = ctypes.create_string_buffer(256), ctypes.create_string_buffer(16)
    driver.cuDeviceGetName(name, len(name), device)
    driver.cuDeviceGetUuid(identity, device)
    driver.cuDeviceGetAttribute(ctypes.byref(major), _CAPABILITY_MAJOR, device)
    driver.cuDeviceGetAttribute(ctypes.byref(minor), _CAPABILITY_MINOR, device)
    return Gpu(
        name.value.decode(), (major.value, minor.value), f"GPU-{uuid.UUID(bytes=identity.raw)}"
    )


def _torch_cuda() -> Version | None:
    spec = util.find_spec("torch")
    if spec is None or spec.origin is None:
        return None
    text = Path(spec.origin).with_name("version.py").read_text()
    found = re.search(r"^cuda\b.*= *['\"](\d+)\.(\d+)", text, re.MULTILINE)
    return (int(found[1]), int(found[2])) if found else None
