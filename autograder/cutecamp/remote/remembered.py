"""The host that `cutecamp connect` remembers in a workspace.

A workspace may come from someone else. So it holds a host's name and never a command, and the name
counts only if it is also on this user's own list of the hosts that they have connected to.
"""

import os
from pathlib import Path

from cutecamp.errors import InputError
from cutecamp.remote.route import Route
from cutecamp.storage import files
from cutecamp.storage.workspace import Workspace

FORMAT_VERSION = 1


def route_for(path: Path) -> Route | None:
    """The way to a GPU for a file or folder. Raises `InputError` if it names an unusable one.

    A file that lies in no workspace uses the default workspace's host.
    """
    if "NBGRADER_EXECUTION" in os.environ:
        return None
    if route := Route.given():
        return route
    own = Workspace.around(path)
    if not (saved := files.read_json(_file(own or Workspace.default()), FORMAT_VERSION, "ssh")):
        return None
    route = Route(str(saved.get("host", "")))
    if route.host in _connected():
        return route
    if own is None:
        return None
    raise InputError(
        f"The workspace {own.root} names the GPU host {route.name}, but you have not connected to "
        f"it from this machine, so nothing is sent there. If it is yours, run "
        f"`{route.connect_command}` in the workspace; if not, `cutecamp connect --forget`."
    )


def remember(workspace: Workspace, host: str) -> None:
    files.read_json(_file(workspace), FORMAT_VERSION, "ssh")  # Refuses a later release's file.
    try:
        files.write_json(_own_list(), FORMAT_VERSION, {"hosts": _connected() | {host: {}}})
        files.write_json(_file(workspace), FORMAT_VERSION, {"ssh": {"host": host}})
    except OSError as error:
        raise InputError(
            f"Can't remember the host in {error.filename}: {error.strerror}."
        ) from None


def forget(workspace: Workspace) -> bool:
    """Returns whether there was a host to forget."""
    try:
        _file(workspace).unlink()
    except FileNotFoundError:
        return False
    except OSError as error:
        raise InputError(f"Can't delete {error.filename}: {error.strerror}.") from None
    return True


def _file(workspace: Workspace) -> Path:
    return workspace.root / ".cutecamp" / "host.json"


def _own_list() -> Path:
    import platformdirs  # Only a workspace that names a host comes this far.

    return platformdirs.user_data_path("cutecamp") / "hosts.json"


def _connected() -> dict[str, object]:
    return files.read_json(_own_list(), FORMAT_VERSION, "hosts")
