"""What the course says about an output is set as a caption, apart from what the cell printed."""

import re
from collections.abc import Sequence
from html import escape

from nbformat.v4 import new_output

from cutecamp.storage.outputs import Output

_REMARK = re.compile(
    r"^((?:Recorded on an |Shown for |Not run: |The course has no record ).*)\n", re.MULTILINE
)
_RECORDED = re.compile(r"^Recorded on an (.*), (\d{4}-\d\d-\d\d)\.$", re.MULTILINE)
_FOR_A_READER = {
    r"Run the cell to change that\.": "In JupyterLab, this cell has controls.",
    r"; `cutecamp connect HOST` borrows one": "",
}


def set_apart(outputs: Sequence[Output]) -> list[Output]:
    printed = "".join(output.get("text", "") for output in outputs)
    found: list[Output] = []
    for output in outputs:
        if output["output_type"] != "stream":
            found.append(output)
            continue
        for place, text in enumerate(_REMARK.split(output["text"])):
            if place % 2 == 0:
                found += [new_output("stream", text=text)] if text.strip() else []
            elif (caption := _caption(_with_every_date(text, printed))) not in found:
                found.append(caption)
    return found


def _with_every_date(remark: str, printed: str) -> str:
    """So that a cell's measurements from one card share a caption."""
    if not (this := _RECORDED.match(remark)):
        return remark
    dates = sorted({date for card, date in _RECORDED.findall(printed) if card == this[1]})
    return f"Recorded on an {this[1]}, {' and '.join(dates)}."


def _caption(remark: str) -> Output:
    for pattern, words in _FOR_A_READER.items():
        remark = re.sub(pattern, words, remark)
    html = f'<p class="output-caption">{escape(remark)}</p>'
    caption: Output = new_output("display_data", {"text/html": html})
    return caption
