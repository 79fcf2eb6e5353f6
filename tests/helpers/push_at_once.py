"""Runs `ckflow push REMOTE` in each of some workspaces at once: push_at_once.py REMOTE WORKSPACE...

The jobs are forks, so that they share one start-up and really do meet at the remote.
"""

import importlib
import multiprocessing
import os
import sys

from ckflow.cli.main import main


def push(remote, workspace, barrier):
    os.environ["CKFLOW_WORKSPACE"] = workspace
    sys.argv = ["ckflow", "push", remote]
    barrier.wait()
    main()


if __name__ == "__main__":
    remote, *workspaces = sys.argv[1:]
    for module in ("ckflow.cli.remote", "ckflow.share.pushing", *(["s3fs"] if remote.startswith("s3:") else [])):
        importlib.import_module(module)
    forks = multiprocessing.get_context("fork")
    barrier = forks.Barrier(len(workspaces))
    jobs = [forks.Process(target=push, args=[remote, workspace, barrier]) for workspace in workspaces]
    for job in jobs:
        job.start()
    for job in jobs:
        job.join()
    sys.exit(any(job.exitcode for job in jobs))
