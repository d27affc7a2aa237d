"""Scenarios for lab 6.3's ordered barriers."""

import re

from cutecamp.checks.protocol import Scenario
from cutecamp_tools.pipeline_checker.report import Outcome
from cutecamp_tools.pipeline_checker.tracing import Call, Program

_HINTS: dict[Outcome, str] = {
    "out of turn": "Wait for the turn before each section, and pass it on after. A wait passes at "
    "once if its parity is wrong, or if fewer than a consumer's 128 threads complete a phase.",
    "deadlock": "Tile 0 must not wait, and every later tile waits for one more phase of its own "
    "consumer's barrier. A consumer's steps skip the other's K blocks, and it must call `finish`.",
    "overwrite": "The consumers share `sD`. A turn at it lasts until `store_tail` has returned.",
    "early read": "The ring holds every tile's K blocks in order, the other consumer's too.",
    "barrier misuse": "Initialize all four barriers. Each of a consumer's 128 threads arrives.",
    "exited block": "Call `store_tail` after each store.",
}
_DEMANDS = {
    "M[^F]*E": "a tile is stored before `finish`, while its last WGMMA may still be running.",
    "M[^p]*F.*m": "the tensor cores idle: pass the mainloop's turn on as soon as `issue` returns.",
    "Mw.*m": "the tensor cores idle: pass the mainloop's turn on before you wait for anything.",
    "w[^Em]*w[^E]*m": "nothing overlaps: before `issue`, wait for the mainloop's turn alone.",
}
"""Patterns that a consumer's calls, spelled by `_letter`, must not contain."""


def scenario(tiles: int, k_blocks: int, stages: int) -> Scenario:
    blocks = [f"A{tile}.{k}" for tile in range(tiles) for k in range(k_blocks)]
    return Scenario(
        "ping_pong",
        {"tiles": tiles, "k_blocks": k_blocks, "stages": stages},
        {"mma": blocks, "tma_store": [f"D{tile}" for tile in range(tiles)]},
        _HINTS,
        _overlaps,
    )


def _overlaps(program: Program) -> str | None:
    """Running one tile at a time is safe too, and no ping-pong."""
    for role in program["roles"]:
        calls = re.sub("m[^M]*M", "mM", "".join(map(_letter, role["calls"])))
        for pattern, lack in _DEMANDS.items():
            if re.search(pattern, calls):
                return lack
    return None


def _letter(call: Call) -> str:
    """m and M bracket a mainloop, E opens an epilogue, F finishes; w waits and p passes a turn."""
    match call:
        case {"verb": "enter", "resource": resource}:
            return "m" if resource == "mainloop" else "E"
        case {"verb": "leave", "resource": "mainloop"}:
            return "M"
        case {"verb": "wait_group", "queue": "mma", "pending": 0}:
            return "F"
        case {"verb": "wait" | "part"}:
            return "w"
        case {"verb": "signal" | "meet"}:
            return "p"
    return ""
