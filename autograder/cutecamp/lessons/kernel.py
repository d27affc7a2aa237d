"""Running a notebook in a Jupyter kernel, as a learner would."""

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from queue import Empty
from typing import Any
from unittest import mock

from nbclient import NotebookClient
from nbformat import NotebookNode

CELL_SECONDS = 600


class _Client(NotebookClient):
    """nbclient can miss the reply to a cell that shows a widget, until its wait times out."""

    async def _async_poll_for_reply(self, *arguments: Any, **options: Any) -> dict[str, Any]:
        assert self.kc
        channel: Any = self.kc.shell_channel

        async def get_msg(timeout: float) -> Any:
            for _ in range(int(timeout * 10)):
                with suppress(Empty):
                    return await type(channel).get_msg(channel, timeout=0.1)
            raise Empty

        with mock.patch.object(channel, "get_msg", get_msg):
            return await super()._async_poll_for_reply(*arguments, **options)


def execute(
    notebook: NotebookNode, folder: Path, variables: Mapping[str, str] = {}
) -> NotebookNode:
    client = _Client(notebook, resources={"metadata": {"path": folder}}, allow_errors=True)
    client.timeout = client.startup_timeout = CELL_SECONDS
    return client.execute(env={**os.environ, **variables})


def widgets(notebook: NotebookNode) -> dict[str, Any]:
    """The last state of each widget in an executed notebook, by its id."""
    saved = notebook.metadata.get("widgets", {}).values()
    return {name: widget for models in saved for name, widget in models["state"].items()}


def complaints(notebook: NotebookNode) -> list[str]:
    """Errors and stderr, those inside an interactive widget too."""
    outputs = [(c.source, output) for c in notebook.cells for output in c.get("outputs", ())]
    for widget in widgets(notebook).values():
        outputs += [("a widget", output) for output in widget["state"].get("outputs", ())]
    return [
        f"{source}\n--> {output.get('text') or output.get('evalue')}"
        for source, output in outputs
        if output["output_type"] == "error" or output.get("name") == "stderr"
    ]
