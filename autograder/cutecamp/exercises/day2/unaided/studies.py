"""Lab 2.3: racecheck's report on the hunt's kernel."""

from collections.abc import Callable

import torch

from answers.day2 import hunt_two_products
from cutecamp.worker.tasks import evidence


def racecheck() -> dict[str, str]:
    return evidence.sanitize(faulty_launch, "racecheck")


def faulty_launch(device: str = "cuda") -> Callable[[], None]:
    a, b, c = (torch.randn(rows, 64, device=device).half() for rows in (128, 64, 64))
    entry = evidence.faulty(hunt_two_products).two_products
    return evidence.launcher(entry, a, b, c, torch.empty_like(a))
