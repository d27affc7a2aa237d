"""`cutecamp connect`: install this version on a GPU host, examine it, and remember it."""

import sys

from cutecamp.commands import doctor
from cutecamp.remote import install, remembered
from cutecamp.remote.host import Host
from cutecamp.remote.link import Down
from cutecamp.remote.route import Route
from cutecamp.storage.workspace import Workspace


def run(route: Route, workspace: Workspace) -> int:
    """Returns the exit code: 1 if the host can't be used, or if something there is broken."""
    host = Host(workspace.root, route, in_notebook=False)
    print(f"Connecting to {route.name}.", flush=True)
    try:
        install.install(route)
        if link := host.link():
            link.wait(patient=True)
    except Down as down:
        print(f"Error: {down}", file=sys.stderr)
        return 1
    if route.host and not route.via:
        remembered.remember(workspace, route.host)
        ending = (
            f"The workspace {workspace.root} now uses {route.name} for what needs a GPU, in open "
            "notebooks too.\n`cutecamp connect --forget` undoes that."
        )
    else:
        ending = f"A command is never remembered: give `{route.options}` to `lab` or `check`."
    code = doctor.report_host(host)
    print(f"\n{ending}")
    return code


def forget(workspace: Workspace) -> None:
    if remembered.forget(workspace):
        print(f"The workspace {workspace.root} now uses no GPU host. Nothing there was changed.")
    else:
        print(f"The workspace {workspace.root} has no GPU host to forget.")
