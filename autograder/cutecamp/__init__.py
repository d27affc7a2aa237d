"""The course's grader. In a notebook, `%load_ext cutecamp` and then `cutecamp.check(ID)`.

The names below, the command line and the exercise ids are the public interface. Submodules are
internal.
"""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

    from cutecamp.workbench.bench import Workbench

__all__ = ["Workbench", "check", "load_ipython_extension", "measure"]

# Worker processes import this package too, so each function imports what only it needs.


def check(exercise_id: str, *, seed: int | None = None) -> float:
    """Grade this exercise's `%%answer` cell, show the card, return the points.

    JupyterLab grades the cell as it is on screen; other front ends, as it last ran.
    `seed` repeats the inputs of an earlier failure.
    """
    from cutecamp.notebook import magics

    return magics.loaded().check(exercise_id, seed)


def measure(study: str) -> Any:
    """A lesson's measurement: taken on a GPU, here or on the host, or else from the GPU record.

    Prints which of the two it is, and returns plain lists and dictionaries; or None, if it
    can't be taken and has never been recorded.
    """
    from pathlib import Path

    from cutecamp.remote.host import Host

    data, label = Host(Path.cwd()).measure(study)
    print(label)
    return data


def __getattr__(name: str) -> Any:
    if name != "Workbench":
        raise AttributeError(f"module 'cutecamp' has no attribute {name!r}")
    from cutecamp.workbench.bench import Workbench

    return Workbench


def load_ipython_extension(shell: "InteractiveShell") -> None:
    from cutecamp.notebook import magics

    magics.load(shell)
