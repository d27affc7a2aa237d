"""A bug hunt's starter is its solution, with the fault in place of each mend.

Each of nbgrader's solution regions holds the mended lines, then `MARKER`, then the faulty lines as
comments. Either part may be empty.
"""

import re

MARKER = "### IN THE STARTER"
_REGION = re.compile(r"(?ms)^( *)### BEGIN \w+\n(.*?)^ *### END \w+$\n?")
_FAULT = re.compile(rf"(?m)^ *{MARKER}\n")


def has_fault(solution: str) -> bool:
    return bool(_FAULT.search(solution))


def planted(solution: str) -> str:
    """The faulty text. Raises `ValueError` if a region is not of the form above."""
    return _REGION.sub(lambda region: _fault(region[1], region[2]), solution)


def _fault(indent: str, region: str) -> str:
    """Indented from the first marker, since a formatter may move the comments after a `:`."""
    parts = _FAULT.split(region)
    if len(parts) != 2:
        raise ValueError(f"Each solution region of a hunt needs one `{MARKER}`:\n{region}")
    if any(line.strip()[:1] not in ("", "#") for line in parts[1].splitlines()):
        raise ValueError(f"Every line after `{MARKER}` must be a comment:\n{parts[1]}")
    return re.sub(r"(?m)^ *# ?", indent, re.sub(r"(?m)^ *#$", "", parts[1]))
