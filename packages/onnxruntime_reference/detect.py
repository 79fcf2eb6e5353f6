"""Finds ONNX Runtime for ckflow's own Python: among its packages, or in a folder that pip filled."""

import sys
from collections.abc import Iterator
from pathlib import Path
from shlex import quote

from ckflow.detect import Found, Search

_PROBE = "import onnxruntime as module; print('found', module.__version__, module.__file__, sep='\\n')"


def detect(search: Search) -> Iterator[Found]:
    """Each folder from which this Python imports ONNX Runtime."""
    if not search.link.transport.is_local:
        return
    folders = [path.removesuffix("/onnxruntime/__init__.py") for path in search.paths]
    folders = [folder for folder in folders if Path(folder, "onnxruntime").is_dir()]
    if search.everywhere:
        folders.append("")  # the Python's own packages
    for folder in folders:
        said = search.output(f"cd / && PYTHONPATH={quote(folder)} {quote(sys.executable)} -c {quote(_PROBE)}")
        if "found\n" in said:
            version, module = said.rpartition("found\n")[2].splitlines()
            yield Found(
                name=f"onnxruntime-reference-{version}",
                path=module,
                version=version,
                fingerprint=version,
                watched=(sys.executable,),
                data={"python_path": folder},
            )
