"""The published contracts hold for the bundled plug-ins, and fail for bad ones."""

import contextlib
import json

import pytest

from ckflow import contracts
from ckflow.contracts import SuiteSample
from ckflow.schema.target import Target
from ckflow.transport.link import open_link
from ckflow.util.errors import InputError
from tests.integration.plugins.test_loading import ECHO, FOLDER, LAPS, with_format


def encoded(document):
    return json.dumps(document).encode()


class WithCompiler:
    @pytest.fixture
    def workspace(self, workspace):
        return workspace  # conftest's, which has found a compiler already


class TestPrograms(WithCompiler, contracts.ProgramsContract):
    name = "bundled"
    runs = ("sum -s size=1000",)


class TestPackages(contracts.PackagesContract):
    name = "bundled"


class TestGo(contracts.SuiteContract):
    name = "go"
    samples = (SuiteSample({"m.BenchmarkA-4": {"time_s": [5e-9]}}, log="pkg: m\nBenchmarkA-4\t10\t5 ns/op\nPASS\n"),)


class TestCargo(contracts.SuiteContract):
    name = "cargo"
    samples = (SuiteSample({"a": {"time_s": [1.2e-6]}}, log="test a ... bench:       1,200 ns/iter (+/- 3)\n"),)


class TestGoogleBenchmark(contracts.SuiteContract):
    name = "google-benchmark"
    result = encoded({"context": {}, "benchmarks": [{"name": "a", "real_time": 2, "cpu_time": 1, "time_unit": "ms"}]})
    samples = (SuiteSample({"a": {"time_s": [0.002], "cpu_time_s": [0.001]}}, result),)


class TestPytestBenchmark(contracts.SuiteContract):
    name = "pytest-benchmark"
    result = encoded({"machine_info": {}, "benchmarks": [{"fullname": "a", "stats": {"median": 0.5}}]})
    samples = (SuiteSample({"a": {"time_s": [0.5]}}, result),)


class TestJson(contracts.SuiteContract):
    name = "json"
    samples = (SuiteSample({"a": {"time_s": [0.5]}}, encoded([{"name": "a", "time_s": 0.5}])),)


class TestTransports(WithCompiler, contracts.TransportContract):
    @pytest.fixture
    def target(self, any_target):
        return any_target

    @pytest.fixture(autouse=True)
    def name_it(self, target):
        self.name = target.in_full().transport


@pytest.mark.parametrize(
    ("old", "new", "test", "error"),
    [
        ("/ 1000", "/ 1", "samples_give_their_figures_every_time", AssertionError),
        ("    results = {}\n", "    results = vars(read)\n", "samples_give_their_figures_every_time", AssertionError),
        (" if results else None", "", "other_files_are_left_alone", AssertionError),
        ("SuiteFile(results)", "SuiteFile([])", "importing_gives_the_same_figures_as_running", AssertionError),
        ("reads_output=True,", "", "a_format_that_needs_the_output_says_so", AssertionError),
        ("read(log)", "[read(log)[0]]", "output_that_is_cut_short_is_read_or_refused_with_a_value_error", IndexError),
    ],
)
def test_a_bad_format_fails(distribution, old, new, test, error):
    class Contract(contracts.SuiteContract):
        name = "laps"
        samples = (SuiteSample({"a": {"time_s": [0.002]}}, log="lap a 2 ms"),)

    with_format(distribution)
    getattr(Contract(), f"test_{test}")()
    with_format(distribution, LAPS.replace(old, new))
    with pytest.raises(error):
        getattr(Contract(), f"test_{test}")()


@pytest.mark.parametrize(
    ("old", "new", "test"),
    [
        ("</dev/null", "</dev/null 2>&1", "output_errors_and_codes_come_back_apart"),
        ("{script}", "{script[:5000]}", "a_long_script_arrives_whole_and_has_no_input"),
        ('"-c", script', '"-c", "true"', "a_started_script_stays_connected"),
    ],
)
def test_a_bad_transport_fails(distribution, workspace, tmp_path, old, new, test):
    distribution("acme", {"transports": {"folder": "acme:FOLDER"}}, {"acme.py": FOLDER.replace(old, new)})
    link = open_link(Target("b", transport="folder", address=str(tmp_path)), workspace)
    with contextlib.closing(link.transport), pytest.raises(AssertionError):
        getattr(contracts.TransportContract(), f"test_{test}")(link)


def test_bad_programs_and_packages_fail(distribution, workspace):
    files = {
        "acme/a/program.yaml": f"{ECHO}\nhooks: hooks.py",
        "acme/a/hooks.py": "def check(): pass",
        "acme/b/program.yaml": "run: [",
        "acme/c/package.yaml": "tags: [c]\ndetect: detect.py",
        "acme/c/detect.py": "def detect(): pass",
    }
    distribution("acme", {"programs": {"x": "acme"}, "packages": {"x": "acme"}}, files)
    programs, packages = contracts.ProgramsContract(), contracts.PackagesContract()
    with pytest.raises(AssertionError, match="'b' of acme is broken"):
        programs.test_it_loads_under_a_name_of_its_own(programs.group.plugin("x"))
    with pytest.raises(InputError, match="'check' is the name of a hook"):
        programs.test_every_hook_can_be_called(programs.group.plugin("x"), workspace)
    with pytest.raises(AssertionError, match="it takes"):
        packages.test_every_detector_can_be_called(packages.group.plugin("x"))
