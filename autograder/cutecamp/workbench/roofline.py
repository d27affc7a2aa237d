"""A card's two ceilings, and the least time that they leave for some work."""

from dataclasses import dataclass

from cutecamp.gpu.machine import Gpu
from cutecamp_tools.cards import CARDS

_SHEETS = {name: (card["bandwidth"], card["peak_flops"]) for name, card in CARDS.items()}
_SHEETS["H200"] = (4.8e12, CARDS["H100"]["peak_flops"])
_TYPES = {1: ("FP8", 2.0), 2: ("FP16", 1.0), 4: ("TF32", 0.5)}
"""By an operand's bytes: the tensor cores' type, and its speed beside FP16's."""


@dataclass(frozen=True)
class Roofline:
    card: str
    bandwidth: float
    half_flops: float
    """The tensor cores' peak in FP16."""
    source: str = "by its data sheet"

    @classmethod
    def of(cls, gpu: Gpu | None) -> "Roofline | None":
        """With no GPU, an H100's. None for a card whose data sheet the course lacks."""
        name = gpu.card if gpu else "H100"
        if gpu and "A100-SXM4-80GB" in gpu.name and gpu.sms == CARDS["A100"]["sms"]:
            name = "A100"
        elif gpu and gpu.name.endswith("RTX 3090"):
            name = "RTX 3090"
        return cls(name, *_SHEETS[name]) if name in _SHEETS else None

    def peak(self, itemsize: int) -> tuple[str, float]:
        name, factor = _TYPES.get(itemsize, _TYPES[4])
        return name, factor * self.half_flops

    def least_seconds(self, moved: float, flops: float, itemsize: int) -> float:
        return max(moved / self.bandwidth, flops / self.peak(itemsize)[1])

    def bound(self, moved: float, flops: float, itemsize: int) -> str:
        kind, peak = self.peak(itemsize)
        work = f"It must move {moved / 1e6:,.4g} MB" + f" and do {flops / 1e9:,.4g} GFLOP" * (
            flops > 0
        )
        limit = f"memory moves {self.bandwidth / 1e12:.2f} TB/s"
        if flops / peak > moved / self.bandwidth:
            limit = f"tensor cores do {peak / 1e12:,.0f} TFLOP/s in {kind}"
        least = microseconds(self.least_seconds(moved, flops, itemsize))
        return f"{work}. The {self.card}'s {limit}, {self.source}, so that takes at least {least}."


def microseconds(seconds: float) -> str:
    return f"{seconds * 1e6:,.1f} µs" if seconds >= 1e-6 else f"{seconds * 1e6:.2g} µs"
