"""What this machine can run. Asks the CUDA driver directly, since importing torch takes seconds."""

import re
import uuid
from dataclasses import dataclass
from functools import cache
from importlib import metadata, util
from pathlib import Path
from typing import Any, Literal

Needs = Literal["cpu", "sm80", "sm90"]
Version = tuple[int, int]

HARDWARE: dict[Needs, str] = {
    "cpu": "any machine",
    "sm80": "a GPU of compute capability 8.0 or later",
    "sm90": "an H100 or H200",
}
SXM_SMS = 132


@dataclass(frozen=True)
class Gpu:
    name: str
    capability: Version
    uuid: str
    """As CUDA_VISIBLE_DEVICES takes it. Each MIG slice has its own."""
    sms: int = SXM_SMS

    @property
    def card(self) -> str:
        """The name under which speeds are recorded. `H100` and `H200` are whole SXM cards."""
        family = re.search(r"\bH[12]00\b", self.name)
        if family and self.sms == SXM_SMS and not re.search("PCIe|NVL|MIG", self.name):
            return family.group()
        return f"{self.name}, {self.sms} SMs"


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
        version = _driver().cuDriverGetVersion()[1]
    except RuntimeError:  # The bindings found no driver.
        return Machine(None, None, _torch_cuda())
    driver_cuda = (version // 1000, version % 1000 // 10) if version else None
    return Machine(_gpu(0), driver_cuda, _torch_cuda())


def visible_gpus() -> list[Gpu]:
    """Those that can run kernels, whether or not the first one can."""
    machine = this_machine()
    if not (machine.present and machine.driver_is_recent):
        return []
    found = map(_gpu, range(_driver().cuDeviceGetCount()[1]))
    return [gpu for gpu in found if gpu and gpu.capability >= (8, 0)]


def installed_version(distribution: str) -> str | None:
    try:
        return metadata.version(distribution)
    except metadata.PackageNotFoundError:
        return None


def _driver() -> Any:
    from cuda.bindings import driver  # Workers import this module too, and never ask.

    return driver


def _gpu(index: int) -> Gpu | None:
    driver = _driver()
    if driver.cuInit(0)[0]:
        return None
    error, device = driver.cuDeviceGet(index)
    if error:
        return None
    name = driver.cuDeviceGetName(256, device)[1].partition(b"\0")[0].decode()
    major, minor, sms = (
        driver.cuDeviceGetAttribute(
            getattr(driver.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{fact}"), device
        )[1]
        for fact in ("COMPUTE_CAPABILITY_MAJOR", "COMPUTE_CAPABILITY_MINOR", "MULTIPROCESSOR_COUNT")
    )
    identity = uuid.UUID(bytes=bytes(driver.cuDeviceGetUuid(device)[1].bytes))
    return Gpu(name, (major, minor), f"{'MIG' if ' MIG ' in name else 'GPU'}-{identity}", sms)


def _torch_cuda() -> Version | None:
    spec = util.find_spec("torch")
    if spec is None or spec.origin is None:
        return None
    text = Path(spec.origin).with_name("version.py").read_text()
    found = re.search(r"^cuda\b.*= *['\"](\d+)\.(\d+)", text, re.MULTILINE)
    return (int(found[1]), int(found[2])) if found else None
