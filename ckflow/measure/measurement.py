"""Measuring one configuration, a batch of runs at a time."""

import contextlib
import copy
import dataclasses
import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import msgspec

from ckflow.board.timing import FAILED_WHEN_OBSERVED, Job, Run
from ckflow.build.prebuilt import left_on_the_host, send_libraries
from ckflow.build.programs import Built
from ckflow.measure.bound_program import BoundProgram, ResolvedConfig
from ckflow.measure.conditions import Conditions
from ckflow.measure.counted import CountedRuns
from ckflow.measure.drivers import CommandDriver, Driver, PlanDriver, plan_of_steps
from ckflow.measure.loaded_libraries import LoadedLibraries, preload_warnings
from ckflow.measure.metrics import built_in_values, checked_values, missing_metric, with_exact
from ckflow.measure.outputs import OutputCollector
from ckflow.measure.point_maker import PointMaker
from ckflow.measure.profiling import Profiles, Profiling, rounds_and_runs
from ckflow.measure.samples import Samples, Values, most_runs_left, next_batch, reason_to_stop
from ckflow.measure.simulated import VALGRIND, InstructionCounter, SameWork, counting_deps, unused_variables
from ckflow.measure.trial import Output, Trial
from ckflow.measure.working_folder import WorkingFolder
from ckflow.opencl.outcome import Outcome
from ckflow.reuse.observing import Seen, is_bytecode
from ckflow.schema.launches import Launches
from ckflow.schema.method import SIMULATED
from ckflow.schema.point import Point, new_uid
from ckflow.schema.profile import KERNELS
from ckflow.schema.program import Metric
from ckflow.schema.reads import Reads
from ckflow.store.contents import ContentStore
from ckflow.store.storable import storable
from ckflow.util.errors import InputError, PointError
from ckflow.util.hashing import hash_of
from ckflow.util.progress import step

if TYPE_CHECKING:
    from ckflow.opencl.plan import Plan  # brings NumPy, which is slow to import

_NOT_OBSERVED = Seen(problems=["--warmup 0 leaves no untimed run to observe"])


class Measurement:
    """One configuration's runs on one target. Its PointMaker makes the point of them."""

    command_driver = CommandDriver

    def __init__(self, bound: BoundProgram, resolved: ResolvedConfig, output_store: ContentStore) -> None:
        self.bound, self.resolved = bound, resolved
        self.program, self.locked, self.method = bound.program, bound.locked, resolved.method
        self.uid = new_uid()
        self.timeout_s = self.method.timeout or self.program.timeout
        self.details: dict[str, Any] = copy.deepcopy(resolved.setting.details)
        self._single_test = resolved.setting.single_test
        first_metrics = [self._single_test.metric] if self._single_test else []
        samples = Samples(self.program.metrics, first_metrics, self.method.counters, self.method.exact)
        self.counted = CountedRuns(samples)
        #: Why measuring ended. Empty while it goes on.
        self.stopped = ""
        self.failure: PointError | None = None
        #: What its job reads that ckflow cannot check.
        self.unchecked: list[str] = []
        #: Called after each batch of runs.
        self.on_advance: Callable[[], None] = lambda: None
        #: Takes the unfinished point of a duration, now and then and when the work is cut off.
        self.save: Callable[[Point], None] | None = None
        self._warnings: list[str] = []
        self._driver: Driver | None = None
        self._conditions = Conditions(self.locked, resolved.setting.choices)
        self._counters = self.locked.counters(self.method.perf_counters)
        self._needs_count = SIMULATED in self.method.counters
        self._same_work = SameWork()
        self._outputs = OutputCollector(self.locked, resolved.outputs, output_store)
        self._profiles = Profiles(output_store)
        self._contents = output_store
        #: For a finalist of `tune`: gives what its plan launched, from the outcome of a run.
        self._launches_of: Callable[[Outcome], Launches] | None = None
        self._launches: Launches | None = None
        #: Whether its timed runs have ended, and it keeps its folder for `take_profiles`.
        self._is_profile_due = False
        self._maker = PointMaker(bound, resolved, self.uid, self.counted, self._conditions, self._outputs)
        self._warmups_left = self.method.warmup
        #: The seconds that the latest run took by itself, and with all that ckflow does around one.
        self._run_s = self._turn_s = 0.0
        self._shares_runs = False
        self._input_versions = bound.reads.input_versions(resolved.given)
        self._seen: list[Seen] = []
        #: Digests of what the runs printed and reported. Two are enough to show that it varies.
        self._printed: set[str] = set()
        self._exact: set[str] = set()
        self._was_observed = False
        self._folder = WorkingFolder(self.locked.stopwatch.scratch, {})
        self._built: Built | None = None
        self._reads: Reads | None = None

    @property
    def samples(self) -> Samples:
        return self.counted.samples

    @property
    def runs(self) -> int:
        return self.samples.runs

    @contextlib.contextmanager
    def catching_failure(self) -> Iterator[None]:
        """A PointError ends this measurement, and the sweep goes on."""
        try:
            yield
        except PointError as failure:
            self.failure, self.stopped = failure, "failure"

    def advance(self, at_most: int = 1 << 30) -> None:
        """Take the next batch of runs, building and preparing first if this is the first."""
        with self.catching_failure():
            driver = self._ready_driver()
            job = dataclasses.replace(driver.job, counters=self._counters.events)
            self.cool_down()
            if driver.is_observed and self._warmups_left and not self._was_observed:
                self._warm_up_observed(driver, job)
                job = dataclasses.replace(job, words=driver.job.words)  # that run may have changed them
            if build := self.resolved.given.build:
                build.check_still_there({path for seen in self._seen for path in seen.opened - seen.made.keys()})
            if self._needs_count:
                self._count_instructions(driver)
            count, budget_s = next_batch(self.method, self.runs, self.counted.spent_s)
            count = self._warmups_left + min(count, at_most)
            if self.resolved.outputs or (driver.leaves_files and self.bound.hooks.has("check")):
                count = 1
            if self.resolved.outputs:
                self._outputs.before_run(job.folder)
            self._take_batch(driver, job, count, budget_s)
            self._same_work.check()
            self._decide()
        if self.stopped:
            self.stop(self.stopped)
        self.on_advance()

    def _count_instructions(self, driver: Driver) -> None:
        """It follows the first warm-up run, which fills any cache and shows which variables the command uses."""
        if not driver.is_observed:
            raise InputError(
                f"{SIMULATED} cannot go with an OpenCL plan, which picks its own number of launches.",
                "Leave it out of --counters.",
            )
        unset = []
        if not any(seen.problems for seen in self._seen):
            unset = unused_variables(self.locked.tracker.inspector.environment, self.reads().variables)
            self._reads = None  # the timed runs may yet change an input
        valgrind = counting_deps(self.locked, self.method)[VALGRIND]
        counter = InstructionCounter(self.locked, valgrind, self._conditions.run, self._same_work)
        self.samples.set_simulated(counter.counts(driver.job, unset))
        self._warnings += counter.warnings
        self._needs_count = False

    def _take_batch(self, driver: Driver, job: Job, count: int, budget_s: float) -> None:
        started = time.monotonic()
        with step(self._batch_title(count), is_timed=self.locked.link.transport.is_local) as shown:
            if not self.method.interleave and (left_s := self.seconds_left()):
                shown.expect(left_s, is_limit=not self.method.repetitions)
            runs = self._conditions.run(job, count, budget_s)
        for run in runs:
            self._judge(driver, run)
        if runs:
            self._run_s = sum(run.wall_s for run in runs) / len(runs)
            self._turn_s = (time.monotonic() - started) / len(runs)

    def _batch_title(self, count: int) -> str:
        """The target takes a batch on its own, so ckflow cannot say which of its runs is going on."""
        first, last = self.runs + 1, self.runs + count - self._warmups_left
        if last < first:
            return "warming up"
        title = f"run {first}" if first == last else f"runs {first} to {last}"
        return f"{title} of {self.method.repetitions}" if self.method.repetitions else title

    def seconds_left(self) -> float | None:
        """The most that its other runs should take, at the pace of the latest. None before the first."""
        if self.stopped:
            return 0
        if not self._turn_s:
            return None
        return self._turn_s * (
            self._warmups_left + most_runs_left(self.method, self.runs, self.counted.spent_s, self._run_s)
        )

    def stop(self, reason: str) -> None:
        """End the measurement, after its last timed run."""
        self.stopped = reason
        if self._driver:
            self._outputs.collect()  # now, before another run writes in the folder
            if not self.failure:
                self._observe_again_if_unsteady(self._driver.job)
            if self.method.interleave:  # another point's hooks or runs may have overwritten what it reads
                for seen in self._seen:
                    self.locked.tracker.note_changes_since(seen)
                self._reads = None
        self._is_profile_due = self.method.profile and not self.failure and bool(self._driver)
        if not self._is_profile_due:
            self._clean_up()
        elif not self.method.interleave:  # where points take turns, these runs would come between timed ones
            self.take_profiles()

    def take_profiles(self) -> None:
        """Take the profiles that are still due, and then give back the point's folder."""
        if not self._is_profile_due:
            return
        self._is_profile_due = False
        if self.save:  # hours of a duration must outlast an interruption of these runs
            self.save(self.point())
        assert self._driver
        try:
            if not self.bound.folders.take_turn(self._folder, self.uid):
                self._driver = self._prepare()
        except PointError as failure:
            self._profiles.lacks(f"the point could not be prepared again: {failure.message}. Leave out --interleave.")
        else:
            self._profile(self._driver)
        self._clean_up()

    def _profile(self, driver: Driver) -> None:
        """Keep the profiles that the hooks and a plan give, and profile the command if it is no harness."""
        profiles, max_time_s = self._profiles, self.method.max_time
        for profile in self.trial.profiles.values():
            profiles.add(profile)
        takers = dict(self.trial.later_profiles)
        # A harness runs for a set time however fast its work is, so a slowdown would not show in its functions.
        is_harness = bool(takers) or isinstance(driver, PlanDriver)
        if isinstance(driver, PlanDriver) and KERNELS not in profiles.hashes:
            takers.setdefault(KERNELS, driver.profile)
        rounds, _ = rounds_and_runs(self._run_s or max_time_s, max_time_s)
        for kind, take in takers.items():
            with profiles.warning_of_trouble(kind):
                profiles.add(take(rounds))
        if self._single_test:
            if not profiles.hashes:
                profiles.lacks(f"{self._single_test.name} decides its own length. Profile the program without it.")
        elif not is_harness:
            self._profile_command(driver.job)
        if not profiles.hashes and not profiles.warnings:
            profiles.lacks("no profiler suits this program. Its hooks can give one to trial.add_profile.")

    def _profile_command(self, job: Job) -> None:
        run_s = self._run_s or self._conditions.run(job)[0].wall_s  # a duration with no warm-up has not shown it
        rounds, runs = rounds_and_runs(run_s, self.method.max_time)
        Profiling(self.trial, self._conditions).take(job, rounds, runs, self._profiles)

    def _clean_up(self) -> None:
        if self._driver:
            self._driver.clean_up()
        self._leave()

    def fresh_reads(self) -> Reads | None:
        """What one untimed run reads now. Raises PointError if it fails.

        None for an OpenCL plan, which is not observed, and where a `prepare` hook would do all its work again.
        """
        if self.bound.hooks.has("prepare") or self.bound.hooks.has("steps") or not self.method.warmup:
            return None
        try:
            driver = self._ready_driver()
            self._warm_up_observed(driver, driver.job)
            self._observe_again_if_unsteady(driver.job)
        finally:
            self._leave()
        return self.reads()

    def _leave(self) -> None:
        self.bound.folders.give_back(self._folder, self.uid)
        if any(seen.left for seen in self._seen):
            self.bound.shared_files().save(self.resolved.owner, self._seen, self.reads().variables)

    def _ready_driver(self) -> Driver:
        """Prepare before the first run, and again in a new copy if another point has changed the shared one."""
        if self._driver and not self.bound.folders.take_turn(self._folder, self.uid):
            self._driver, self._seen, self._was_observed, self._reads = None, [], False, None
            self._warmups_left = self.method.warmup
        self._driver = self._driver or self._prepare()
        return self._driver

    def _warm_up_observed(self, driver: Driver, job: Job) -> None:
        """Take the first warm-up run, and note what it reads."""
        self._was_observed = True
        if self.resolved.outputs:
            self._outputs.before_run(job.folder)  # in case it fails, and so is the last run
        run, seen = self._observe(job)
        self._run_s = self._turn_s = run.wall_s
        # A command such as make may have taken what another commit built elsewhere for up to date, so it runs again.
        if self.resolved.given.build and self.bound.folders.renew_if_times_count(self._folder.path, seen):
            first, (run, seen) = seen, self._observe(job)
            seen.add_uses_of(first)
        self._seen.append(seen)
        self._withdraw_build_if_changed(seen)
        self._maker.left_by_earlier |= self.bound.shared_files().used_by(self.resolved.owner, seen)
        try:
            self._judge(driver, run)
        except PointError:
            if run.was_repeated or run.timed_out:
                raise
            self._judge(driver, self._conditions.run(job)[0])  # observing may be to blame, so it does not decide
            seen.problems.append(FAILED_WHEN_OBSERVED)
        self._check_libraries(run, seen)
        if not seen.is_steady:
            self._printed.clear()  # later runs may rightly print something else
            self._exact.clear()

    def _check_libraries(self, run: Run, seen: Seen) -> None:
        built, host_folder = self._built, self.program.folder / self.program.subfolder
        loaded = LoadedLibraries(seen, self.locked.link, self.resolved.given.inputs)
        self._warnings += loaded.check_missed(self._folder.path, host_folder, built.needed_libraries if built else ())
        self._warnings += loaded.passed_over(built.made_libraries if built else ())
        self._warnings += preload_warnings(run.log)

    def _withdraw_build_if_changed(self, seen: Seen) -> None:
        """A binary that knows its own folder may keep a cache there, which is for this point alone."""
        if self._built and self.bound.builder and self.resolved.recipe:
            kept = [path for path in seen.used & seen.updated if not is_bytecode(path)]
            if in_build := [path for path in kept if path.startswith(f"{self._built.folder}/")]:
                self.bound.builder.withdraw(self.resolved.recipe, min(in_build))

    def _observe_again_if_unsteady(self, job: Job) -> None:
        """A warm-up run that changed what it looked at, such as a cache, did not read what later runs do.

        One more run shows that. It follows the timed runs, so that it cannot change their results.
        """
        if self._was_observed and not (first := self._seen[-1]).is_steady and not first.problems:
            run, seen = self._observe(job, first)
            if run.failure():
                first.problems.append(FAILED_WHEN_OBSERVED)
            else:
                self._seen[-1] = seen
                self._note_printed(run)
            self._reads = None

    def _observe(self, job: Job, earlier: Seen | None = None) -> tuple[Run, Seen]:
        with step("an untimed run"):
            (run,) = self._conditions.run(dataclasses.replace(job, observe=True))
        assert run.observation
        return run, self.locked.tracker.see(run.observation, earlier)

    def _judge(self, driver: Driver, run: Run) -> None:
        reported, output = driver.parse(run)
        self._take(run, reported, output, self._built_in_values(run))
        self._note_printed(run)
        self._same_work.add_ordinary(run)

    def _built_in_values(self, run: Run) -> Values:
        self._warnings.extend(self._counters.warnings(run.counters))
        of_process = {} if self._single_test else built_in_values(run)
        return of_process | self._counters.values(run.counters)

    def _note_printed(self, run: Run) -> None:
        if len(self._printed) < 2:
            self._printed.add(hash_of(run.log_hex, run.result_hex)[:8])

    def take_shared_run(self, run: Run, output: Output) -> None:
        """Count a run of a process that measured others too. Its own time, memory and energy belong to none."""
        self._shares_runs = True
        if self.resolved.outputs:
            self._warnings.append("no output: it shared a process with other points. Measure it with `ckflow run`.")
        self._warnings += output.outcome.warnings()
        self._take(run, {}, output, {})
        self._decide()

    def cool_down(self) -> None:
        if self.method.cool_to and (not self.runs or self.method.interleave):
            self._conditions.cool_to(self.method.cool_to)

    def new_trial(self, folder: str) -> Trial:
        """Make what the hooks are given from here on."""
        setting = self.resolved.setting
        program_hash = hash_of(ascii([self.program.name, str(self.program.typed_in), self.program.chosen_commit]))
        self.trial = Trial(
            choices=setting.choices,
            deps=setting.deps,
            available=setting.available,
            note=setting.note,
            details=self.details,
            inputs=setting.inputs,
            opened=setting.opened,
            single_test=setting.single_test,
            locked=self.locked,
            folder=folder,
            timeout_s=self.timeout_s,
            duration_s=self.method.duration,
            is_profiled=self.method.profile,
            run_job=self._run,
            before_using_target=self._before_using_target,
            run_default_build=self._run_default_build,
            find_problem_key=lambda: self.bound.problem_key(self.resolved),
            plugins=self.resolved.source.plugins,
            outputs=self.resolved.outputs,
            energy_of=self._conditions.energy_of,
            energy_lacks_gpu=self._conditions.energy_lacks_gpu,
            warnings=self._warnings,
            cache_name=f"for_{program_hash[:12]}",
        )
        return self.trial

    def note_plan(self, plan: "Plan") -> None:
        """Have a finalist keep what its plan launches, so that a winner is shipped just as it was measured."""
        if self.method.purpose == "contest" and not self._launches:
            from ckflow.opencl.launches import launch_reader

            self._launches_of = launch_reader(plan)

    def _prepare(self) -> Driver:
        built = self._built = self.bound.build(self.resolved)
        hooks, inputs = self.bound.hooks, self.resolved.given.inputs
        if self.program.command:
            copied = [given for given in inputs if given.origin != "library"]
            self._folder = self.bound.folders.get(built, copied, self.uid)
        folder = self._folder
        trial = self.new_trial(folder.path)
        if self.program.command:
            trial.input_libraries = send_libraries(inputs, trial.locked.link)
            trial.warnings += left_on_the_host(inputs, trial.locked.link)
        if built:
            trial.libraries = built.libraries
            trial.built_libraries = tuple(f"{folder.path}/{name}" for name in built.first_folders)
            trial.metrics["build_s"] = built.seconds
        if built and built.binary:
            trial.metrics["binary_bytes"] = built.binary_bytes
        plan = hooks.call("prepare", trial)
        if hooks.has("steps"):
            plan = plan_of_steps(hooks, trial)
        if not plan and not self.program.command and not trial.command:
            raise InputError(
                f"{self.program.name} has no run command, and its prepare hook gives neither one nor a plan."
            )
        if plan:
            self.note_plan(plan)
        driver: Driver = (
            PlanDriver(plan, trial, self.program)
            if plan
            else self.command_driver(self.program, trial, built, folder.moved)
        )
        trial.run_folder = driver.job.folder
        self.samples.has_wall_time = driver.has_wall_time and not self._single_test
        self.unchecked = driver.unchecked
        return driver

    def _run_default_build(self) -> Output:
        if not self.program.command and not self.trial.command:
            raise InputError("run_default_build needs a program with a run command.")
        built = self.bound.default_build(self.resolved)
        trial = dataclasses.replace(self.trial, libraries=built.libraries if built else "")
        if built:  # the working folder holds another build's libraries
            start = f"{built.folder}/{self.bound.sources.subfolder}"
            trial.built_libraries = tuple(f"{start}/{name}" for name in built.first_folders)
        run = self._run(CommandDriver(self.program, trial, built, self._folder.moved).job)
        if failure := run.failure():
            raise failure
        return trial.output_of(run)

    def _run(self, job: Job) -> Run:
        """One untimed run for a hook."""
        self._before_using_target()
        if not job.observe:
            return self._conditions.run(job)[0]
        run, seen = self._observe(job)
        self._seen.append(seen)
        return run

    def _take(self, run: Run, reported: dict[str, Any], output: Output, built_in: Values) -> None:
        values = self._values_of(run, reported | self._check(output), output, built_in)
        self._require_metrics(values, run.log_end)
        self._count_run(run, values)

    def _values_of(self, run: Run, reported: dict[str, Any], output: Output, built_in: Values) -> Values:
        values = checked_values(reported, run.log_end)
        if self._launches_of:
            self._launches, self._launches_of = self._launches_of(output.outcome), None
        if self._driver:
            self._driver.confirm(output, values)
        once = checked_values(self.trial.metrics, run.log_end)
        for name in [name for name in once if name in values]:
            values[f"reported_{name}"] = values.pop(name)
            self._warnings.append(f"two figures: {name} is measured once, so that of the runs is reported_{name}.")
        # A program may count its own cycles.
        values |= {f"reported_{name}": values[name] for name in built_in if name in values}
        if SIMULATED in values and SIMULATED in self.method.counters:
            values[f"reported_{SIMULATED}"] = values.pop(SIMULATED)
        values |= built_in
        metrics = with_exact(self.program.metrics, self.method.exact)
        exact = {name: values.get(name) for name, metric in metrics.items() if metric.exact}
        if exact and len(self._exact) < 2:
            self._exact.add(hash_of(ascii(exact))[:8])
        self.samples.set_once(once)
        return values

    def _check(self, output: Output) -> dict[str, Any]:
        return self.bound.hooks.call("check", self.trial, output) or {}

    def _before_using_target(self) -> None:
        """Called when a hook is about to use the target."""

    def _require_metrics(self, values: Values, log_end: str) -> None:
        metrics = with_exact(self.program.metrics, self.method.exact)
        if self._single_test:
            metrics = {self._single_test.metric: Metric()}
        for name, metric in metrics.items():
            if name not in values and name not in self.trial.metrics and not metric.optional:
                raise missing_metric(name, metric, log_end)

    def _count_run(self, run: Run, values: Values) -> bool:
        """False for a warm-up run, which is discarded."""
        if self._warmups_left:
            self._warmups_left -= 1
            return False
        is_cold = not self.method.warmup and not self.counted.starts
        self.counted.add(run, values, self._conditions.readings(run), is_cold=is_cold)
        return True

    def _decide(self) -> None:
        if self.runs:
            self.stopped = reason_to_stop(self.method, self.samples.watched(), self.counted.spent_s)

    def reads(self) -> Reads:
        """What the point read. It is recorded once for each observed run, as that is slow."""
        if self._reads is None:
            runs, first_word = list(self._seen), ""
            if self._driver and self._driver.is_observed:
                first_word = self._driver.job.words[0]
                if not self._was_observed and not (self._single_test and runs):
                    runs.append(_NOT_OBSERVED)
            self._reads = self.bound.reads.record(self.resolved.given, runs, self._input_versions, first_word)
            self._reads.unchecked += self.unchecked
            self.bound.reads.note_own_files(self._reads, self.resolved.given, runs, self._folder.path)
        assert self._reads.context
        self._reads.context.printed = min(self._printed) if len(self._printed) == 1 and self._was_observed else ""
        self._reads.context.exact = min(self._exact) if len(self._exact) == 1 and self._was_observed else ""
        return self._reads

    def points(self) -> list[Point]:
        """The points as they stand."""
        return [self.point()]

    def point(self) -> Point:
        """A failed point keeps no figures, so none can be ranked."""
        point = self._point_without_figures()
        if not self.failure:
            self._maker.add_figures(point, self.samples, self._energies(), self.stopped)
            point = self._profiles.listed_in(point)
            if self._launches:
                point.source.launches = self._contents.add(msgspec.json.encode(self._launches))
            for winner in self.resolved.setting.applied_winners:
                point.warnings.extend(winner.doubts(self.program, point.characteristics))
        return storable(point, self.details)

    def _energies(self) -> Values:
        if self._shares_runs or self._single_test:
            return {}
        return self._conditions.findings(self.counted.readings).metrics

    def _point_without_figures(self) -> Point:
        return self._maker.without_figures(self.reads(), self._warnings, self.failure, self.stopped)
