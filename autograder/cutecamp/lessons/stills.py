"""Outputs in the form that is stored: small, and whole without a kernel."""

import base64
import io
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from PIL import Image

from cutecamp.storage.outputs import PNG, Output

_WIDGET = "application/vnd.jupyter.widget-view+json"


def stills(outputs: Iterable[Output], widgets: Mapping[str, Any]) -> list[Output]:
    """A widget becomes what it showed at first, under a line with its settings."""
    found: list[Output] = []
    for output in _flattened(outputs, widgets):
        if "text" in output and found and "text" in found[-1]:
            found[-1] = printed("".join([*found[-1]["text"], *output["text"]]))
        else:
            found.append(output)
    return found


def printed(text: str) -> Output:
    return {"output_type": "stream", "name": "stdout", "text": text.splitlines(keepends=True)}


def picture(png: bytes) -> Output:
    """With a palette, a chart takes about a third of the room."""
    small = io.BytesIO()
    image = Image.open(io.BytesIO(png)).convert("RGBA")
    image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB")
    image.quantize(method=Image.Quantize.MAXCOVERAGE).save(small, "png", optimize=True)
    return _shown({PNG: base64.b64encode(small.getvalue()).decode()})


def _shown(data: dict[str, Any]) -> Output:
    return {"output_type": "display_data", "data": data, "metadata": {}}


def _flattened(outputs: Iterable[Output], widgets: Mapping[str, Any]) -> Iterator[Output]:
    for output in outputs:
        data = output.get("data", {})
        if _WIDGET in data:
            yield from _widget(data[_WIDGET]["model_id"], widgets)
        elif PNG in data:
            yield picture(base64.b64decode(data[PNG]))
        else:
            yield _shown(dict(data)) if data else printed("".join(output["text"]))


def _widget(name: str, widgets: Mapping[str, Any]) -> Iterator[Output]:
    parts = list(_leaves(name, widgets))
    settings = [
        f"{state['description']} = {_value(state)}"
        for state in (part["state"] for part in parts)
        if state.get("description")
    ]
    yield printed(f"Shown for {', '.join(settings)}. Run the cell to change that.\n")
    for part in parts:
        state = part["state"]
        if part["model_name"] == "ImageModel":
            yield picture(base64.b64decode(part["buffers"][0]["data"]))
        elif part["model_name"] == "HTMLModel":
            yield _shown({"text/html": state["value"]})
        elif part["model_name"] == "LabelModel":
            yield printed(f"{state['value']}\n")
        else:
            yield from _flattened(state.get("outputs", ()), widgets)


def _leaves(name: str, widgets: Mapping[str, Any]) -> Iterator[Any]:
    widget = widgets[name.removeprefix("IPY_MODEL_")]
    if "children" not in widget["state"]:
        yield widget
    for child in widget["state"].get("children", ()):
        yield from _leaves(child, widgets)


def _value(state: Mapping[str, Any]) -> object:
    labels = state.get("_options_labels")
    return labels[state["index"]] if labels else state["value"]
