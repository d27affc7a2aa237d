"""A bug hunt's starter is its solution, with the fault in place of each mend.

    ### BEGIN SOLUTION
    the mended lines
    ### IN THE STARTER
    # the faulty lines, as comments
    ### END SOLUTION

Either part may be empty.
"""

import re

MARKER = "### IN THE STARTER"
_REGION = re.compile(r"(?ms)^ *### BEGIN SOLUTION\n(.*?)^ *### END SOLUTION$\n?")
_FAULT = re.compile(rf"(?m)^ *{MARKER}\n")


def has_fault(solution: str) -> bool:
    return bool(_FAULT.search(solution))


def planted(solution: str) -> str:
    """The faulty text. Raises `ValueError` if a region is not of the form above."""
    return _REGION.sub(lambda region: _fault(region[1]), solution)


def _fault(region: str) -> str:
    parts = _FAULT.split(region)
    if len(parts) != 2:
        raise ValueError(f"Each solution region of a hunt needs one `{MARKER}`:\n{region}")
    if any(line.strip()[:1] not in ("", "#") for line in parts[1].splitlines()):
        raise ValueError(f"Every line after `{MARKER}` must be a comment:\n{parts[1]}")
    return re.sub(r"(?m)^( *)# ?", r"\1", re.sub(r"(?m)^ *#$", "", parts[1]))
