"""What a kernel knows of its notebook's cells.

A kernel is sent only the cell that it is to run. Our JupyterLab extension sends the whole notebook
just before, so there the kernel knows what is on screen. Elsewhere it has only the cells that ran.
"""

from collections.abc import Mapping
from itertools import count
from typing import Any

from cutecamp.notebook import cells, names
from cutecamp.notebook.cells import Submission

_KEY = "cutecamp"
"""Where in a request's metadata the extension puts the notebook."""
_MAX_PLAIN_CELLS = 200


class Screen:
    def __init__(self) -> None:
        self._sent: dict[str, Mapping[str, Any]] = {}  # By the cell that is about to run.
        self._shown: Mapping[str, Any] | None = None
        self._ran: dict[str, str] = {}  # By cell id, so that an edit replaces the old text.
        self._made_up_ids = (f"#{number}" for number in count())
        self._running, self._request_id = "", None

    @property
    def is_known(self) -> bool:
        return self._shown is not None

    @property
    def name(self) -> str:
        """The notebook's file name, if the screen is known."""
        return str(self._shown["name"]) if self._shown else "This notebook"

    @property
    def cells(self) -> list[Mapping[str, Any]]:
        if self._shown:
            return list(self._shown["cells"])
        return [{"cell_type": "code", "id": key, "source": text} for key, text in self._ran.items()]

    @property
    def position(self) -> int:
        """That of the running cell."""
        ids = [cell["id"] for cell in self.cells]
        return ids.index(self._running) if self._running in ids else len(ids)

    def read(self) -> Submission:
        return cells.parse(self.cells, self.name)

    def has_run(self, cell: Mapping[str, Any]) -> bool:
        return cell["id"] in self._ran

    def receive(self, request: Mapping[str, Any]) -> None:
        """Take in the extension's request."""
        notebook = request["metadata"][_KEY]
        self._sent[notebook["running"]] = notebook

    def begin(self, request: Mapping[str, Any], text: str) -> None:
        """A cell with this text is about to run."""
        request_id = request.get("header", {}).get("msg_id")
        if request_id and request_id == self._request_id:  # As `%%capture` runs its body.
            return
        self._request_id, metadata = request_id, request.get("metadata") or {}
        for cell_id in metadata.get("deletedCells", ()):
            self._ran.pop(cell_id, None)
        self._shown = self._sent.pop(metadata.get("cellId", ""), None)
        self._record(metadata.get("cellId"), text)

    def saw_magic(self, text: str) -> None:
        """Record a graded cell that some other cell runs, as `%run lab.ipynb` does."""
        if not cells.MAGIC.match(self._ran.get(self._running, "")):
            self._shown = None
            self._record(None if self._ran.get(self._running) else self._running, text)

    def forget(self) -> None:
        self._ran.clear()

    def _record(self, cell_id: str | None, text: str) -> None:
        magic, is_helpers = cells.MAGIC.match(text), _helpers_names(text) is not None
        if magic and not is_helpers:  # Of several answers, the one that ran last counts.
            for key, earlier in list(self._ran.items()):
                other = cells.MAGIC.match(earlier)
                if other and other[2].strip() == magic[2].strip() and key != cell_id:
                    del self._ran[key]
        if is_helpers and not cell_id:
            cell_id = next((k for k, old in self._ran.items() if _replaces(text, old)), None)
        self._running = cell_id or next(self._made_up_ids)
        self._ran[self._running] = text
        plain = [key for key, source in self._ran.items() if not cells.MAGIC.match(source)]
        for key in plain[:-_MAX_PLAIN_CELLS]:
            del self._ran[key]


def _helpers_names(text: str) -> frozenset[str] | None:
    """What a helpers cell defines; None for any other cell."""
    magic = cells.MAGIC.match(text)
    if not magic or magic[1] != "helpers":
        return None
    found = names.of(text[magic.end() :])
    return found.bound.difference(found.imported) if found else frozenset()


def _replaces(text: str, old: str) -> bool:
    """Where cells have no ids, a helpers cell that defines the same things is taken for an edit."""
    before, now = _helpers_names(old), _helpers_names(text)
    return text == old or bool(before and now and before <= now)
