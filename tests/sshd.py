"""A real OpenSSH server on loopback, with keys, a configuration and a data folder of its own."""

import getpass
import os
import shutil
import socket
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

SSH, SSHD = shutil.which("ssh"), shutil.which("sshd") or shutil.which("sshd", path="/usr/sbin")


def until(condition, seconds=60):
    give_up = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < give_up, "it never happened"
        time.sleep(0.02)
    return found


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as unused:
        return unused.getsockname()[1]


class Server:
    """With `bin` first on the path, `ssh gpu` logs in to it, and `ssh stranger` lacks its key.

    Its login prints, as many do, and does not end the line.
    """

    def __init__(self, folder, python_path=""):
        if not (SSH and SSHD):
            (pytest.fail if os.environ.get("CI") else pytest.skip)("needs OpenSSH's ssh and sshd")
        self.folder, self.port, self.bin = folder, free_port(), folder / "bin"
        self.data = folder / "the host's data"
        for key in ("host", "user"):
            command = ["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / key]
            subprocess.run(command, check=True)
        (folder / "known").write_text(f"gpu {(folder / 'host.pub').read_text()}")
        (folder / "sshd_config").write_text(f"""
            ListenAddress 127.0.0.1:{self.port}
            HostKey {folder}/host
            AuthorizedKeysFile {folder}/user.pub
            PidFile none
            StrictModes no
            PasswordAuthentication no
            KbdInteractiveAuthentication no
            PermitUserRC no
            SetEnv "XDG_DATA_HOME={self.data}" WHERE=there PYTHONPATH={python_path}
            ForceCommand printf 'Welcome\\n{{"job": 1}} no new mail'; eval "$SSH_ORIGINAL_COMMAND"
        """)
        self.forwarded = free_port()
        (folder / "ssh_config").write_text(f"""
            Host gpu
                HostKeyAlias gpu
            Host *
                HostName 127.0.0.1
                Port {self.port}
                User {getpass.getuser()}
                IdentityFile {folder}/user
                IdentityAgent none
                UserKnownHostsFile {folder}/known
                GlobalKnownHostsFile /dev/null
                RequestTTY force
                LocalForward {self.forwarded} 127.0.0.1:{self.port}
        """)
        self.bin.mkdir()
        (self.bin / "ssh").write_text(f'#!/bin/sh\nexec {SSH} -F {folder}/ssh_config "$@"\n')
        (self.bin / "ssh").chmod(0o755)
        self.start()

    def start(self):
        if os.geteuid() == 0:
            Path("/run/sshd").mkdir(exist_ok=True)  # Debian's service would have made it.
        log = self.folder / "log"
        log.write_text("")
        self.process = psutil.Popen([SSHD, "-D", "-f", self.folder / "sshd_config", "-E", log])
        until(lambda: "listening" in log.read_text() or self.process.poll() is not None)
        assert self.process.poll() is None, log.read_text()

    def connections(self):
        """The processes that carry the logins, and not what those run."""
        found = []
        for child in self.process.children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                found += [child] * child.name().startswith("sshd")
        return found

    def kill(self):
        if self.process.poll() is None:
            for process in [*self.connections(), self.process]:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            self.process.wait()
