import gc
import os
import re
import shlex
import shutil
import signal
import sys
from dataclasses import replace
from pathlib import Path
from unittest import mock

import hypothesis
import pytest

from ckflow.cli.main import main
from ckflow.deps.search import Search
from ckflow.measure.locked_target import lock_target
from ckflow.nn.runtimes import opencl as opencl_runtime
from ckflow.opencl.selection import OPENCL
from ckflow.schema.requirement import Requirement
from ckflow.schema.target import Target, save_target
from ckflow.util.errors import CkflowError
from ckflow.util.workspace import Workspace
from tests.helpers.arm_board import ArmBoard
from tests.helpers.distributions import distribution  # noqa: F401 - a fixture
from tests.helpers.llama_cpp import detected_llama_cpp, llama_cpp  # noqa: F401 - fixtures
from tests.helpers.servers import Sshd, fake_phone
from tests.support import ROOT, Result, copy_built_tools, missing, running, shared, tool, write

hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(hypothesis.HealthCheck)
)
hypothesis.settings.load_profile("seeded")

# Many containers forbid bytecode, and then every ckflow that a test starts would compile its source again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False
# Tables follow it. Without this, their width would depend on the terminal and on xdist.
os.environ["COLUMNS"] = "80"
# OpenBLAS's idle threads would spin for 2^28 cycles after NumPy's import and after each product.
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
# As ckflow's own main does, but in time for the imports of all test modules.
gc.set_threshold(50_000)

#: These need a server, a simulator or ../shared.
SYSTEM_FIXTURES = {"arm_board", "llama_cpp", "make_sshd", "oclgrind", "trained"}


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: takes over three seconds, and so runs with the system tests")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Marks the system tier, which `make test` leaves out: tests/system, users of SYSTEM_FIXTURES, and slow tests."""
    for item in items:
        needs_more = item.path.is_relative_to(ROOT / "tests/system") or SYSTEM_FIXTURES.intersection(item.fixturenames)
        if needs_more or item.get_closest_marker("slow"):
            item.add_marker("system")


def pytest_collection_finish():
    """What has been imported lasts to the end, so no search for cycles need visit it."""
    gc.freeze()


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    running.is_system = item.get_closest_marker("system") is not None


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_teardown(nextitem):
    running.next_fixtures = nextitem.fixturenames if nextitem else ()


def choose_driver(resolver, driver):
    """Registers one OpenCL driver, so that no other is looked for: conda-forge's PoCL, or the one at a path."""
    if driver == "conda-forge":
        resolver.install(resolver.packages["pocl"], {})
    elif not resolver.detect(resolver.packages["opencl"], [driver]):
        pytest.exit(f"CKFLOW_TEST_OPENCL: there is no working OpenCL driver at {driver}", returncode=2)


@pytest.fixture(scope="session", autouse=True)
def system_compilers_answer_once():
    """Every new target on this machine asks each compiler in /usr/bin what it is, and no test changes those."""
    ask, answers = Search.output, {}

    def output(search, script):
        if not (search.link.transport.is_local and re.match(r"/usr/bin/\S+ (-v -dM -E|-dumpmachine) ", script)):
            return ask(search, script)
        answers[script] = answers.get(script) or ask(search, script)
        return answers[script]

    with mock.patch.object(Search, "output", output):
        yield


@pytest.fixture(scope="session")
def tools(tmp_path_factory):
    """A workspace that has found, or installed, a C compiler and OpenCL. Tests start from a copy of its envs."""
    root = tmp_path_factory.mktemp("tools")
    os.environ["CKFLOW_LOCK"] = str(root / "lock")  # so that parallel test processes do not wait for each other
    for name in ("CC", "CXX"):
        os.environ.pop(name, None)
    workspace = Workspace(root, Workspace.find().cache)
    with lock_target(workspace, Target(), lambda _: True) as machine:
        if driver := os.environ.get("CKFLOW_TEST_OPENCL"):
            choose_driver(machine.resolver, driver)
        try:
            machine.resolver.resolve(OPENCL)
        except CkflowError as error:
            print(error)
    return workspace


@pytest.fixture
def workspace(tools, tmp_path, monkeypatch):
    root = tmp_path / "work space"
    shutil.copytree(tools.root / "env", root / "env")
    monkeypatch.setenv("CKFLOW_WORKSPACE", str(root))
    monkeypatch.chdir(tmp_path)
    return Workspace.find()


@pytest.fixture
def empty_cache(workspace, tmp_path, monkeypatch):
    monkeypatch.setenv("CKFLOW_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def own_cache(empty_cache):
    """A cache that holds only ckflow's own compiled tools."""
    copy_built_tools(empty_cache)
    return empty_cache


@pytest.fixture
def opencl(workspace, brief_timing):
    return next(workspace.root.glob("env/opencl-*"), None) or missing("OpenCL")


@pytest.fixture
def ckflow(workspace, capfd, monkeypatch):
    """Runs a command line in this process, and checks its exit code. Extra arguments are single words."""

    def call(line, *words, code=0):
        monkeypatch.setattr(sys, "argv", ["ckflow", *shlex.split(line), *map(str, words)])
        capfd.readouterr()
        handlers = {number: signal.getsignal(number) for number in (signal.SIGTERM, signal.SIGHUP)}
        with pytest.raises(SystemExit) as stop:
            main()
        for number, handler in handlers.items():
            signal.signal(number, handler)
        result = Result(stop.value.code, *capfd.readouterr())
        assert result.code in (code if isinstance(code, tuple) else [code]), result.err + result.out
        return result

    return call


@pytest.fixture
def points(ckflow):
    """Runs a sweep, once a point unless told otherwise, and gives its points."""

    def call(line, *words, code=0):
        return ckflow(f"run --repetitions 1 --warmup 0 --format json {line}", *words, code=code).json

    return call


@pytest.fixture
def program(workspace):
    """Writes a program into the workspace. In a file's name, _ stands for a dot."""

    def make(text, name="p", **files):
        for file, content in files.items():
            write(workspace.root / "programs" / name / file.replace("_", "."), content)
        return write(workspace.root / "programs" / name / "program.yaml", text).parent

    return make


@pytest.fixture
def brief_timing(monkeypatch):
    """The runtime opencl times a model for a tenth of a second, and not for a second on every core."""
    monkeypatch.setattr(opencl_runtime, "TIMING", replace(opencl_runtime.TIMING, budget_ms=100))


@pytest.fixture
def trained(ckflow, opencl):
    ckflow("detect weights --path", shared("weights"))
    ckflow("detect images --path", shared("imagenet-100"))


@pytest.fixture
def machine(workspace):
    with lock_target(workspace, Target()) as opened:
        yield opened


@pytest.fixture
def device(machine, opencl):
    from tests.plans import PlanRunner

    return PlanRunner(machine, machine.device(machine.resolver.matches(OPENCL), ""))


@pytest.fixture
def oclgrind(machine, monkeypatch):
    """A simulated device that fails a plan on any bad access or race."""
    from tests.plans import PlanRunner

    library = Path("/usr/lib/oclgrind/liboclgrind-rt-icd.so")
    if not library.exists():
        missing("Oclgrind")
    machine.resolver.detect(machine.resolver.packages["opencl"], [str(library)])
    for check in ("DATA_RACES", "UNIFORM_WRITES", "CHECK_API"):
        monkeypatch.setenv(f"OCLGRIND_{check}", "1")
    return PlanRunner(machine, machine.device(machine.resolver.matches(Requirement(("opencl", "simulator"))), ""))


@pytest.fixture
def make_sshd(tmp_path_factory):
    servers = []

    def make(**options):
        servers.append(Sshd(tmp_path_factory.mktemp("sshd"), **options))
        return servers[-1]

    yield make
    for server in servers:
        server.stop()


@pytest.fixture
def sshd(make_sshd, workspace):
    """A board named "board" in the workspace."""
    server = make_sshd()
    server.add(workspace)
    return server


@pytest.fixture
def opencl_board(sshd, ckflow, opencl):
    """The board of `sshd`, with this machine's OpenCL driver."""
    driver = Path(ckflow("show env --format json", opencl.name).json["path"])
    # PoCL runs `ld` at a kernel's first launch. conda-forge's brings its own, and Debian's relies on the system's.
    if not (driver.parents[1] / "bin/ld").exists():
        (sshd.folder / "bin/ld").symlink_to(tool("ld"))
    ckflow("detect opencl -t board --path", driver)
    return sshd


@pytest.fixture(scope="session")
def shared_arm_board(tmp_path_factory):
    folder = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:
        folder = folder.parent
    board = ArmBoard(folder / "arm-board")
    yield board
    board.close()


@pytest.fixture
def arm_board(shared_arm_board, workspace, monkeypatch):
    """The emulated aarch64 board, as a target named "board" over ssh. It boots once, and tests take turns on it."""
    with shared_arm_board.turn() as board:
        monkeypatch.setenv("PATH", f"{board.clients}:{os.environ['PATH']}")
        board.add(workspace)
        yield board


REMOTE_TRANSPORTS = [pytest.param(name, marks=pytest.mark.system) for name in ("ssh", "adb", "old adb")]


@pytest.fixture(params=["local", *REMOTE_TRANSPORTS])
def any_target(request, workspace, tmp_path, monkeypatch):
    """A target named "board", over each transport in turn."""
    if request.param == "local":
        target = Target("board", workdir=str(tmp_path / "it's work"))
    elif request.param == "ssh":
        target = request.getfixturevalue("make_sshd")().target()
    else:
        target = fake_phone(tmp_path / "phone", monkeypatch, old=request.param == "old adb")
    save_target(workspace, target)
    return target
