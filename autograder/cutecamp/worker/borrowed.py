"""Loading an answer as a module of its own, beside the cell that a worker runs."""

import ast
import sys
import types
from pathlib import Path

from cutecamp.worker import job


def load(exercise_id: str, files: list[tuple[str, str]]) -> types.ModuleType:
    """Run each (label, text) in a new namespace, since two answers may well use one name."""
    module = types.ModuleType(f"answer_{exercise_id.replace('-', '_')}")
    sys.modules[module.__name__] = module
    for number, (label, text) in enumerate(files):
        path = Path(f"{module.__name__}_{number}.py").resolve()
        path.write_text(text, encoding="utf-8", errors="replace")
        job.labels[str(path)] = f"{label} (`{exercise_id}`)"
        tree = ast.parse(path.read_bytes(), path)
        if stand_in := job.stand_in:  # It leaves what the adapted code calls in `job.answer`.
            tree = stand_in.adapt(tree)
            vars(module)[stand_in._ASK] = vars(job.answer)[stand_in._ASK]
        exec(compile(tree, path, "exec", dont_inherit=True), vars(module))
    return module
