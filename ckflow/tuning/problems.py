"""What `tune` searches: a sweep taken apart into problems, each with its space and its default."""

import dataclasses
import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from ckflow.analysis.ranking import Objective
from ckflow.analysis.stats.summary import split_tail
from ckflow.measure.compiler_flags import flags_problem, is_left_open
from ckflow.measure.hooks import Hooks
from ckflow.measure.metrics import BUILT_IN, counter_metrics
from ckflow.measure.trial import Setting
from ckflow.schema.choices import AUTO, CONDITIONS, FLAGS
from ckflow.schema.method import SIMULATED
from ckflow.schema.program import Program
from ckflow.schema.timeline import SLOWS_AFTER, START, SUSTAINED
from ckflow.schema.values import Config, Scalar
from ckflow.sweep.sweep import Axes, Sweep
from ckflow.tuning.space import Space
from ckflow.util.errors import InputError, did_you_mean


@dataclass(frozen=True)
class Problem:
    """One thing to tune, such as a matrix product of one shape."""

    #: The choices that are not searched, such as a shape.
    fixed: dict[str, Scalar]
    space: Space
    #: The whole configuration that a winner has to beat. None if the constraints forbid it.
    default: Config | None
    #: The program's `select` hook, which may change or drop choices.
    select: Callable[[Config], Config] | None = None
    #: Whether the space is that of the compiler's flags, which is known only once the compiler has been asked.
    searches_flags: bool = False
    #: The values that the user gave for choices that are searched.
    given: Axes = dataclasses.field(default_factory=dict)

    def outside(self, config: Config) -> Config:
        """The choices of a configuration that have none of their given values. One that `select` dropped has all."""
        has = {name: config.get(name, AUTO) for name in self.given if name in config or not self.select}
        return {name: value for name, value in has.items() if value not in self.given[name]}

    @property
    def stated(self) -> dict[str, Scalar]:
        """The choices that its winner is kept under."""
        if self.searches_flags and self.default:
            return flags_problem(self.default)
        return without_conditions(self.fixed)

    @property
    def leaves_flags_open(self) -> bool:
        """Whether its candidates name no compiler flags of their own."""
        return all(map(is_left_open, self.space.axes.get(FLAGS) or [self.fixed.get(FLAGS, AUTO)]))

    def config(self, settings: Config) -> Config:
        config = {**self.fixed, **settings}
        return self.select(config) if self.select else config

    def settings(self, config: Config) -> Config | None:
        """The searched part of a stored point's choices, if it has all of it."""
        if self.select or config.keys() >= self.space.axes.keys():
            return _searched_part(config, self.space.axes)
        return None


def without_conditions(config: Config) -> dict[str, Scalar]:
    """A winner serves at every clock and on every cluster."""
    return {name: value for name, value in config.items() if name not in CONDITIONS}


def _searched_part(config: Config, axes: Mapping[str, Sequence[Scalar]]) -> Config:
    """A choice that `select` dropped has no effect, so its first value stands for all."""
    return {name: config.get(name, values[0]) for name, values in axes.items()}


def objectives_for(
    program: Program, stated: Sequence[Objective], *, has_duration: bool = False, is_counted: bool = False
) -> list[Objective]:
    """By default, the points' first metric that has a direction. With a duration, what lasts of it."""
    known = {**counter_metrics([SIMULATED] if is_counted else []), **program.metrics, **BUILT_IN}
    name, first = next((name, metric) for name, metric in known.items() if metric.better)
    of_timeline = [SLOWS_AFTER, *(metric + ending for metric in known for ending in (START, SUSTAINED))]
    names = [*known, *of_timeline] if has_duration else [*known]
    for objective in stated:
        if objective.metric in names or split_tail(objective.metric)[0] in known:
            continue
        if objective.metric in of_timeline:
            raise InputError(f"{objective.metric} comes from a timeline.", "Add --duration, such as --duration 1m.")
        # A program may also write metrics that it does not declare, so only a near miss is refused.
        metric = objective.metric.removesuffix(START).removesuffix(SUSTAINED) if has_duration else objective.metric
        if hint := did_you_mean(metric, known):
            raise InputError(f"{program.name} has no metric '{objective.metric}'.{hint}")
    if has_duration and not first.exact:
        name += SUSTAINED
    return list(stated) or [Objective(name, 1 if first.better == "lower" else -1)]


def split_case(sweep: Sweep, case: Axes, *, conditions_are_fixed: bool) -> tuple[list[dict[str, Scalar]], Axes]:
    """Each problem's fixed choices, and the values given for the others."""
    choices = sweep.program.choices
    is_fixed = {name: not choices[name].tune if name in choices else conditions_are_fixed for name in case}
    stating = {name: values for name, values in case.items() if is_fixed[name]}
    defaults = {name: value for name, value in sweep.program.defaults().items() if not choices[name].tune}
    alone = dataclasses.replace(sweep, cases=[stating], constraints=[], select=dict)
    fixed = [{name: config[name] for name in defaults | stating} for config in alone.configs()]
    return fixed, {name: values for name, values in case.items() if not is_fixed[name]}


def problems_of(sweep: Sweep, hooks: Hooks, setting_of: Callable[[Config], Setting]) -> list[Problem]:
    """The problems of all a sweep's cases. `setting_of` resolves a configuration on the target."""
    has_own_space = hooks.has("search_space")
    problems = []
    for case in sweep.cases:
        if _searches_flags(sweep.program, case, has_own_space=has_own_space):
            problems += _flag_problems(sweep, case, selects=hooks.has("select"))
            continue
        stated, given = split_case(sweep, case, conditions_are_fixed=has_own_space)
        for fixed in stated:
            if has_own_space:
                problems.append(_own_problem(sweep, hooks, setting_of(sweep.program.defaults() | fixed), fixed, given))
            else:
                problems.append(_plain_problem(sweep, fixed, given, selects=hooks.has("select")))
    if len({frozenset(problem.fixed.items()) for problem in problems}) < len(problems):
        raise InputError(
            "for tune, each case must state a different problem.",
            "To try listed configurations, use `ckflow run` and then `ckflow show experiment best`.",
        )
    has_work = any(problem.searches_flags or problem.space.size > 1 for problem in problems)
    if not has_work and not sweep.program.live_hooks:
        fix = "Give a choice several values: -s KEY=1..64"
        if sweep.program.takes_compiler_flags:
            fix += ". Or search the compiler's flags: -s flags=auto"
        elif sweep.program.build:
            fix += """. To search the compiler's flags, declare the choice flags and add build: {flags: ["{flags}"]}"""
        if len(problems) > 1:
            fix += ". Those that have several now state problems, which are not searched: `ckflow run` compares them."
        raise InputError(f"{sweep.program.name} has nothing to tune.", fix)
    return problems


def _searches_flags(program: Program, case: Axes, *, has_own_space: bool) -> bool:
    """The compiler's flags are searched on request, or if there is nothing else to search."""
    if not program.takes_compiler_flags:
        return False
    if FLAGS in case:
        return list(case[FLAGS]) == [AUTO]
    if has_own_space or not program.choices[FLAGS].tune or program.choices[FLAGS].values:
        return False
    for name, choice in (CONDITIONS | program.choices).items():
        values = case.get(name, () if name in CONDITIONS else choice.values)
        if choice.tune and len(values) > 1:
            return False
    return True


def _flag_problems(sweep: Sweep, case: Axes, *, selects: bool) -> list[Problem]:
    """Each configuration of the other choices is a problem."""
    others = {name: values for name, values in case.items() if name != FLAGS}
    problems = []
    for config in dataclasses.replace(sweep, cases=[others]).configs():
        fixed = {name: value for name, value in config.items() if name != FLAGS}
        space = Space({}, sweep.admit)
        problems.append(Problem(fixed, space, config, sweep.select if selects else None, searches_flags=True))
    return problems


def _plain_problem(sweep: Sweep, fixed: dict[str, Scalar], given: Axes, *, selects: bool) -> Problem:
    defaults = sweep.program.defaults()
    listed = {
        name: choice.values or [defaults[name]] for name, choice in sweep.program.choices.items() if name in defaults
    }
    axes = {name: values for name, values in (listed | given).items() if name not in fixed}
    start = {
        name: defaults[name] if name in defaults and len(values) > 1 else values[0] for name, values in axes.items()
    }

    def admit(settings: Config) -> Config | None:
        config = sweep.admit({**fixed, **settings})
        return None if config is None else _searched_part(config, axes)

    default = sweep.admit({**fixed, **start})
    return Problem(fixed, Space(axes, admit), default, sweep.select if selects else None, given=given)


def _own_problem(sweep: Sweep, hooks: Hooks, setting: Setting, fixed: dict[str, Scalar], given: Axes) -> Problem:
    """The program's hook knows which values suit the device. Values given with -s replace its own."""
    default = sweep.program.defaults() | fixed
    # Which values suit the other choices may depend on one that was given a single value.
    single = {name: values[0] for name, values in given.items() if len(values) == 1}
    setting = dataclasses.replace(setting, choices=setting.choices | single)
    own: Space = hooks.call("search_space", setting)
    fixed = {name: value for name, value in setting.choices.items() if name in fixed or name in CONDITIONS}

    def admit(settings: Config) -> Config | None:
        admitted = own.admit(settings)
        return admitted if admitted and sweep.allows({**default, **admitted}) else None

    if unknown := sorted(given.keys() - own.axes.keys()):
        raise InputError(f"{unknown[0]} has no effect on this problem, so it cannot be tuned.")
    starts = []
    for start in itertools.islice(own.starts, 50):
        replaced = {name: values[0] for name, values in given.items() if start[name] not in values}
        starts.append({**start, **replaced})
    return Problem(fixed, Space({**own.axes, **given}, admit, starts), default, given=given)
