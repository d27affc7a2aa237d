"""Putting this very version on a host, by sending `bootstrap` and the package to its shell."""

import base64
import re
import shlex
import subprocess
import sys
import tempfile
import tomllib
from importlib import metadata, resources

from cutecamp.core import content
from cutecamp.remote import link, messages, package
from cutecamp.remote.route import Route, environment

_LAPTOP_ONLY = re.compile(r"(ipykernel|jupyterlab|nbgrader)\b")
_REACHED = "cutecamp: reached"
# A command that `ssh` runs often lacks the path of a login, so the usual homes of Python are named.
_SCRIPT = """{{
printf '\\n{reached}\\n'
[ "$(uname -s)" = Linux ] || {{ echo "Triton and the CuTe DSL run only on Linux."; exit 1; }}
set --
for name in {ours} "$(dirname "$(readlink -f "$(command -v cutecamp)")")/python" \\
    python3.12 python3.11 python3 python "$HOME"/.local/bin/python3.1[12] \\
    "$HOME"/*conda3/bin/python "$HOME"/miniforge3/bin/python /opt/conda/bin/python; do
    "$name" -c 'import sys; sys.exit(sys.version_info[:2] not in [(3, 11), (3, 12)])' \\
        </dev/null >/dev/null 2>&1 && set -- "$@" "$(command -v "$name")"
done
[ $# -gt 0 ] || {{
    echo "cutecamp needs Python 3.11 or 3.12 there, and found neither. Install one, with"
    echo "'sudo apt install gcc python3.11-venv python3.11-dev' or 'uv python install 3.12'."
    exit 1
}}
exec "$1" -I - {home} "$@" <<'END_OF_BOOTSTRAP'
{bootstrap}
main({arguments})
END_OF_BOOTSTRAP
}}
"""


def install(route: Route) -> None:
    """Prints what it will install, and then its progress. Raises `Down` if it does not finish.

    `ssh` keeps the terminal, so that it can ask about a new host key.
    """
    reached = False
    with tempfile.TemporaryFile() as script:
        script.write(_script().encode())
        script.seek(0)
        try:
            process = subprocess.Popen(
                route.shell(may_ask=True),
                env=environment(),
                stdin=script,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                errors="replace",
            )
        except OSError as error:
            raise link.Down(link.cannot_run(route, error)) from None
    with process:
        while process.stdout and (line := process.stdout.readline(messages.TEXT_LIMIT)):
            if _REACHED in line:
                reached = True
            elif text := messages.printable(line).rstrip():
                print(f"  {text}", flush=True)
    if not reached:
        raise link.Down(f"Can't reach {route.name}, so nothing was installed.")
    if process.returncode:
        raise link.Down(
            f"The install on {route.name} did not finish. Run `{route.connect_command}` again to "
            "resume it."
        )


def requirements() -> list[str]:
    """cutecamp's dependencies, less those that only the laptop has a use for."""
    if content.IN_CHECKOUT:  # Its metadata is as old as the last `make setup`.
        settings = tomllib.loads((content.ROOT / "pyproject.toml").read_text(encoding="utf-8"))
        declared = settings["project"]["dependencies"]
    else:
        declared = metadata.requires("cutecamp") or []
    return [line for line in declared if "extra ==" not in line and not _LAPTOP_ONLY.match(line)]


def _script() -> str:
    lock = content.ROOT / "requirements.lock"
    arguments = (
        package.digest(),
        base64.b64encode(package.archive()).decode(),
        requirements(),
        lock.read_text(encoding="utf-8") if content.IN_CHECKOUT else "",
    )
    return _SCRIPT.format(
        reached=_REACHED,
        ours=shlex.quote(sys.executable),
        home=package.HOME,
        bootstrap=resources.files(__package__).joinpath("bootstrap.py").read_text("utf-8"),
        arguments=", ".join(map(repr, arguments)),
    )
