"""`cutecamp reset`: give an exercise's starter back, and keep the answer that it replaces."""

from itertools import count
from pathlib import Path

from cutecamp.core import catalog, content
from cutecamp.errors import InputError
from cutecamp.notebook import cells, starters
from cutecamp.storage import files
from cutecamp.storage.workspace import Workspace

OLD_ANSWERS = "old-answers"


def run(workspace: Workspace, exercise_id: str) -> None:
    exercise = catalog.exercise(exercise_id)
    name = content.lab_path("exercises", exercise.lab).relative_to(content.ROOT).as_posix()
    path = workspace.root / name
    if not path.is_file():
        raise InputError(f"There is no {path}. `cutecamp lab` puts it there, with every starter.")
    notebook = cells.load(path)
    notebook["cells"], old = starters.restore(notebook["cells"], exercise)
    try:
        kept = [_keep(workspace.root / OLD_ANSWERS, exercise.id, text) for text in old]
        workspace.overwrite(name, cells.dump(notebook), workspace.new_backups())
    except OSError as error:
        raise InputError(
            f"Can't write in {workspace.root}: {error.strerror}. The lab is as it was."
        ) from None
    print(f"`{exercise.id}` has its starter again, in {path}.")
    for copy in kept:
        print(f"Your old answer is in {copy}.")
    print("An open lab follows in JupyterLab. In another editor, reload it from the disk.")


def _keep(folder: Path, exercise_id: str, text: str) -> Path:
    paths = (folder / f"{exercise_id}-{number}.py" for number in count(1))
    data = f"{text.rstrip()}\n".encode()
    path = next(path for path in paths if not path.exists() or path.read_bytes() == data)
    files.write_atomically(path, data)
    return path
