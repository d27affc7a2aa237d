"""How results are worded, in the notebook and in the terminal alike."""

from cutecamp.core.results import Result, Status, Verdict
from cutecamp.gpu.machine import HARDWARE

SIGNS: dict[Status, str] = {
    "passed": "✔",
    "failed": "✘",
    "not_attempted": "○",
    "not_measured": "–",
}


def status(value: Status) -> str:
    return value.replace("_", " ")


def points(verdict: Verdict) -> str:
    """Points that were not measured are not lost."""
    return f"{'–' if verdict.status == 'not_measured' else verdict.score}/{verdict.check.points}"


def message(result: Result, verdict: Verdict) -> str:
    """A pass mark is looked up afresh, so that none is stored with a verdict."""
    aim = verdict.check.to_pass(result.exercise.id) if verdict.status == "not_measured" else ""
    return f"{verdict.message}\n{aim}" if aim else verdict.message


def sign(result: Result) -> str:
    """An answer that ran, and passed all that this machine can measure, has earned its tick."""
    return SIGNS[result.verdicts[0].status if result.status == "not_measured" else result.status]


def headline(result: Result) -> str:
    if result.status == "not_attempted":
        return f"not attempted yet ({result.exercise.points} points)"
    score = f"{result.score} of {result.exercise.points} points"
    if result.unmeasured_points:
        score += f", {result.unmeasured_points} not measured"
    if unknown(result):
        return f"not run yet, so it may still be wrong: {score}"
    if result.status == "not_measured":
        return f"passed all that was measured: {score}" if result.score else score
    return f"{status(result.status)}: {score}"


def unknown(result: Result) -> str:
    """For a kernel that nothing has faulted and no GPU has run: what is open, and what to do."""
    correct = result.verdicts[0]
    if result.status != "not_measured" or correct.status != "not_measured":
        return ""
    if correct.check.needs == "cpu" or not correct.message.startswith("Needs "):
        return ""
    speed = ", and how fast it is" if result.verdicts[-1].check.kind == "speed" else ""
    return (
        f"Still unknown: whether it gives the right numbers on a GPU{speed}. To find out, run "
        "`cutecamp connect HOST` once in a terminal, and check again. HOST is any machine that "
        f"`ssh` reaches and that has {HARDWARE[correct.check.needs]}."
    )


def plain(result: Result) -> str:
    lines = [f"{sign(result)} {result.exercise.id}: {headline(result)}"]
    if still_unknown := unknown(result):
        lines.append(f"  {still_unknown}")
    if result.note:
        lines.append(f"  {result.note}")
    if result.status == "not_attempted":
        return "\n".join([*lines, f"  {result.verdicts[0].message}"])
    for verdict in result.verdicts:
        lines.append(
            f"  {SIGNS[verdict.status]} {verdict.check.kind}, {status(verdict.status)}, "
            + points(verdict)
        )
        lines += [f"      {line}" for line in message(result, verdict).splitlines()]
        if verdict.output:
            lines += [f"      | {line}" for line in verdict.output.splitlines()]
    return "\n".join(lines)
