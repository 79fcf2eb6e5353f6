"""Which metrics a comparison judges, and which way is better for each."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from ckflow.analysis.ranking import Objective, objective_for, stated_objectives
from ckflow.analysis.rows import Rows
from ckflow.util.errors import InputError, did_you_mean


@dataclass(frozen=True)
class MetricChoice:
    """The metrics that a user asked for. Each text is a name, a glob, `all`, or several of them with commas between."""

    metrics: Sequence[str] = ()
    minimize: Sequence[str] = ()
    maximize: Sequence[str] = ()

    def objectives(self, rows: Rows) -> list[Objective]:
        """The chosen metrics of these rows. One with no direction is an error if named, and left out if matched."""
        stated = stated_objectives(_expand(self.minimize, rows), _expand(self.maximize, rows))
        signs = {goal.metric: goal.sign for goal in stated}
        named = _terms(self.metrics, rows.metrics)
        found = []
        for name in dict.fromkeys([*_expand(self.metrics, rows), *signs]):
            if name in signs or name in named or rows.metrics[name].better:
                found.append(objective_for(rows, name, signs.get(name, 0)))
        if self.metrics and not found:
            raise InputError(
                f"no metric of {', '.join(self.metrics)} says which way is better.",
                "Say it: --minimize METRIC or --maximize METRIC",
            )
        return found


def _terms(texts: Sequence[str], known: Collection[str]) -> list[str]:
    """A metric's own name is taken whole, whatever commas it holds."""
    terms = []
    for text in texts:
        if text in known:
            terms.append(text)
        else:
            terms += [term.strip() for term in text.split(",") if term.strip()]
    return terms


def _expand(texts: Sequence[str], rows: Rows) -> list[str]:
    known, names = rows.metrics, []
    for term in _terms(texts, known):
        if term in rows.with_tails:
            matches = [term]
        elif term == "all":
            # A build is timed once, or comes from the cache, so its time would fail a gate by chance.
            matches = [name for name in known if name != "build_s"]
        else:
            matches = [name for name in known if fnmatchcase(name, term)]
        if not matches:
            raise InputError(
                f"these points have no metric '{term}'.{did_you_mean(term, known)}",
                f"They have: {', '.join(known) or 'none, because none is ok'}",
            )
        names += matches
    return names
