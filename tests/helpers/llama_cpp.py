"""conda-forge's llama.cpp, which .ci/run installs."""

import os
import shutil
from pathlib import Path

import pytest

from ckflow.deps.resolver import Resolver
from ckflow.schema.target import Target
from ckflow.transport.link import open_link
from ckflow.util.workspace import Workspace
from tests.support import ROOT, missing


def llama_cpp_prefix():
    """The conda environment, with llama-bench and the other tools in its bin/."""
    prefix = Path(os.environ.get("LLAMA_CPP_PREFIX", ROOT / ".venv/llama-cpp"))
    if not (prefix / "include/llama.h").exists():
        missing("conda-forge's llama.cpp (LLAMA_CPP_PREFIX)")
    return prefix.resolve()


@pytest.fixture(scope="session")
def detected_llama_cpp(tools, tmp_path_factory):
    """The folder of its env. Detecting it reads 600 MB, so that is done once."""
    workspace = Workspace(tmp_path_factory.mktemp("llama-cpp"), tools.cache)
    host = open_link(Target(), workspace)
    resolver = Resolver(workspace, host, host)
    (env,) = resolver.detect(resolver.packages["llama-cpp"], [str(llama_cpp_prefix())])
    return workspace.root / "env" / env.name


@pytest.fixture
def llama_cpp(detected_llama_cpp, workspace):
    """Gives the workspace an env of llama.cpp, and the test its prefix."""
    shutil.copytree(detected_llama_cpp, workspace.root / "env" / detected_llama_cpp.name)
    return llama_cpp_prefix()
