"""Finds a Python that imports LiteRT: by itself, or from a folder that pip filled."""

import os.path
import sys
from collections.abc import Iterator
from shlex import quote

from ckflow.detect import Found, Search

_PROBE = (
    "import ai_edge_litert.interpreter as module, importlib.metadata as metadata, sys; "
    "print('found', metadata.version('ai-edge-litert'), sys.executable, module.__file__, sep='\\n')"
)


def detect(search: Search) -> Iterator[Found]:
    """Each Python that imports LiteRT that the search reaches."""
    usual = [sys.executable, "python3"] if search.link.transport.is_local else ["python3"]
    folders = list(search.paths)
    if search.everywhere:
        folders.append("")  # the Python's own packages
    for folder in folders:
        pythons = [f"{folder}/bin/python", *usual] if folder else usual
        for python in pythons:
            said = search.output(f"PYTHONPATH={quote(folder)} {quote(python)} -c {quote(_PROBE)}")
            if "found\n" in said:
                version, executable, module = said.rpartition("found\n")[2].splitlines()
                if folder and python in usual and os.path.normpath(folder) not in module:
                    continue  # the Python's own, which is not what this folder holds
                # The host's reference is run by ckflow's own Python.
                is_reference = search.link.transport.is_local and python == sys.executable
                yield Found(
                    name=f"litert-{version}",
                    path=module,
                    version=version,
                    fingerprint=version,
                    tags=("reference",) if is_reference else (),
                    data={"python_path": folder} if is_reference else {},
                    variables={"LITERT_PYTHON": executable},
                    search_paths={"PYTHONPATH": [folder]} if folder and python in usual else {},
                    watched=(executable,),
                )
                break
