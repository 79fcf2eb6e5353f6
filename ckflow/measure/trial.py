"""What a program's hooks are given. See docs/api.md."""

import functools
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from shlex import join, quote
from typing import TYPE_CHECKING, Any

from ckflow.board.memory import require_host_memory, require_memory
from ckflow.board.timing import Job, Run
from ckflow.build.from_source import cpu_flags
from ckflow.build.harnesses import Harness, build_harness, library_folder
from ckflow.build.tools import C_COMPILER, CXX_COMPILER, build_hook_tool, is_cpp
from ckflow.compat.hooks import OldSettingNames, OldTrialNames
from ckflow.deps.env import Env, shell_text
from ckflow.measure.locked_target import LockedTarget
from ckflow.opencl.execution import binaries_setup, new_folder, stage_plan
from ckflow.opencl.outcome import Outcome, read_outcome
from ckflow.opencl.selection import AvailableDevice
from ckflow.reuse.hook_reads import note_read
from ckflow.schema.choices import CONDITIONS
from ckflow.schema.device import Device
from ckflow.schema.point_parts import PluginUsed
from ckflow.schema.profile import Profile
from ckflow.schema.values import Config, Scalar, as_text, describe
from ckflow.transport.base import TIMED_OUT
from ckflow.transport.room import read_disk, require_disk
from ckflow.tuning.winners import Winner, Winners
from ckflow.util import hashing
from ckflow.util.errors import Crashed, InputError, TimedOut
from ckflow.util.hashing import hash_of
from ckflow.util.notices import log

if TYPE_CHECKING:
    from ckflow.opencl.plan import Plan  # brings NumPy, which is slow to import


def _log_note(message: str) -> None:
    log.info("%s", message)


#: A `check` hook that cannot judge the output adds a warning that starts with this. `tune` then tries no unsafe flags.
OUTPUT_UNCHECKED = "output unchecked"


def _no_winners(_program: str) -> None:
    return None


@dataclass(frozen=True)
class SingleTest:
    """A run that warms itself up and decides its own length, and so is a whole measurement.

    It gets no warm-up run, and is repeated only by --repetitions. Nor is it observed: the files that it reads are
    taken to be those of the hooks' own calls. The process's time, memory and energy are not stored, since they are
    as much the test's as the program's.
    """

    #: What messages call it.
    name: str
    #: The point's main metric. It is the only declared one that a run must give.
    metric: str
    #: Further choices that state its problem. They keep it from being ranked with the points that lack them.
    problem: tuple[str, ...] = ()
    #: The globs of files to keep, besides those that the program or the user asks for.
    outputs: tuple[str, ...] = ()
    #: How its length is set, for a user who tries --duration.
    length_advice: str = ""


@dataclass
class Setting(OldSettingNames):
    """A configuration with its dependencies resolved, before anything is built or run."""

    choices: dict[str, Any]
    #: By role. An optional dependency that was not found is absent.
    deps: Mapping[str, Env]
    available: AvailableDevice | None
    #: Tells the user something, once in a run however many points say it.
    note: Callable[[str], None] = _log_note
    #: Stored in the point. What `complete` puts here is part of its identity.
    details: dict[str, Any] = field(default_factory=dict)
    #: The program's own winners. None where tuned settings are turned off.
    winners: Winners | None = None
    #: Gives any program's winners by its name.
    winners_of: Callable[[str], Winners | None] = _no_winners
    #: The host's path for each input, by the name that `inputs:`, --input or a choice gives it.
    inputs: Mapping[str, Path] = field(default_factory=dict)
    #: The winners that this configuration uses.
    applied_winners: list[Winner] = field(default_factory=list)
    #: The host's files that hooks have opened for this configuration.
    opened: set[Path] = field(default_factory=set)
    #: Set by `complete` if one run is the whole measurement.
    single_test: SingleTest | None = None

    def has_winners(self, program: str) -> bool:
        """Whether `tune` has found any settings for a program on this device."""
        winners = self.winners_of(program)
        return bool(winners and winners.has_any(program))

    def winner(self, program: str, problem: Config) -> dict[str, Scalar]:
        """The settings that `tune` found for a problem on this device, if any. The point records their use."""
        stated = {name: value for name, value in problem.items() if name not in CONDITIONS}
        winners = self.winners_of(program)
        if not (found := winners and winners.find(program, stated)):
            return {}
        self.applied_winners.append(found)
        used = self.details.setdefault("tuned", {"winners": {}})
        used["winners"][describe(stated)] = found.uid
        used["id"] = hash_of(used["winners"])[:8]
        return dict(found.settings)

    @property
    def device(self) -> Device:
        if not self.available:
            raise InputError(
                "the program uses OpenCL but does not depend on it.", "Add deps: {opencl: {tags: [opencl]}}"
            )
        return self.available.device


@dataclass(frozen=True)
class Output:
    """One run of the program."""

    #: stdout and stderr together.
    log: str
    #: For a program whose `prepare` gave a plan.
    outcome: Outcome = field(default_factory=Outcome)
    #: The file that the run wrote at $CKFLOW_RESULT.
    result: bytes = b""
    #: The whole process's time, and its energy if the target has sensors.
    wall_s: float = 0
    energy_j: float | None = None
    #: Whether there is an `energy_j`, and the process may have worked on an NVIDIA GPU, which that leaves out.
    energy_lacks_gpu: bool = False


def _total_bytes(paths: Iterable[Path]) -> int:
    """The size of some files and folders."""
    total = 0
    for path in paths:
        files = path.rglob("*") if path.is_dir() else [path]
        total += sum(file.stat().st_size for file in files if file.is_file())
    return total


def _no_command() -> Output:
    raise InputError("run_default_build works only while a point is measured.")


@dataclass(kw_only=True)
class Trial(Setting, OldTrialNames):
    """One configuration on one target."""

    locked: LockedTarget
    #: The program's working folder on the target.
    folder: str
    timeout_s: float
    #: Runs a job under the point's conditions, such as pinned clocks.
    run_job: Callable[[Job], Run]
    #: Raises PointError where the target cannot be used, as between the runs of a duration.
    before_using_target: Callable[[], None] = lambda: None
    #: Runs the program's command once, untimed, with the build that has the default of every tunable choice.
    run_default_build: Callable[[], Output] = _no_command
    #: Gives `problem_key`, which is worked out only for the hooks that ask for it.
    find_problem_key: Callable[[], str] = str
    #: The name of the folder that `cache` gives.
    cache_name: str = ""
    #: The code from outside ckflow that counts in the point's identity.
    plugins: Sequence[PluginUsed] = ()
    #: The globs of the files that the point keeps.
    outputs: Sequence[str] = ()
    #: The seconds of --duration, if that was given.
    duration_s: float | None = None
    #: Whether --profile was given.
    is_profiled: bool = False
    #: What `add_profile` was given, by kind.
    profiles: dict[str, Profile] = field(default_factory=dict)
    #: What `add_profile_later` was given, by kind.
    later_profiles: dict[str, Callable[[int], Profile]] = field(default_factory=dict)
    #: Set by `prepare` if the command keeps its own work going for $CKFLOW_DURATION_S. It is then started once.
    keeps_going: bool = False
    #: Where the timed runs work, once `prepare` has returned. A plan has a folder of its own.
    run_folder: str = ""
    #: Gives a run's energy, if the target has sensors.
    energy_of: Callable[[Run], float | None] = lambda _run: None
    energy_lacks_gpu: Callable[[Run], bool] = lambda _run: False
    #: The words of the command to time, in place of the program's own. They hold no placeholders.
    command: list[str] = field(default_factory=list)
    #: Stored in the point and shown in tables. Each is "kind: explanation".
    warnings: list[str] = field(default_factory=list)
    #: A folder on the target with the shared libraries that the build needs and the target lacks.
    libraries: str = ""
    #: Likewise, with those that its inputs load. They are used even if the target has others of their names.
    input_libraries: str = ""
    #: Likewise, the folders of those that its build made, where the target has such others.
    built_libraries: tuple[str, ...] = ()
    #: Further placeholders for the run command. Later hooks of the same point can read them too.
    variables: dict[str, Scalar] = field(default_factory=dict)
    #: Metrics that are measured once, such as accuracy.
    metrics: dict[str, float] = field(default_factory=dict)
    #: Whatever `prepare` wants to hand to `check`.
    state: Any = None

    @functools.cached_property
    def problem_key(self) -> str:
        """Names the problem, with its sources, dependencies and platform, whatever the tunable choices are."""
        return self.find_problem_key()

    @property
    def cache(self) -> Path:
        """A host folder for what is slow to make and can be made again. Each program and chosen commit has its own."""
        folder = self.locked.workspace.cache / "prepared" / self.cache_name
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    @property
    def target_name(self) -> str:
        """The target's name. An env whose `target` is another is on the host."""
        return self.locked.link.target.name

    @functools.cached_property
    def cpu_flags(self) -> frozenset[str]:
        """The features that /proc/cpuinfo lists for every core. Empty for a CPU that a launcher emulates."""
        return frozenset(cpu_flags(self.locked.link).split())

    def add_profile(self, profile: Profile) -> None:
        """Keep a profile with the point, if `is_profiled`. It replaces an earlier one of its kind."""
        if self.is_profiled:
            self.profiles[profile.kind] = profile

    def add_profile_later(self, kind: str, take: Callable[[int], Profile]) -> None:
        """If `is_profiled`, keep what `take` gives after the timed runs. It is told how many rounds to take.

        The command itself is then not profiled.
        """
        if self.is_profiled:
            self.later_profiles[kind] = take

    def build_tool(self, name: str, sources: Sequence[Path], flags: Sequence[str] = ()) -> str:
        """The path on the target of a program built from host files: .c, .cpp and headers. It is built once."""
        for path in sources:
            note_read(path)
        resolver = self.locked.resolver
        compiler = resolver.resolve(CXX_COMPILER if is_cpp(sources) else C_COMPILER)
        return build_hook_tool(name, sources, flags, compiler, self.locked.link, resolver.host)

    def build_harness(
        self, role: str, name: str, sources: Sequence[Path], flags: Sequence[str] = (), *, on_host: bool = False
    ) -> Harness:
        """Like `build_tool`, for a program that includes a dependency's headers and is linked with its libraries.

        With `on_host` it is built to run on the host, for a dependency that has `on_host`.
        """
        for path in sources:
            note_read(path)
        resolver = self.locked.host_resolver if on_host else self.locked.resolver
        env = self.deps[role]
        if not resolver.is_built_for_target(env) or (on_host and env.target != resolver.link.target.name):
            raise InputError(
                f"{env.name} cannot run on {resolver.link.target.name}.",
                f"Give on_host to both the dependency {role} and build_harness, or to neither.",
            )
        return build_harness(env, name, sources, flags, resolver)

    def library_folder(self, role: str, further: Sequence[Path] = ()) -> str:
        """A folder on the target with a dependency's libraries, and `further` ones from the machine that has those."""
        for path in further:
            note_read(path)
        return library_folder(self.deps[role], self.locked.resolver, further)

    def require_room(self, *, memory_bytes: int = 0, files: Iterable[Path] | Mapping[str, Path] = ()) -> None:
        """Raise `Unsupported` unless the target has this much memory, and the disk for these host files or folders.

        Call it before sending them, with a list of what `send` will get, or with what `send_together` will get.
        `memory_bytes` is the least that the work must hold at once, mapped files included.
        Unless the memory or the files are large, the target is not asked.
        """
        link = self.locked.link
        wanted = files if isinstance(files, Mapping) else [Path(path) for path in files]
        paths = list(wanted.values()) if isinstance(wanted, Mapping) else wanted
        for path in paths:
            note_read(path)
        if max(memory_bytes, _total_bytes(paths)) < hashing.LARGE_BYTES:
            return
        in_memory_bytes = 0
        if missing_bytes := link.file_cache.missing_bytes(wanted):
            disk = read_disk(link.transport, link.file_cache.root)
            require_disk(disk, missing_bytes, self.target_name, link.file_cache.root)
            in_memory_bytes = missing_bytes if disk.is_in_memory else 0
        if memory_bytes or in_memory_bytes:
            require_memory(link, memory_bytes, in_memory_bytes)

    def require_host_memory(self, memory_bytes: int, fix: str) -> None:
        """Raise `Unsupported` unless the host has this much memory for `call_on_host`. `fix` says what to do then."""
        require_host_memory(self.locked.resolver.host, memory_bytes, fix)

    def send_together(self, files: Mapping[str, Path]) -> str:
        """The path of a folder on the target that holds host files under the given relative names."""
        for path in files.values():
            note_read(path)
        return self.locked.link.file_cache.send_tree(files, may_link=True)

    def remove(self, *names: str) -> None:
        """Remove files from the working folder, if they are there."""
        self.before_using_target()
        self.locked.link.transport.run(f"cd {quote(self.folder)} && rm -f -- {join(names)}")

    def send(self, path: Path) -> str:
        """The path on the target of a host file or folder, which is sent once, by content."""
        note_read(path)
        return self.locked.link.file_cache.send(path)

    def put(self, path: Path, name: str) -> None:
        """Copy a host file into the working folder, for this run only."""
        self.before_using_target()
        self.locked.link.transport.put(path, f"{self.folder}/{name}")

    def put_output(self, path: Path, name: str) -> None:
        """From `check`: copy a host file to where the run's own files are, so that `outputs` can match it."""
        self.before_using_target()
        self.locked.link.transport.put(path, f"{self.run_folder}/{name}")

    def call(self, words: Sequence[object], *, observe: bool = True) -> Output:
        """Run a command once in the working folder, outside the timed runs.

        The files that it reads count for the point. Observing them slows it, so turn that off to use its times.
        """
        link = self.locked.link
        setup = shell_text(env for env in self.deps.values() if env.target == link.target.name)
        setup = self.with_libraries(setup)
        job = Job([*link.target.launcher, *map(as_text, words)], self.folder, self.timeout_s, setup, observe=observe)
        run = self.run_job(job)
        if failure := run.failure():
            raise failure
        return self.output_of(run)

    def call_on_host(self, words: Sequence[object]) -> Output:
        """Run a command on the host, such as a harness that gives a reference. What it reads is not observed."""
        done = self.locked.resolver.host.transport.run(f"exec {join(map(as_text, words))} 2>&1", self.timeout_s)
        if done.code == TIMED_OUT:
            raise TimedOut(f"a command on the host took over {self.timeout_s:g} s. Raise --timeout.", done.stdout)
        if done.code:
            last_line = done.stdout.strip().rpartition("\n")[2]
            raise Crashed(f"a command on the host ended with code {done.code}: {last_line}", done.stdout)
        return Output(done.stdout)

    def with_libraries(self, setup: str) -> str:
        """Shell text that sets up dependencies and variables, whose libraries come before those that were sent."""
        own = list(filter(None, [*self.built_libraries, self.input_libraries]))
        if own:
            first = f'export LD_LIBRARY_PATH={quote(":".join(own))}"${{LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}}"\n'
            setup = first + setup
        # The program's own `env` may have replaced the whole list.
        for folder in filter(None, [*own, self.libraries]):
            setup += f'export LD_LIBRARY_PATH="${{LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}}"{quote(folder)}\n'
        return setup

    def output_of(self, run: Run, outcome: Outcome | None = None) -> Output:
        energy_j = self.energy_of(run)
        lacks_gpu = energy_j is not None and self.energy_lacks_gpu(run)
        return Output(run.log, outcome or Outcome(), run.result or b"", run.wall_s, energy_j, lacks_gpu)

    def fetch(self, name: str) -> bytes:
        """A file that the program wrote in its working folder."""
        self.before_using_target()
        with tempfile.TemporaryDirectory() as folder:
            self.locked.link.transport.get(str(Path(self.folder, name)), Path(folder, "file"))
            return Path(folder, "file").read_bytes()

    def plan_job(self, plan: "Plan", folder: str, timeout_s: float) -> Job:
        assert self.available
        words = stage_plan(plan, self.locked.runner, self.available.env.path, self.locked.link, folder)
        setup = shell_text(self.deps.values()) + binaries_setup(self.available.env, self.locked.link)
        return Job(words, folder, timeout_s, setup)

    def execute(self, plan: "Plan", timeout_s: float = 0) -> Outcome:
        """Run a plan once, outside the timed runs. Only a failure of a case is returned and not raised."""
        folder = new_folder(self.locked.stopwatch.scratch)
        run = self.run_job(self.plan_job(plan, folder, timeout_s or self.timeout_s))
        outcome = read_outcome(plan, run.result or b"", run.failure())
        if not outcome.failure:
            outcome.saved = {name: self.fetch(f"{folder}/{name}") for name in plan.saved}
        self.locked.link.transport.run(f"rm -rf {quote(folder)}")
        if outcome.failure:
            outcome.failure.log = outcome.failure.log or run.log_end
            raise outcome.failure
        return outcome
