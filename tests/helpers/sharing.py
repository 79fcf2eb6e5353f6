"""Programs and steps for tests that pass an archive from one user to another."""

import subprocess
import tarfile

VALUE = "metrics: {v: {pattern: 'v: (\\S+)', exact: true, better: higher}}\n"
TIMED = "metrics: {ms: {pattern: 'v: (\\S+)', better: lower}}\n"
REPORT = """printf '{"v": %s}' "$(cat)" > "$CKFLOW_RESULT\""""


def replayed(ckflow, point, *words):
    ckflow("replay --yes -e again", point["uid"], *words)
    return ckflow("show experiment points again --format json").json[-1]


def contents(archive):
    with tarfile.open(archive) as tar:
        return b"".join(tar.extractfile(member).read() for member in tar if member.isfile())


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def commit_all():
    for words in (
        ["init", "-q"],
        ["add", "."],
        ["-c", "user.name=t", "-c", "user.email=t@example.org", "commit", "-qmt"],
    ):
        subprocess.run(["git", *words], check=True)
