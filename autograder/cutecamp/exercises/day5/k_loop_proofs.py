"""Proving a part of a K loop in the pipeline checker, inside a model of the rest."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from cutecamp.checks.protocol import Scenario
from cutecamp.worker.references import Task
from cutecamp_tools.pipeline_checker.report import Outcome
from cutecamp_tools.pipeline_checker.tracing import Program


def k_loop(
    model: Task, part: str, hints: Mapping[Outcome, str], overlap: int = 0, **sizes: Any
) -> Scenario:
    """Each consumer must multiply `k_blocks` K blocks, with `overlap` groups left in flight."""
    demand = partial(_shirking, k_blocks=sizes["k_blocks"], overlap=overlap)
    return Scenario(part, sizes, {}, hints, demand, model=model)


def _shirking(program: Program, k_blocks: int, overlap: int) -> str | None:
    """Doing nothing is a safe protocol too, and so is waiting for everything."""
    for role in program["roles"]:
        if not role["name"].startswith("consumer"):
            continue
        found: list[str] = []
        committed = finished = 0
        for call in role["calls"]:
            if call["verb"] == "mma":
                pending, wanted = committed - finished, min(overlap, len(found))
                if pending < wanted:
                    return (
                        f"slow. When K block {len(found)} is issued, {pending} earlier groups may "
                        f"still be running, and {wanted} should be. A `wait_group` waits too long."
                    )
                found.append(str(call["operands"][0][2]).removeprefix("A"))
            elif call["verb"] == "commit":
                committed += 1
            elif call["verb"] == "wait_group":
                finished = max(finished, committed - call["pending"])
        if found != [str(k) for k in range(k_blocks)]:
            return (
                f"the K blocks multiplied are [{', '.join(found)}]. Each of the {k_blocks} must be "
                "multiplied once, in order."
            )
    return None
