"""A bare job's pull and push, on remotes that hold 100,000 points: python -m benchmarks.remote

It needs git, and minio as the tests do. Both servers are on this machine.
"""

import hashlib
import os
import random
import shutil
import tempfile
from pathlib import Path

import msgspec
from msgspec.structs import replace

from benchmarks.harness import CKFLOW, in_turn, print_rows, scratch_workspace, seconds
from benchmarks.history import measure_seed
from ckflow.schema.point import Point, new_uid, now
from ckflow.schema.point_parts import Characteristic, CommitFacts
from ckflow.share import layout
from ckflow.share.remotes import Content, open_remote
from ckflow.store.experiments import Store
from ckflow.store.points import encode_point
from ckflow.util.workspace import Workspace
from tests.helpers.remotes import Minio, bare_repository

BENCHMARKS, COMMITS, LAST, ROUNDS = 100, 1000, 50, 3
NAME = "nightly"


def commit_at(place: int) -> str:
    return hashlib.sha1(str(place).encode()).hexdigest()


def points_at(seeds: list[Point], place: int) -> list[Point]:
    """The suite at one commit, with figures of its own, so that it compresses no better than a real one."""
    commit, uids = commit_at(place), [new_uid() for _ in seeds]
    source = replace(seeds[0].source, commit=commit, hash=commit[:16])
    source.revision = CommitFacts(f"Change {place}", time=place + 1, number=place + 1, parents=[commit_at(place - 1)])
    source.result = replace(source.result, identity=new_uid(), uid=new_uid(), points=len(seeds), first=uids[0])
    points = []
    for uid, seed in zip(uids, seeds, strict=True):
        figures = {}
        for name in seed.characteristics:
            samples = sorted(random.gauss(1, 0.01) for _ in range(7))
            figures[name] = Characteristic(unit="s", better="lower", median=samples[3], samples=samples)
        points.append(replace(seed, uid=uid, identity=new_uid(), created=now(), source=source, characteristics=figures))
    return points


def stored_files(seeds: list[Point]) -> dict[str, Content]:
    """The files that a push for each commit would have left."""
    files: dict[str, Content] = {layout.MARKER: layout.MARKER_TEXT}
    for place in range(COMMITS):
        points = points_at(seeds, place)
        pack = layout.Pack([msgspec.Raw(msgspec.json.encode(point.as_json())) for point in points])
        name, content = layout.encode_pack(NAME, pack, points)
        files[name.path] = content
    return files


def time_jobs(remote: str, folder: Path, seeds: list[Point], peer: list[object]) -> dict[str, float]:
    """Each pull starts with an empty workspace and cache. The push follows the pull of the last commits."""
    places = iter(range(COMMITS, COMMITS + ROUNDS))

    def in_bare_job(command: list[object]) -> float:
        shutil.rmtree(folder, ignore_errors=True)
        os.environ.update(CKFLOW_WORKSPACE=str(folder / "workspace"), CKFLOW_CACHE=str(folder / "cache"))
        return seconds(command)

    def push() -> float:
        experiment = Store(Workspace.find()).open(NAME)
        for point in points_at(seeds, next(places)):
            (experiment.folder / f"{point.uid}.json").write_bytes(encode_point(point))
        return seconds([*CKFLOW, "push", remote, NAME])

    pull = [*CKFLOW, "pull", remote, NAME]
    contenders = {
        "peer s": lambda: in_bare_job([*peer, folder]),
        "pull of a commit s": lambda: in_bare_job([*pull, "--commits", commit_at(COMMITS // 2)]),
        f"pull of {LAST} commits s": lambda: in_bare_job([*pull, "--last", LAST]),
        "push s": push,
    }
    return in_turn(contenders, ROUNDS) | {"whole pull, once s": in_bare_job(pull)}


def main() -> None:
    rows = []
    with scratch_workspace() as workspace, tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        (root / "suite").mkdir()
        measure_seed(root / "suite")
        seeds = Store(workspace).open("seed").points()[:BENCHMARKS]
        files = stored_files(seeds)
        repository = bare_repository(root / "results.git")
        seconds(["git", "-C", repository, "config", "uploadpack.allowFilter", "true"])  # as hosted servers have it
        minio = Minio(root / "minio")
        try:
            os.environ.update(minio.variables)
            bucket = minio.new_bucket()
            copy = "import sys, s3fs; s3fs.S3FileSystem().get(sys.argv[1], sys.argv[2], recursive=True)"
            peers = {
                f"file://{repository}#results": ["git", "clone", "-q", "-b", "results", f"file://{repository}"],
                f"{bucket}/results": [CKFLOW[0], "-c", copy, f"{bucket}/results"],
            }
            for kind, (remote, peer) in zip(("git", "S3"), peers.items(), strict=True):
                with open_remote(remote) as opened:
                    opened.add([files])
                times = time_jobs(remote, root / "job", seeds, peer)
                rows.append({"remote": kind, **times, "speed ratio": times["peer s"] / times["pull of a commit s"]})
        finally:
            minio.stop()
    megabytes = sum(map(len, files.values())) / 1e6
    print_rows(rows, f"{BENCHMARKS * COMMITS:,} points, in {megabytes:.0f} MB")


if __name__ == "__main__":
    main()
