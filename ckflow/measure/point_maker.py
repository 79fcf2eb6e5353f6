"""Making the point of a measurement from its runs."""

from collections.abc import Sequence

import msgspec

from ckflow.analysis.stats.summary import summarise, tail_of, too_few_values
from ckflow.analysis.stats.warnings import busy_warnings, noise_warnings, precision_warnings
from ckflow.analysis.stats.within_runs import within_run_warnings
from ckflow.board import nvidia
from ckflow.measure.bound_program import BoundProgram, ResolvedConfig
from ckflow.measure.conditions import Conditions
from ckflow.measure.counted import CountedRuns
from ckflow.measure.outputs import OutputCollector
from ckflow.measure.samples import Samples, Values
from ckflow.reuse.shared_files import Left, shared_file_warnings
from ckflow.schema.advice import given_flags, with_advice
from ckflow.schema.point import INTERRUPTED, LONG_OUTPUT, Point
from ckflow.schema.point_parts import Outputs
from ckflow.schema.program import Metric
from ckflow.schema.reads import Reads, name_some
from ckflow.util.errors import PointError
from ckflow.util.notices import note_once, without_colour
from ckflow.util.privacy import public_text


class PointMaker:
    """Gives a new point each time, from the runs that were counted until then."""

    def __init__(
        self,
        bound: BoundProgram,
        resolved: ResolvedConfig,
        uid: str,
        counted: CountedRuns,
        conditions: Conditions,
        outputs: OutputCollector,
    ) -> None:
        self.bound, self.resolved, self.counted = bound, resolved, counted
        self.program, self.locked, self.method = bound.program, bound.locked, resolved.method
        self._uid, self._conditions, self._outputs = uid, conditions, outputs
        self._given_flags = given_flags(self.method, resolved.setting.choices, again=bound.again)
        #: The files that its runs used, and that another point had left.
        self.left_by_earlier: dict[str, Left] = {}

    def without_figures(self, reads: Reads, warnings: Sequence[str], failure: PointError | None, stopped: str) -> Point:
        """The point's status, source, conditions and warnings."""
        found = self._conditions.findings(self.counted.readings)
        blank = self.bound.blank_point(self.resolved)
        point = msgspec.structs.replace(
            blank,
            uid=self._uid,
            status=failure.status if failure else "ok",
            message=public_text(without_colour(failure.message)) if failure else "",
            log=public_text(without_colour(failure.log)[-2000:]) if failure else "",
            source=msgspec.structs.replace(blank.source, reads=reads),
            conditions=found.conditions | self._conditions.of_each_run(self.counted.starts, self.counted.readings),
            warnings=[public_text(str(warning)) for warning in dict.fromkeys(warnings)],
        )
        point.conditions.update(self.counted.paging.conditions())
        point.warnings.extend(self.counted.paging.warnings())
        point.source.build_reads = self.bound.reads.build_reads(self.resolved.given)
        if point.source.outputs:
            point.source.outputs = Outputs(point.source.outputs.globs, self._outputs.files)
            point.warnings.extend(self._outputs.warnings)
        point.warnings.extend(found.doubts)
        if stopped and not self.method.purpose:
            for note in found.notes:
                note_once(note)
        if found.warnings:
            advice = with_advice("Cool the board, or lower its clock.", self._given_flags, {"--cool-to": ""})
            if all(nvidia.AT_POWER_LIMIT in sign for sign in found.warnings):
                advice = "Its clock then depends on the work. For a steady one, lock it lower with nvidia-smi."
            point.warnings.append(f"throttled: {'; '.join(found.warnings)}. {advice}")
        is_local = self.bound.locked.link.transport.is_local
        point.warnings.extend(
            map(public_text, self.bound.sources.warnings(self.resolved.setting.inputs, is_local=is_local))
        )
        point.warnings.extend(self.bound.reads.warnings(self.resolved.given, reads))
        variables = reads.variables
        point.warnings.extend(shared_file_warnings("it", self.left_by_earlier, self.resolved.owner, variables))
        return point

    def _add_tails(self, point: Point, metric: str) -> list[str]:
        """Store the tails that the program asks for, and give their names."""
        names = []
        for tail in self.program.metrics.get(metric, Metric()).tails:
            name = f"{metric}_{tail}"
            if figure := tail_of(point.characteristics[metric], tail):
                point.characteristics[name] = figure
                names.append(name)
            elif not self.method.purpose:
                point.warnings.append(f"too few values: {too_few_values(name, self._given_flags)}")
        return names

    def add_figures(self, point: Point, samples: Samples, energies: Values, stopped: str) -> None:
        """Add the figures, and the warnings about them. `stopped` is empty if the point is unfinished."""
        point.characteristics.update(samples.characteristics())
        for name, joules in energies.items():
            point.characteristics[name] = summarise(Metric("J", "lower"), [[run] for run in joules])
        main = []
        for name in samples.main_metrics():
            main.append(name)
            if self.counted.has_single_values:
                main += self._add_tails(point, name)
        main += [name for name in ("energy_j", nvidia.ENERGY) if name in energies]
        point.method.stopped, point.method.main = stopped or INTERRUPTED, main
        if self.counted.log_is_cut and any(metric.pattern for metric in self.program.metrics.values()):
            point.warnings.append(f"{LONG_OUTPUT}. Print less, or use $CKFLOW_RESULT.")
        watched = samples.watched()
        for name, figure in point.characteristics.items():
            if len(figure.digits) > 1:  # its samples may look equal
                point.warnings.append(f"not exact: the runs differ in {name}, with {name_some(figure.digits)[:200]}.")
            elif name in self.method.exact and not figure.exact:
                point.warnings.append(f"not exact: the runs differ in {name}, so it is judged as a noisy figure.")
        if not self.method.duration:  # its timeline says how the figure changed
            point.warnings.extend(noise_warnings(watched, self._given_flags))
            alike = [name for name in main if self.program.metrics.get(name, Metric()).same_work]
            if not point.source.results:  # a suite's tool orders its own values
                point.warnings.extend(within_run_warnings({name: point.characteristics[name] for name in alike}))
        cpus = self.locked.features["cpu"]["count"]
        point.warnings.extend(
            busy_warnings(self.counted.others_cpu_s, self.counted.spent_s, cpus, self.method.purpose, self._given_flags)
        )
        point.warnings.extend(precision_warnings(watched, self.method, stopped))
