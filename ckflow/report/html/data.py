"""The report's data for one program. Figures, warnings and findings are made here, and the page chooses among them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from ckflow.analysis.context import EDITS, clock_of, free_key
from ckflow.analysis.entrants import Entrants
from ckflow.analysis.history.commits import COMMIT, SHORT_COMMIT
from ckflow.analysis.policy import NO_POLICY, Policy
from ckflow.analysis.ranking import Objective
from ckflow.analysis.rows import Rows, figure
from ckflow.analysis.standings import chosen_objectives, trades_problems, usual_objectives
from ckflow.analysis.stats.scores import is_score_metric
from ckflow.analysis.stats.summary import TAILS, split_tail
from ckflow.report.html.filter_data import filter_data, filter_units, types_by_text
from ckflow.report.html.findings import tuning_data
from ckflow.report.html.history import history_data
from ckflow.report.html.profiles import ProfilesData
from ckflow.report.html.ranking_data import RankingData, figures_data
from ckflow.report.html.timelines import timelines_data
from ckflow.report.text.points import brief_choices
from ckflow.schema.attribution import is_web_address
from ckflow.schema.point import Point, is_failed_suite
from ckflow.schema.values import as_text, sort_key
from ckflow.store.contents import ContentStore
from ckflow.store.outputs import output_files
from ckflow.tuning.results import TuneResult, stored_results

#: More would make a browser slow. The page then has the latest.
MOST_POINTS = 5000
MOST_METRIC_COLUMNS = 4
_STAGES = {"search": "brief trial", "contest": "final round"}
_SIGNS = {"lower": 1, "higher": -1, None: 0}


class Origins:
    """What only whole experiments can tell of a point: where it is from, and what `tune` made of it."""

    def __init__(self, experiments: Mapping[str, Sequence[Point]], contents: Mapping[str, ContentStore]) -> None:
        self.has_several = len(experiments) > 1
        self.experiment: dict[str, str] = {}
        #: What holds a point's profiles, by its id.
        self.contents: dict[str, ContentStore] = {}
        #: By the id of the winner.
        self.tune_results: dict[str, TuneResult] = {}
        for name, points in experiments.items():
            for point in points:
                self.experiment.setdefault(point.uid, name)
                if point.source.profiles:
                    self.contents.setdefault(point.uid, contents[name])
            for result in stored_results(points):
                assert result.winner
                self.tune_results[result.winner.uid] = result
        self.defaults = {result.default.uid for result in self.tune_results.values() if result.default}


def program_data(whole: Rows, origins: Origins, policy: Policy = NO_POLICY) -> dict[str, Any]:
    """All that the page shows of one program's points."""
    entrants = Entrants(whole.only(whole.points[-MOST_POINTS:]), origins.experiment)
    rows, ranking = entrants.rows, RankingData(entrants)
    for_filter = filter_data(rows)
    fields = _fields(rows, origins, [commit["hash"][:SHORT_COMMIT] for commit in for_filter["commits"]])
    varying = [field["key"] for field in fields if len(set(field["codes"])) > 1]
    metrics = _metrics(entrants)
    history = history_data(whole, rows, origins.experiment, [metric["key"] for metric in metrics], policy)

    platforms: dict[tuple[tuple[str, str], ...], int] = {}
    timelines = timelines_data(rows.points)
    profiles = ProfilesData(rows.points, origins.contents)
    points = []
    for point in rows.points:
        data = _point_data(point, rows, origins, metrics) | panel_data(point)
        data |= ranking.of_point(point, list(data["figures"]))
        data["platform"] = platforms.setdefault(tuple(platform_card(point).items()), len(platforms))
        if point.uid in timelines:
            data["timeline"] = timelines[point.uid]
        if point.uid in profiles.of_point:
            data["profiles"] = profiles.of_point[point.uid]
        points.append(data)

    choices = brief_choices(rows, rows.varying_choices())
    # Sources and inputs change with the commit, and so do not make a series of their own.
    lasting = rows.own_keys(key for key in rows.circumstances() if not history or key not in (COMMIT, *EDITS))
    telling = rows.own_keys(rows.telling)
    stages = [field["key"] for field in fields if field["kind"] == "stage"]
    experiment = next(field for field in fields if field["kind"] == "experiment")
    labels = list(dict.fromkeys([*telling, *choices]))
    if _alone_tells_apart(experiment, [field for field in fields if field["key"] in labels]):
        labels.insert(0, experiment["key"])
        if not history:
            lasting.insert(0, experiment["key"])
    columns = [key for key in dict.fromkeys([*telling, *choices, *rows.shown_details(), *stages]) if key in varying]
    if origins.has_several:
        columns.insert(0, experiment["key"])
    return {
        "name": rows.points[0].program,
        "total": len(whole.points),
        "olderFailures": sum(point.status != "ok" for point in whole.points[:-MOST_POINTS]),
        "fields": fields,
        "metrics": metrics,
        "tradeOff": _trade_off(entrants, metrics),
        "circumstances": rows.own_keys(rows.circumstances()),
        "colours": lasting,
        "problem": _problem_keys(entrants),
        "labels": labels,
        "columns": columns,
        "platforms": list(platforms),
        "history": history,
        "frames": profiles.frames(),
        "points": points,
        **for_filter,
        **ranking.of_program(),
    }


def _alone_tells_apart(field: dict[str, Any], others: Sequence[dict[str, Any]]) -> bool:
    """Whether two points differ in a field, and agree in all the others."""
    rows = set(zip(field["codes"], *(other["codes"] for other in others), strict=True))
    return len({row[1:] for row in rows}) < len(rows)


def _point_data(point: Point, rows: Rows, origins: Origins, metrics: Sequence[dict[str, Any]]) -> dict[str, Any]:
    data: dict[str, Any] = {"uid": point.uid, "status": point.status, "created": point.created}
    data["figures"] = figures_data(point, metrics)
    data["warnings"] = rows.warnings(point)
    if point.method.purpose in _STAGES:
        data["stage"] = point.method.purpose
    if is_failed_suite(point):
        data["isFailedSuite"] = True
    if point.uid in origins.defaults:
        data["isDefault"] = True
    if point.uid in origins.tune_results:
        data["decision"] = tuning_data(origins.tune_results[point.uid])
    return data


def _fields(rows: Rows, origins: Origins, commits: Sequence[str]) -> list[dict[str, Any]]:
    """Everything but figures that a point can be chosen by. A choice keeps a name that something else also has."""
    own: dict[str, list[str | None]] = {
        "experiment": [origins.experiment[point.uid] for point in rows.points],
        "status": [point.status for point in rows.points],
        "stage": [_STAGES.get(point.method.purpose) for point in rows.points],
    }
    fields = []
    for key, values in own.items():
        fields.append(_field(free_key(rows.own_key(key), rows.fact_keys()), key, values))
    for key in dict.fromkeys([*rows.own_keys(rows.context_keys), *rows.choices, *rows.fact_keys()]):
        name = rows.own_in(key)
        values = list(map(rows.getter(key), rows.points))
        if key in rows.choices:
            kind = "choice"
        elif name in rows.telling or (name == "library" and name in rows.differing):
            kind = "circumstance"
        else:
            kind = "fact"
        if name == COMMIT:
            values = [value and value[:SHORT_COMMIT] for value in values]
        fields.append(_field(key, kind, values, commits if name == COMMIT else []))
    return [field for field in fields if field["values"]]


def _field(key: str, kind: str, values: Sequence[Any], order: Sequence[str] = ()) -> dict[str, Any]:
    """A column as its distinct values in order, and the place of each point's value among them, or -1."""
    texts = [None if value is None else as_text(value) for value in values]
    distinct = {text: value for text, value in zip(texts, values, strict=True) if text is not None}
    ordered = list(order) or sorted(distinct, key=lambda text: sort_key(distinct[text]))
    places: dict[str | None, int] = {text: place for place, text in enumerate(ordered)}
    types = types_by_text(values)
    return {
        "key": key,
        "kind": kind,
        "values": ordered,
        "types": [types[text] for text in ordered],
        "codes": [places.get(text, -1) for text in texts],
    }


def _metrics(entrants: Entrants) -> list[dict[str, Any]]:
    """Every metric, and the tails of the first. The main ones lead, unless under half of the points have them."""
    rows = entrants.rows
    having = Counter(name for point in rows.points if point.status == "ok" for name in point.characteristics)
    signs = {name: _SIGNS[measured.better] for name, measured in rows.with_tails.items()}
    main = rows.main_metrics()
    if any(signs[name] for name in main):
        objectives = usual_objectives(entrants, rows)
        signs |= {objective.metric: objective.sign for objective in objectives}
        main = list(dict.fromkeys([*(objective.metric for objective in objectives), *main]))
    most = max((having[name] for name in main), default=0)
    main = [name for name in main if 2 * (having[name] or having[split_tail(name)[0]]) >= most]
    main = main[:MOST_METRIC_COLUMNS] or list(rows.metrics)[:1]

    tails = []
    if main:
        for tail in TAILS:
            name = f"{split_tail(main[0])[0]}_{tail}"
            if name in rows.with_tails and any(figure(point, name) for point in rows.points):
                tails.append(name)
    metrics = []
    for name in dict.fromkeys([*main, *tails, *rows.metrics]):
        measured = rows.with_tails[name]
        metrics.append(
            {
                "key": name,
                "label": f"{name} (measured)" if name in rows.choices else name,
                "column": rows.metric_key(name),
                "unit": measured.unit,
                "units": filter_units(rows, name),
                "sign": signs[name],
                "exact": measured.exact,
                "isScore": is_score_metric(measured, signs[name]),
                "countsCases": bool(measured.out_of),
                "spansProblems": trades_problems(rows, [Objective(name, signs[name])]),
                "isMain": name in main,
                "tailOf": split_tail(name)[0] if name in tails else "",
            }
        )
    return metrics


def _trade_off(entrants: Entrants, metrics: Sequence[dict[str, Any]]) -> str:
    """The metric to draw against a speed: the second that `pareto` takes, unless that is only another speed."""
    rows = entrants.rows
    by_key = {metric["key"]: metric for metric in metrics}
    main = [by_key[name] for name in rows.main_metrics()]
    is_sought = any(len(point.method.objectives) > 1 for point in rows.points)
    if any(metric["sign"] for metric in main):
        for goal in chosen_objectives(entrants, rows, (), 2)[1:]:
            second = by_key.get(goal.metric)
            if second and (second["isMain"] or second["isScore"]) and (is_sought or second["exact"]):
                return goal.metric
    # A score may come first, or be had by only a few points.
    scores = [metric for metric in main if metric["isScore"]]
    sizes = [metric for metric in metrics[1:] if metric["isMain"] and metric["sign"] and metric["exact"]]
    return next((str(metric["key"]) for metric in [*scores, *sizes]), "")


def _problem_keys(entrants: Entrants) -> list[str]:
    """The choices that vary, and that set a problem or a group of one apart."""
    rows = entrants.rows
    stated = {key for division in set(entrants.division.values()) for key in (*division.problem, *division.variants)}
    return [name for name in rows.varying_choices() if name in stated]


def panel_data(point: Point) -> dict[str, Any]:
    """What only a point's panel and the charts of single points show."""
    data = {
        "message": point.message,
        "log": point.log,
        "jobLink": is_web_address(point.source.job_url) and point.source.job_url,
        "layers": [[layer.layer, layer.ms] for layer in point.details.profile],
        "outputs": [[name, file.bytes] for name, file in output_files(point).items()],
    }
    return {key: value for key, value in data.items() if value}


def platform_card(point: Point) -> dict[str, str]:
    """The platform that a point ran on, in a few lines."""
    platform, system, device = (point.features.get(part, {}) for part in ("platform", "os", "gpgpu"))
    clusters = [
        f"{len(cluster['cpus'])} \N{MULTIPLICATION SIGN} {cluster['core']}"
        + (f", up to {cluster['max_mhz']:g} MHz" if cluster.get("max_mhz") else "")
        for cluster in point.features.get("cpu", {}).get("clusters", [])
    ]
    units = device.get("compute_units") and f"{device['compute_units']} compute units"
    has_set_clock = "cpu_freq" in point.choices or "gpu_freq" in point.choices
    card = {
        "Platform": platform.get("model") or point.target,
        "Target": point.target if platform.get("model") not in (None, "", point.target) else "",
        "CPU": "; ".join(clusters),
        "OpenCL": ", ".join(map(str, filter(None, [device.get("name"), device.get("architecture"), units]))),
        "Driver": str(device.get("driver", "")),
        "Clock": clock_of(point) if has_set_clock else "",
        "Memory": f"{platform['memory_mb']} MB" if "memory_mb" in platform else "",
        "System": ", ".join(map(str, filter(None, [system.get("name"), system.get("kernel"), system.get("abi")]))),
    }
    return {key: text for key, text in card.items() if text}
