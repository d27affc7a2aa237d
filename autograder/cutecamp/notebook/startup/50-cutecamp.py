"""IPython runs this as it starts. In a workspace, a check then works with no cell run before it.

The wheel installs it in `etc/ipython/startup`. The grader is loaded only when it is first used.
"""


def _prepare_cutecamp() -> None:
    from pathlib import Path

    from IPython.core.getipython import get_ipython

    shell, here = get_ipython(), Path.cwd()
    if shell and any((folder / ".cutecamp").is_dir() for folder in (here, *here.parents)):
        import cutecamp

        shell.user_ns["cutecamp"] = cutecamp
        for magic in ("answer", "helpers", "worker", "workbench", "doctor", "progress", "ladder"):
            shell.magics_manager.register_lazy(magic, "cutecamp")


_prepare_cutecamp()
del _prepare_cutecamp
