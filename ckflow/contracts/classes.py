"""The contracts of programs, packages, profilers, suite formats and transports."""

import contextlib
import json
import os
import random
import shlex
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import pytest

from ckflow.deps.package import PACKAGES, read_package
from ckflow.formats.suites import SUITES, SuiteReader, check_results
from ckflow.formats.suites.base import SuiteResult, joined
from ckflow.loading.files import call_problem, load_file
from ckflow.loading.plugins import Plugin, PluginGroup
from ckflow.measure.hooks import Hooks
from ckflow.profiling.plugins import PROFILERS
from ckflow.reuse.sources import ProgramSources
from ckflow.schema.program_file import PROGRAMS, read_program
from ckflow.schema.target import Target, save_target
from ckflow.store.experiments import Store
from ckflow.store.profiles import read_profile
from ckflow.transport.base import TIMED_OUT
from ckflow.transport.link import TRANSPORTS, Link, open_link
from ckflow.util.errors import CkflowError
from ckflow.util.workspace import Workspace

_AWKWARD = "two  words, 'single' \"double\" $HOME `id` \\ * é\nnext"


class PluginContract:
    """What holds for a plug-in of any group. It is found by its entry point, so it must be installed."""

    group: ClassVar[PluginGroup[Any]]
    #: The entry point's name.
    name: ClassVar[str]

    @pytest.fixture
    def plugin(self) -> Plugin:
        return self.group.plugin(self.name)

    @pytest.fixture
    def workspace(self, tmp_path: Path) -> Workspace:
        """An empty one, so that the author's own is left alone."""
        return Workspace(tmp_path / "workspace", Workspace.find().cache)

    def ckflow(self, workspace: Workspace, line: str, code: int = 0) -> Any:
        """Run a command that must end with this exit code, and give its JSON."""
        done = subprocess.run(
            [sys.executable, "-m", "ckflow", *shlex.split(line), "--format", "json"],
            env={**os.environ, "CKFLOW_WORKSPACE": str(workspace.root)},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        assert done.returncode == code, done.stderr + done.stdout
        return json.loads(done.stdout)

    def test_it_loads_under_a_name_of_its_own(self, plugin: Plugin) -> None:
        for namesake in self.group.plugins:
            if namesake.name == plugin.name:
                assert [fault.message for fault in self.group.faults(namesake)] == []


class ProgramsContract(PluginContract):
    """For an entry point in ckflow.programs."""

    group = PROGRAMS
    #: What follows `ckflow run`, such as "sort -s size=10". Each must give only good points on this machine.
    runs: ClassVar[Sequence[str]] = ()

    def test_every_hook_can_be_called(self, plugin: Plugin, workspace: Workspace) -> None:
        for folder in PROGRAMS.load(plugin):
            program = read_program(folder)
            Hooks(program, ProgramSources(program, workspace), workspace)  # raises an error if not

    def test_runs_give_good_points_that_are_not_measured_twice(self, workspace: Workspace) -> None:
        assert self.runs, "give at least one run"
        for run in self.runs:
            line = f"run {run} -e contract --repetitions 1 --warmup 0"
            points = self.ckflow(workspace, line)
            assert {point["status"] for point in points} == {"ok"}
            assert [point["uid"] for point in self.ckflow(workspace, line)] == [point["uid"] for point in points]


class PackagesContract(PluginContract):
    """For an entry point in ckflow.packages. It installs nothing."""

    group = PACKAGES

    def test_every_detector_can_be_called(self, plugin: Plugin) -> None:
        for folder in PACKAGES.load(plugin):
            if file := read_package(folder).detect:
                assert call_problem(load_file(folder / file).detect, 1) == ""


class ProfilerContract(PluginContract):
    """For an entry point in ckflow.profilers."""

    group = PROFILERS
    #: What follows --command. It must suit the profiler, and work for some tens of milliseconds.
    command: ClassVar[str]

    def test_every_round_has_time_and_the_point_is_not_measured_twice(self, workspace: Workspace) -> None:
        line = f"run --command {shlex.quote(self.command)} -e contract --repetitions 1 --profile --max-time 1"
        (measured,) = self.ckflow(workspace, line)
        experiment = Store(workspace).open("contract")
        (point,) = experiment.points()
        assert self.name in point.source.profiles, point.warnings
        profile = read_profile(experiment.contents, point, self.name)
        assert all(sum(times.values()) > 0 for times in profile.rounds)
        assert [again["uid"] for again in self.ckflow(workspace, line)] == [measured["uid"]]


@dataclass(frozen=True)
class SuiteSample:
    """What one run of a tool gave, with the figures worked out by hand."""

    #: The values of each metric, by the name of each result that neither failed nor was skipped.
    expected: Mapping[str, Mapping[str, Sequence[float]]]
    #: The file at $CKFLOW_RESULT, and the output.
    result: bytes = b""
    log: str = ""


class SuiteContract(PluginContract):
    """For an entry point in ckflow.suites."""

    group = SUITES
    samples: ClassVar[Sequence[SuiteSample]] = ()

    def _assert_as_expected(self, results: list[SuiteResult], sample: SuiteSample) -> None:
        check_results(results)
        good = {result.name: result for result in results if not result.failure and not result.skipped}
        assert good.keys() == sample.expected.keys()
        for name, result in good.items():
            assert result.values.keys() == sample.expected[name].keys()
            for metric, values in result.values.items():
                assert values == pytest.approx(list(sample.expected[name][metric]), rel=1e-9, abs=0)
            if "time_s" in result.values:
                assert result.metrics["time_s"].unit == "s"
                assert result.metrics["time_s"].better == "lower"

    def test_samples_give_their_figures_every_time(self) -> None:
        assert self.samples, "give at least one sample"
        for sample in [*self.samples, *self.samples]:
            self._assert_as_expected(SUITES.get(self.name).parse(sample.result, sample.log), sample)

    def test_importing_gives_the_same_figures_as_running(self) -> None:
        reader = SuiteReader(self.name)
        for sample in self.samples:
            text = sample.result.decode(errors="replace") or sample.log
            try:
                document = json.loads(text)
            except ValueError:
                file = reader.from_text(text.strip("\n") + "\n")
            else:
                file = reader.from_json(document)
            if file:
                check_results(file.results, may_repeat=True)
                self._assert_as_expected(joined(file.results), sample)

    def test_output_that_is_cut_short_is_read_or_refused_with_a_value_error(self) -> None:
        parse = SUITES.get(self.name).parse
        for sample in self.samples:
            for percent in range(100):
                result = sample.result[: len(sample.result) * percent // 100]
                log = sample.log[: len(sample.log) * percent // 100]
                with contextlib.suppress(ValueError):
                    check_results(parse(result, log))

    def test_other_files_are_left_alone(self) -> None:
        reader = SuiteReader(self.name)
        documents: list[Any] = [None, 1, "text", [], {}, [1, 2], {"name": "a", "version": "1.0"}]
        for document in documents:
            assert reader.from_json(document) is None
        for text in ("", "Some notes.\nThey took 2 hours.", "a,b\n1,2"):
            assert reader.from_text(text) is None

    def test_a_format_that_needs_the_output_says_so(self) -> None:
        if any(sample.expected and not sample.result for sample in self.samples):
            assert SUITES.get(self.name).reads_output, "without reads_output, results in a long output are lost"


class TransportContract(PluginContract):
    """For an entry point in ckflow.transports. The subclass has a fixture `target` that gives a Target for it."""

    group = TRANSPORTS

    @pytest.fixture
    def link(self, target: Target, workspace: Workspace) -> Iterator[Link]:
        assert target.in_full().transport == self.name
        link = open_link(target, workspace)
        with contextlib.closing(link.transport):
            yield link

    def test_output_errors_and_codes_come_back_apart(self, link: Link) -> None:
        for code in (0, 1, 255):
            done = link.transport.run(f"printf out; printf err >&2; exit {code}")
            assert (done.code, done.stdout, done.stderr) == (code, "out", "err")

    def test_a_long_script_arrives_whole_and_has_no_input(self, link: Link) -> None:
        assert link.transport.run(f"cat; printf %s {shlex.quote(_AWKWARD * 500)}").stdout == _AWKWARD * 500

    def test_a_timeout_is_reported(self, link: Link) -> None:
        assert link.transport.run("sleep 2", timeout=0.3).code == TIMED_OUT

    def test_a_started_script_stays_connected(self, link: Link) -> None:
        process = link.transport.start('read word; echo "got $word"')
        assert b"got ping" in process.communicate(b"ping\n", timeout=60)[0]

    def test_files_travel_whole_both_ways(self, link: Link, tmp_path: Path) -> None:
        folder = f"{link.file_cache.root}/scratch/contract {os.getpid()}"
        for content in (b"", random.Random(0).randbytes(300_000) + b"\r\n\n"):
            (tmp_path / "there").write_bytes(content)
            link.transport.put(tmp_path / "there", f"{folder}/it's")
            link.transport.get(f"{folder}/it's", tmp_path / "back")
            assert (tmp_path / "back").read_bytes() == content
        with pytest.raises((CkflowError, OSError), match="absent"):
            link.transport.get(f"{folder}/absent", tmp_path / "back")
        link.transport.run(f"rm -r {shlex.quote(folder)}")

    def test_a_command_is_measured(self, target: Target, workspace: Workspace) -> None:
        save_target(workspace, target)
        line = f"run --command 'sleep 0.1' -t {shlex.quote(target.name)} --repetitions 1 --warmup 0"
        (point,) = self.ckflow(workspace, line)
        assert point["characteristics"]["wall_s"]["median"] >= 0.1
