"""A git repository that a test makes."""

import subprocess

from tests.support import tool, write


class Repository:
    def __init__(self, folder):
        self.folder = folder
        folder.mkdir(parents=True, exist_ok=True)
        self.git("init", "-q", "-b", "main")

    def git(self, *words):
        who = ["-c", "user.name=test", "-c", "user.email=test@example.org", "-c", "protocol.file.allow=always"]
        command = [tool("git"), *who, "-C", self.folder, *words]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()

    def commit(self, subject, files=None):
        """Writes files, by name, and gives the new commit's hash."""
        for name, text in (files or {}).items():
            write(self.folder / name, text)
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", subject)
        return self.git("rev-parse", "HEAD")

    def state(self):
        """Every file, those of git included, with its content."""
        return {path: path.read_bytes() for path in self.folder.rglob("*") if path.is_file()}
