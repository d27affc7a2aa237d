"""How results are worded, in the notebook and in the terminal alike."""

from cutecamp.results import Result, Status

SIGNS: dict[Status, str] = {
    "passed": "✔",
    "failed": "✘",
    "not_attempted": "○",
    "not_measured": "◌",
}


def status(value: Status) -> str:
    return value.replace("_", " ")


def headline(result: Result) -> str:
    if result.status == "not_attempted":
        return f"not attempted yet ({result.exercise.points} points)"
    points = f"{result.score} of {result.exercise.points} points"
    if result.unmeasured_points:
        points += f", {result.unmeasured_points} not measured"
    if result.status == "not_measured":
        return f"passed all that was measured: {points}" if result.score else points
    return f"{status(result.status)}: {points}"


def plain(result: Result) -> str:
    lines = [f"{SIGNS[result.status]} {result.exercise.id}: {headline(result)}"]
    if result.note:
        lines.append(f"  {result.note}")
    if result.status == "not_attempted":
        return "\n".join([*lines, f"  {result.verdicts[0].message}"])
    for verdict in result.verdicts:
        points = f"{verdict.score}/{verdict.check.points}"
        lines.append(
            f"  {SIGNS[verdict.status]} {verdict.check.kind}, {status(verdict.status)}, {points}"
        )
        lines += [f"      {line}" for line in verdict.message.splitlines()]
        if verdict.output:
            lines += [f"      | {line}" for line in verdict.output.splitlines()]
    return "\n".join(lines)
