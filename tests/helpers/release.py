"""What the release 6e145ca stored, and the rules by which it named things.

The formulas and hashes here describe files on users' disks. If a test fails, mend ckflow: never change them.
"""

import hashlib
import io
import json
import re
import shutil
import subprocess
import tarfile

from tests.support import ROOT, missing

RELEASE = ROOT / "tests/fixtures/release-6e145ca"
STORED = RELEASE / "workspace"


def stored_points(experiment):
    """An experiment's files as plain JSON, by uid."""
    return {path.stem: json.loads(path.read_bytes()) for path in STORED.glob(f"experiments/{experiment}/*.json")}


def copy_stored(workspace, *folders):
    for folder in folders:
        shutil.copytree(STORED / folder, workspace.root / folder, dirs_exist_ok=True)


def copy_from_git(workspace, commit, *folders):
    archive = subprocess.run(["git", "archive", commit, *folders], cwd=ROOT, capture_output=True)
    if archive.returncode:
        missing("the release's commit")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        for member in files:
            if member.isfile():
                path = workspace.root / member.name
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(files.extractfile(member).read())


def released_hash(*parts):
    text = json.dumps(parts, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def kernel_folder(device, kernel_hash):
    """The folder in tuned/ for a device, as a point's `features.gpgpu` describes it."""
    name = re.sub(r"[^A-Za-z0-9.+_]+", "-", device["name"]).strip("-.+")[:60]
    owner = released_hash(device["name"], device["version"], device["driver"], device["compute_units"], kernel_hash)
    return f"{name}-{owner}"


def flags_folder(point):
    """The folder in tuned/ for the compiler and platform of a point that was measured with no launcher."""
    compiler, features = point["deps"]["compiler"], point["features"]
    fingerprint = released_hash([released_hash(compiler["name"], compiler["banner"], compiler["triple"])])
    clusters = []
    for cluster in features["cpu"]["clusters"]:
        clusters.append([cluster.get(key) for key in ("core", "cpus", "offline", "max_mhz", "limit_mhz", "governor")])
    return "flags-" + released_hash(fingerprint, [features["platform"].get("model"), features["os"], clusters, []])


#: The hash of each program's kernels. The tests check each against the folder that the release really wrote.
KERNEL_HASHES = {
    "gemm": "67c96307ea658b97",
    "activation": "8bb17a727bc24987",
    "convolution": "bacd1c328050d5e9",
    "scale": "d1bee8f9af104910",
    "scale_nn": "16733c5724975020",
}


def confirmed_winner(experiment):
    """The file of the winner that an experiment found, and the point that confirmed it."""
    points = stored_points(experiment)
    for path in STORED.glob("tuned/*/*.json"):
        if point := points.get(json.loads(path.read_bytes())["uid"]):
            return path, point
    raise AssertionError(f"{experiment} has no winner")


def place_winner(workspace, path, folder):
    """Copy a winner's file, unchanged, into the folder that the release would have chosen on this machine."""
    (workspace.root / "tuned" / folder).mkdir(parents=True, exist_ok=True)
    shutil.copy(path, workspace.root / "tuned" / folder)


def place_kernel_winner(workspace, experiment, device):
    """Gives the point that confirmed the winner."""
    path, confirmed = confirmed_winner(experiment)
    kernel_hash = KERNEL_HASHES[confirmed["program"]]
    assert path.parent.name == kernel_folder(confirmed["features"]["gpgpu"], kernel_hash)
    place_winner(workspace, path, kernel_folder(device, kernel_hash))
    return confirmed
