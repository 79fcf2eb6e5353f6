"""Boards for tests: a real sshd on loopback with only busybox on its PATH, and a stand-in for adb over toybox."""

import contextlib
import getpass
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

from ckflow.schema.target import Target, save_target
from tests.support import tool, wait_until, write


def link_applets(folder, box, names):
    folder.mkdir(parents=True)
    for name in names:
        (folder / name).symlink_to(box)


def descendants(pid):
    with contextlib.suppress(OSError):
        for task in Path(f"/proc/{pid}/task").iterdir():
            for child in map(int, (task / "children").read_text().split()):
                yield from descendants(child)
                yield child


class Sshd:
    def __init__(self, folder, path=None):
        self.folder, self.process = folder, None
        busybox = tool("busybox")
        link_applets(folder / "bin", busybox, subprocess.check_output([busybox, "--list"], text=True).split())
        for key in ("host", "user"):
            subprocess.run([tool("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", folder / key], check=True)
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        write(folder / "known_hosts", f"[127.0.0.1]:{self.port} {(folder / 'host.pub').read_text()}")
        kernel_cache = folder / "cache"  # its own, so that the driver really has to build with this PATH
        # An empty HOME keeps the user's own start-up files, and their PATH, out of it.
        write(
            folder / "config",
            f"""
            ListenAddress 127.0.0.1:{self.port}
            HostKey {folder}/host
            AuthorizedKeysFile {folder}/user.pub
            PidFile none
            StrictModes no
            PasswordAuthentication no
            KbdInteractiveAuthentication no
            SetEnv PATH={path or folder / "bin"} HOME={folder} CKFLOW_LOCK={folder}/lock XDG_CACHE_HOME={kernel_cache}
            """,
        )
        if os.geteuid() == 0:
            Path("/run/sshd").mkdir(exist_ok=True)
        self.start()

    def start(self):
        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen([tool("sshd"), "-D", "-e", "-f", self.folder / "config"], stderr=log)

        def is_listening():
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", self.port)) == 0

        wait_until(is_listening)

    def drop_links(self, number=signal.SIGKILL):
        """Signals the processes that serve connections, and leaves the programs that they started alone."""
        servers = []
        for pid in descendants(self.process.pid):
            with contextlib.suppress(OSError):
                if Path(f"/proc/{pid}/comm").read_text().startswith("sshd"):
                    os.kill(pid, number)
                    servers.append(pid)
        return servers

    def stop(self):
        if self.process.poll() is None:
            self.process.send_signal(signal.SIGSTOP)
            self.drop_links()
            self.process.kill()
            self.process.wait()

    def logins(self):
        return (self.folder / "log").read_text().count("Accepted publickey")

    def options(self):
        files = [f"IdentityFile={self.folder}/user", f"UserKnownHostsFile={self.folder}/known_hosts"]
        return (*files, "IdentitiesOnly=yes", "BatchMode=yes")

    def target(self, name="board", **fields):
        address = {"ssh": f"{getpass.getuser()}@127.0.0.1", "port": self.port, "ssh_options": self.options()}
        return Target(name, **{**address, "workdir": f"{self.folder}/it's work", **fields})

    def add(self, workspace, name="board", **fields):
        save_target(workspace, self.target(name, **fields))


def fake_phone(folder, monkeypatch, old):
    toybox = tool("toybox")
    link_applets(folder / "bin", toybox, set(subprocess.check_output([toybox], text=True).split()) - {"sh"})
    (folder / "bin/sh").symlink_to(tool("mksh"))
    write(
        folder / "host/adb", f'#!/bin/sh\nexec "{sys.executable}" -S "{Path(__file__).with_name("adb.py")}" "$@"', 0o755
    )
    monkeypatch.setenv("PATH", f"{folder / 'host'}:{os.environ['PATH']}")
    monkeypatch.setenv("FAKE_PHONE", str(folder))
    return Target("board", adb="old" if old else "new", workdir=f"{folder}/it's work")
