"""The GPU record: what the reference kernels and the lessons' measurements did on real cards."""

import json
from functools import cache
from pathlib import Path
from typing import Any

PATH = Path(__file__).with_name("gpu_record.json")
FORMAT_VERSION = 1
MAIN_CARD = "H100"
"""The card whose figures lessons show to readers who have no GPU."""


@cache
def cards() -> dict[str, Any]:
    """`cards()[card]["exercises" or "studies"][name]` is one entry."""
    return dict(json.loads(PATH.read_bytes())["cards"])


def entry(section: str, name: str, card: str = MAIN_CARD) -> dict[str, Any]:
    try:
        return dict(cards()[card][section][name])
    except KeyError:
        raise LookupError(f"The GPU record has no `{name}` for the {card}.") from None


def label(recorded: dict[str, Any]) -> str:
    return f"Recorded on an {recorded['gpu']}, {recorded['date']}."
