"""The best of an experiment's points, as a DataFrame."""

import pandas as pd

from ckflow.analysis.entrants import Entrants
from ckflow.analysis.ranking import stated_objectives
from ckflow.analysis.rows import Rows
from ckflow.api.calls import public
from ckflow.api.frames import series_of
from ckflow.api.sweeps import Names
from ckflow.report.text.rankings import best_ranking
from ckflow.store.experiments import Store
from ckflow.sweep.request import listed
from ckflow.util.errors import InputError
from ckflow.util.workspace import Workspace


@public
def best(
    name: str | None = None,
    *,
    minimize: Names = (),
    maximize: Names = (),
    where: Names = (),
    per: Names | None = None,
    tolerance: float = 2,
) -> pd.DataFrame:
    """The best points of an experiment, by default the latest, as `ckflow show experiment best` lists them.

    Each problem's winner comes first. `attrs["left_out"]` has the ids of the points that are not ranked, by the reason.

        ckflow.best("runtimes", where="top1 >= 0.6").iloc[0].runtime
    """
    stated = stated_objectives(listed(minimize), listed(maximize))
    if len(stated) > 1:
        raise InputError("best takes one objective.")
    if not tolerance >= 0:
        raise InputError("tolerance is a percentage of 0 or more.")
    experiment = Store(Workspace.find()).open(name)
    entrants = Entrants(Rows(experiment.points()))
    keys = None if per is None else [key for key in listed(per) if key]
    ranking = best_ranking(entrants, listed(where), stated, keys, tolerance)
    ranking.warn_of_left_out()
    table = ranking.table(entrants.rows.only(ranking.points), experiment.name, (), for_programs=True)
    frame = pd.DataFrame({column.key: series_of(column.values) for column in table.columns})
    left_out = {reason: [point.uid for point in points] for reason, points in ranking.left_out.items()}
    frame.attrs.update(experiment=experiment.name, left_out=left_out)
    return frame
