"""What the profiles of a comparison say: as tables, and as the end of a pull request's comment."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ckflow.analysis.compare.comparison import Comparison
from ckflow.analysis.compare.explanation import Explanation, Explanations, Unexplained
from ckflow.analysis.profiles.changes import FrameChange
from ckflow.analysis.profiles.labels import labels_of, place_of
from ckflow.analysis.stats.ratio import Shift
from ckflow.report.text.comparison import MOST_LISTED, label_columns
from ckflow.report.text.points import number, time_text, time_unit
from ckflow.report.text.table import Column, Table, markdown_code, markdown_grid, markdown_text
from ckflow.schema.profile import FUNCTIONS, KERNELS, OPERATORS, PYTHON
from ckflow.schema.values import describe
from ckflow.util.notices import count

_NOUNS = {FUNCTIONS: "function", PYTHON: "Python function", OPERATORS: "operator", KERNELS: "kernel"}
#: These keep a comment within what GitHub takes. A C++ name alone can have thousands of characters.
_COMMENT_PAIRS, _COMMENT_ROWS, _COMMENT_NAME = 3, 5, 200
_MOST_REASONS = 3


@dataclass(frozen=True)
class _Layout:
    """The pairs that get a table, each with its name, and sentences on all the others."""

    shown: list[tuple[str, Explanation]]
    notes: list[str]


def explanation_tables(comparison: Comparison, found: Explanations) -> list[Table]:
    """A table for each pair that changed, or in which a frame did. Then notes on the other pairs."""
    layout = _lay_out(comparison, found, MOST_LISTED)
    tables = [pair_table(one, name) for name, one in layout.shown]
    if kinds := dict.fromkeys(kind for _, one in layout.shown for kind in one.other_kinds):
        layout.notes.append(f"Both sides also have: {', '.join(f'--kind {kind}' for kind in kinds)}.")
    return [*tables, Table([], notes=layout.notes)] if layout.notes else tables


def explanation_markdown(comparison: Comparison, found: Explanations) -> str:
    """The same, short enough to end a comment."""
    layout = _lay_out(comparison, found, _COMMENT_PAIRS)
    blocks = []
    for name, one in layout.shown:
        table = pair_table(one, most_rows=_COMMENT_ROWS)
        heading = f"**Profile of** {markdown_code(_cut(name))}**:**" if name else "**Profile:**"
        blocks.append(" ".join([heading, *map(markdown_text, [*table.answers, *table.notes, table.title])]).strip())
        if table.columns:
            blocks.append(markdown_grid(table.columns, [_markdown_cells(column) for column in table.columns]))
    # The notes come first, so that the comment ends with the functions.
    return "\n\n".join(filter(None, [" ".join(map(markdown_text, layout.notes)), *blocks]))


def _markdown_cells(column: Column) -> list[str]:
    if column.is_figure:
        return [markdown_text(cell) for cell in column.cells()]
    return [markdown_code(_cut(cell)).replace("|", "\\|") for cell in column.cells()]


def _cut(name: str) -> str:
    return name if len(name) <= _COMMENT_NAME else f"{name[:_COMMENT_NAME]}…"


def _lay_out(comparison: Comparison, found: Explanations, most_pairs: int) -> _Layout:
    everything = found.everything
    shown = [one for one in found.changed if isinstance(one, Explanation)]
    steady: list[Explanation] = []
    for one in found.others:
        if isinstance(one, Explanation):
            needs_table = one.changes.findings or one.changes.maybe_moved or len(everything) == 1
            (shown if needs_table else steady).append(one)
    notes = []
    if len(shown) > most_pairs:
        notes.append(f"The profiles of {count(len(shown) - most_pairs, 'more pair')} are in --format json and csv.")
    noun = "other pair" if shown else "pair"
    if judged := [one for one in steady if one.changes.change.low is not None]:
        nouns = " or ".join(dict.fromkeys(map(_noun, judged)))
        notes.append(f"In the profiles of {count(len(judged), noun)}, no {nouns} surely changed.")
    if brief := len(steady) - len(judged):
        notes.append(f"The profiles of {count(brief, noun)} have one round, and cannot tell. Measure with --profile.")
    notes += lacking_notes(found)
    shown = shown[:most_pairs]
    labels = pair_labels(comparison, shown)
    names = [describe({column.key: column.cells()[place] for column in labels}) for place in range(len(shown))]
    return _Layout(list(zip(names, shown, strict=True)), notes)


def pair_labels(comparison: Comparison, explained: Iterable[Explanation]) -> list[Column]:
    """The columns that tell some pairs apart."""
    by_uids = {(one.before.uid, one.after.uid): one for one in comparison.judgements}
    return label_columns(comparison, [by_uids[one.pair[0].uid, one.pair[1].uid] for one in explained])


def lacking_notes(found: Explanations) -> list[str]:
    """Why the profiles of some pairs are not compared."""
    everything = found.everything
    reasons = Counter(one.reason for one in everything if isinstance(one, Unexplained))
    notes = []
    for reason, pairs in [*reasons.items()][:_MOST_REASONS]:
        which = "" if pairs == len(everything) else f" in {pairs:,} of {count(len(everything), 'pair')}"
        notes.append(f"No profiles are compared{which}. {reason}")
    if further := sum([*reasons.values()][_MOST_REASONS:]):
        notes.append(f"Nor are they in {count(further, 'more pair')}. --format json says why.")
    return notes


def pair_table(one: Explanation, name: str = "", most_rows: int = MOST_LISTED) -> Table:
    """The frames that gained or lost time in one pair, after how much of the change they explain."""
    rows = one.changes.listed[:most_rows]
    answer = _answer(one, [row for row in rows if row.is_finding])
    table = Table([], answers=[f"Profile of {name}: {answer}" if name else answer], notes=pair_notes(one))
    if left_out := len(one.changes.listed) - len(rows):
        table.notes.insert(0, f"{count(left_out, 'more change')} did not fit. --format json and csv have them all.")
    if rows:
        table.title = f"The times are own {'CPU' if one.is_cpu_time else 'elapsed'} time for each {one.per}."
        table.columns = _columns(one, rows)
    return table


def _noun(one: Explanation) -> str:
    return _NOUNS.get(one.kind, "frame")


def _answer(one: Explanation, findings: Sequence[FrameChange]) -> str:
    noun, whole = _noun(one), one.whole
    subject = whole.metric or "the profile's total"
    if one.changes.change.low is None:
        return f"The profiles cannot tell which {noun} changed."
    if not findings:
        lead = f"No {noun} surely changed" if one.changes.listed else f"No {noun} changed beyond the noise"
        if not whole.is_sure or one.changes.listed:
            return f"{lead}."
        return (
            f"{lead}, though {subject} changed by {_signed_time(whole.ms)}. "
            "That may be spread over many, or too small for these profiles. "
            "For more samples, measure again with a larger --max-time."
        )
    ms, share = sum(row.change.value for row in findings), one.share_of(findings)
    groups = sum(bool(row.counted_with) for row in findings)
    counts = [(len(findings) - groups, noun, ""), (groups, "group", f" of {noun}s")]
    listed = " and ".join(f"{count(many, word)}{rest}" for many, word, rest in counts if many)
    lead = f"{listed} changed by {_signed_time(ms)}{' together' if len(findings) > 1 else ''}"
    if share is None:
        return f"{lead}, though {subject} did not change beyond the noise."
    if share <= 0:
        return f"{lead}, which explains none of the change of {_signed_time(whole.ms)} in {subject}."
    return f"{lead}, which is about {share:.0%} of the change of {_signed_time(whole.ms)} in {subject}."


def _signed_time(ms: float) -> str:
    return f"{'+' if ms > 0 else ''}{time_text(ms / 1000)}"


def pair_notes(one: Explanation) -> list[str]:
    """All that limits what one pair's profiles say."""
    notes = list(one.changes.notes)
    if one.unseen:
        notes.append(
            f"{one.unseen.metric} changed by {_signed_time(one.unseen.ms)}, but the CPU time by "
            f"{_signed_time(one.whole.ms)}. "
            "The rest is in waiting, as for a disk or a free CPU, or in how threads overlap."
        )
    for warning in dict.fromkeys(warning for own in one.warnings.values() for warning in own):
        sides = " and ".join(letter for letter, own in one.warnings.items() if warning in own)
        notes.append(f"In {sides}, {warning}")
    return notes


def _columns(one: Explanation, rows: Sequence[FrameChange]) -> list[Column]:
    unit, per_second = time_unit(max(abs(row.change.value) for row in rows) / 1000)
    per_ms = per_second / 1000
    named = [frame for row in rows for frame in (row.frame, *row.counted_with, *one.callers[row.frame])]
    labels = labels_of(named)
    optional = {
        "in": [place_of(row.frame) for row in rows],
        "type": [row.frame.type for row in rows],
        "mostly called from": [", from ".join(labels[frame] for frame in one.callers[row.frame]) for row in rows],
        "counted with": [", ".join(labels[frame] for frame in row.counted_with) for row in rows],
    }
    return [
        Column(_noun(one), [row.frame.name for row in rows]),
        Column("A", [number(row.before_ms * per_ms) for row in rows], unit, is_number=True, is_figure=True),
        Column("B", [number(row.after_ms * per_ms) for row in rows], unit, is_number=True, is_figure=True),
        Column("B-A", [_shift_text(row.change.times(per_ms)) for row in rows], unit, is_number=True, is_figure=True),
        Column("time", [row.verdict for row in rows], is_figure=True),
        *(Column(key, values) for key, values in optional.items() if any(values)),
    ]


def _shift_text(shift: Shift) -> str:
    def signed(value: float) -> str:
        return f"{'+' if value > 0 else ''}{number(value)}"

    assert shift.low is not None and shift.high is not None, "only a change with an interval is listed"
    return f"{signed(shift.value)} ({signed(shift.low)} to {signed(shift.high)})"
