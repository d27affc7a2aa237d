"""The way to a GPU: an SSH host, a command to run things through, or one after the other."""

import os
import re
import shlex
from dataclasses import dataclass

from cutecamp.errors import InputError

ON, VIA = "CUTECAMP_ON", "CUTECAMP_VIA"
"""The variables in which `cutecamp lab` hands its options to the notebooks."""

# A configuration's ProxyCommand may hand the name to a shell.
_HOST = re.compile(r"""(?!-)[^\s'"`$;&<>|(){}]+""")
_SSH_OPTIONS = (
    *("-T", "-a", "-x"),  # No terminal, and neither the agent nor the display is lent to the host.
    "-oClearAllForwardings=yes",
    "-oRemoteCommand=none",
    "-oServerAliveInterval=5",
)
_VISIBLE_AT_START = os.environ.get("CUDA_VISIBLE_DEVICES")


@dataclass(frozen=True)
class Route:
    host: str | None = None
    via: str | None = None
    """With a `host` too, this command runs there."""

    def __post_init__(self) -> None:
        if self.host is not None and not (_HOST.fullmatch(self.host) and self.host.isprintable()):
            raise InputError(
                f"{self.host!r} is not an SSH host. Give a name such as `gpu`, `ann@gpu.example` "
                "or `ssh://ann@gpu.example:2222`. Options such as a key belong in ~/.ssh/config."
            )
        if self.via is not None:
            try:
                if not shlex.split(self.via):
                    raise ValueError("It is empty")
            except ValueError as error:
                raise InputError(f"--via {self.via!r} is not a command. {error}.") from None

    @classmethod
    def given(cls, host: str | None = None, via: str | None = None) -> "Route | None":
        """From a command's options, or else from those of the `cutecamp lab` that it runs in."""
        if host is None and via is None:
            host, via = os.environ.get(ON) or None, os.environ.get(VIA) or None
        return None if host is None and via is None else cls(host, via)

    def export(self) -> None:
        os.environ.update({ON: self.host or "", VIA: self.via or ""})

    @property
    def name(self) -> str:
        return " via ".join(f"`{part}`" for part in (self.host, self.via) if part)

    @property
    def options(self) -> str:
        """As `lab`, `check` and `doctor` take it."""
        pairs = (("--on", self.host), ("--via", self.via))
        return " ".join(f"{option} {shlex.quote(value)}" for option, value in pairs if value)

    @property
    def connect_command(self) -> str:
        return f"cutecamp connect {self.options.removeprefix('--on ')}"

    def typed(self, words: list[str]) -> str:
        """What a user types here to run a command there."""
        command = f"{self.via or ''} {shlex.join(words)}".lstrip()
        return shlex.join(["ssh", self.host, command]) if self.host else command

    def shell(self, may_ask: bool = False) -> list[str]:
        """A command that starts `sh` there.

        Scripts go to its input, so that no number of shells on the way can misread their quotes.
        """
        words = [*shlex.split(self.via or ""), "sh"]
        if self.host is None:
            return words
        # In the background, `ssh` goes on trying after a check has stopped waiting for it.
        manner = ["-oConnectTimeout=8"] if may_ask else ["-oBatchMode=yes", "-oConnectTimeout=30"]
        return ["ssh", *_SSH_OPTIONS, *manner, "--", self.host, shlex.join(words)]


def environment() -> dict[str, str]:
    """Ours, less the hiding of GPUs that a notebook without one adds: `srun` would pass it on."""
    variables = {k: v for k, v in os.environ.items() if k not in (ON, VIA)}
    if variables.get("CUDA_VISIBLE_DEVICES") == "" and _VISIBLE_AT_START is None:
        del variables["CUDA_VISIBLE_DEVICES"]
    return variables
