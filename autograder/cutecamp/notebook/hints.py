"""A word under a cell's error, where its cause is a restart or an upgrade and not the code."""

from collections.abc import Sequence

from cutecamp.core.answer import Source
from cutecamp.notebook import cells, moved, names
from cutecamp.notebook.screen import Screen


def after(text: str, error: BaseException | None, screen: Screen) -> list[str]:
    """For the cell with this text, which has just run."""
    code = cells.code_of({"cell_type": "code", "source": text})
    if isinstance(error, ImportError) or text.lstrip().startswith("%%"):  # A worker raises nothing.
        return moved.imports(code, "\n".join(map(cells.code_of, screen.cells)))
    if isinstance(error, NameError):
        for cell in screen.cells[: screen.position]:
            found = names.of(cells.code_of(cell))
            is_run = screen.has_run(cell) or cells.text_of(cell).startswith("%%worker")
            if found and error.name in found.bound and not is_run:
                return [
                    f"`{error.name}` comes from a cell above, which has not run since the kernel "
                    "started. Choose Run ▸ Run All Above Selected Cell."
                ]
    return []


def unrun_helpers(sources: Sequence[Source], screen: Screen) -> str:
    """Where the screen is unknown, a helpers cell counts only once it has run in this kernel."""
    found = names.of("\n".join(source.text for source in sources))
    if screen.is_known or found is None or "*" in found.imported:
        return ""
    if not (missing := found.read - found.bound - names.BUILT_IN):
        return ""
    return (
        f"If `{min(missing)}` is defined in a `%%helpers` cell, run that cell first: it has not "
        "run since the kernel started."
    )
