"""A comparison of two runs of a suite, as Markdown that is short enough for a pull request's comment."""

from collections.abc import Sequence
from dataclasses import replace

from ckflow.analysis.compare.comparison import CHANGES, Comparison, Judgement
from ckflow.analysis.compare.gate import Gate
from ckflow.analysis.compare.losses import median_loss, worst_first
from ckflow.report.text.checks import accepted_lines, entries_to_accept, has_one_limit, limit_text
from ckflow.report.text.comparison import (
    MOST_LISTED,
    cautions,
    checksum_notes,
    differing,
    failed_commit_text,
    figure_columns,
    is_suite,
    label_columns,
    left_out,
    missed_turns,
    overall_text,
    tally_text,
    unit_of,
)
from ckflow.report.text.gate import gate_verdict, missed_text
from ckflow.report.text.points import warning_kinds
from ckflow.report.text.policy import (
    first_lines,
)
from ckflow.report.text.table import Column, markdown_code, markdown_grid, markdown_text, one_line
from ckflow.schema.point import BENCHMARK, Point
from ckflow.util.notices import count

#: The tables have a row for each result, within these bounds. GitHub takes 65,536 characters in a comment.
_FEWEST_ROWS, _MOST_ROWS = 30, 150
#: With the 12 lines of layout, 30 rows then fit in 50 lines.
_NOTE_LINES = 7
_MOST_ENTRIES = 10


def suits_comment(comparison: Comparison) -> bool:
    """Whether a comparison's Markdown is a comment. A commit that gave no figure may have been a suite."""
    return is_suite(comparison) or failed_commit_text(comparison) is not None


def comment_text(comparison: Comparison, gate: Gate | None) -> str:
    """One verdict line, a table of what changed, and the rest in a fold."""
    verdict = _gate_text(gate)
    if failure := failed_commit_text(comparison):
        output = "\n".join(f"    {one_line(line)}" for line in failure[1].splitlines())
        blocks = [f"{verdict} {failure[0]}".strip(), "<details><summary>Its output</summary>", output, "</details>"]
        return "\n\n".join(blocks)
    changed, others = _split(comparison, gate)
    room = min(max(len(comparison.pairing.pairs), _FEWEST_ROWS), _MOST_ROWS)
    shown = changed[:room]
    folded = others[: room - len(shown)]
    notes = _notes(comparison)
    if gate and gate.unused:
        notes.append(f"{count(len(gate.unused), 'rule')} of `ckflow.yaml` had no say. The job's log names them.")
    if hidden := len(comparison.judgements) - len(shown) - len(folded):
        notes.insert(0, f"{count(hidden, 'more row')} did not fit. `--format csv` has them all.")
    if len(notes) > _NOTE_LINES:
        notes[_NOTE_LINES - 1 :] = [" ".join(notes[_NOTE_LINES - 1 :])]
    summary = f"{len(others):,} with no evidence of a change, and notes" if others else "Notes"
    sentences = [verdict, _findings(comparison)]
    if gate and _has_no_other_fault(gate):
        sentences.append(missed_text(gate))
    sentences += map(markdown_text, checksum_notes(comparison))
    if missed_turns(comparison):
        sentences.append("A and B did not take turns.")
    blocks = [
        " ".join(filter(None, sentences)),
        _grid(comparison, shown, gate),
        *(_policy_blocks(gate) if gate and gate.policy.path else ()),
        f"<details><summary>{summary}</summary>",
        _grid(comparison, folded, gate),
        "\n".join(f"- {note}" for note in notes),
        "</details>",
    ]
    return "\n\n".join(filter(None, blocks))


def _gate_text(gate: Gate | None) -> str:
    if gate is None:
        return ""
    limit = f" {gate.policy.limit:g}%" if has_one_limit(gate) else ""
    return f"**The{limit} gate {gate_verdict(gate)}.**"


def _has_no_other_fault(gate: Gate) -> bool:
    """Whether a gate passes, or fails only for what it could have missed."""
    return gate_verdict(replace(gate, policy=replace(gate.policy, fail_if_inconclusive=False))) == "passes"


def _policy_blocks(gate: Gate) -> list[str]:
    """The accepted regressions with their reasons, and the lines that would accept those that fail."""
    lines = first_lines(accepted_lines(gate, markdown_code), _MOST_ENTRIES)
    blocks = ["\n".join(f"- {line}" for line in lines)]
    if entries := entries_to_accept(gate):
        others = " The job's log has more." if len(entries) > _MOST_ENTRIES else ""
        blocks.append(f"To accept a loss, add its line with a reason under `gate.accepted` in `ckflow.yaml`.{others}")
        blocks.append("\n".join(f"    {entry}" for entry in entries[:_MOST_ENTRIES]))
    return blocks


def _findings(comparison: Comparison) -> str:
    """The verdicts in a sentence or two, with whatever a reader of this line alone must not miss."""
    sides = f"B ({markdown_code(comparison.after.name)}) against A ({markdown_code(comparison.before.name)})"
    parts = [tally_text(comparison.judgements)]
    for letter, points in zip("AB", comparison.pairing.unpaired, strict=True):
        if points:
            parts.append(f"{len(points):,} only in {letter}")
    text = f"{sides}: {', '.join(parts)}."
    for group in comparison.overall:
        if group.pairs > 1 and group.verdict in CHANGES:
            text += f" Together, {markdown_code(group.objective.metric)} is {group.verdict}: {group.ratio.value:.3g}x."
    return text


def _split(comparison: Comparison, gate: Gate | None) -> tuple[list[Judgement], list[Judgement]]:
    """The pairs that changed or that fail the gate, and the others. Each list has the worst first."""
    breaches = gate.failing if gate else set()
    changed, others = [], []
    for one in worst_first(comparison.judgements):
        if one.verdict in CHANGES or id(one) in breaches:
            changed.append(one)
        else:
            others.append(one)
    return sorted(changed, key=median_loss, reverse=True), others


def _grid(comparison: Comparison, judgements: Sequence[Judgement], gate: Gate | None) -> str:
    if not judgements:
        return ""
    labels = label_columns(comparison, judgements)
    if not any(column.key == BENCHMARK for column in labels):
        labels.insert(0, Column(BENCHMARK, [one.after.choices.get(BENCHMARK) for one in judgements]))
    metrics = {one.objective.metric for one in comparison.judgements}
    if len(metrics) > 1:
        labels.append(Column("metric", [one.objective.metric for one in judgements]))
    figures = figure_columns(judgements, unit_of(comparison, metrics.pop()) if len(metrics) == 1 else "")
    if gate and not has_one_limit(gate):
        limits, failing = {id(check.pair): limit_text(check) for check in gate.checks}, gate.failing
        figures.append(Column("limit", [limits[id(one)] for one in judgements]))
        figures.append(Column("gate", ["fails" if id(one) in failing else "" for one in judgements]))
    warnings = [_warning_kinds(comparison, one) for one in judgements]
    if any(warnings):
        figures.append(Column("note", warnings))
    cells = []
    for column in labels:
        cells.append([markdown_code(cell).replace("|", "\\|") for cell in column.cells()])
    for column in figures:
        cells.append([markdown_text(cell) for cell in column.cells()])
    return markdown_grid([*labels, *figures], cells)


def _warning_kinds(comparison: Comparison, one: Judgement) -> str:
    warnings = [*comparison.before.rows.warnings(one.before), *comparison.after.rows.warnings(one.after)]
    return ", ".join(dict.fromkeys(warning_kinds([warning]) for warning in warnings))


def _notes(comparison: Comparison) -> list[str]:
    """The notes of the fold, as Markdown."""
    legend = []
    for goal in dict.fromkeys(one.objective for one in comparison.judgements):
        legend.append(f"{markdown_code(goal.metric)}: {'lower' if goal.sign > 0 else 'higher'} is better.")
        means = [overall_text(group) for group in comparison.overall if group.objective == goal]
        legend += [markdown_text(f"{mean.removesuffix('.')}.") for mean in means]
    notes = [" ".join([*legend, "The intervals hold together, at 95%."])]
    changes = [
        f"{markdown_code(key)} from {markdown_code(old)} to {markdown_code(new)}"
        for key, (old, new) in differing(comparison).items()
    ]
    if changes:
        notes.append(f"What differs: {'; '.join(changes)}.")
    for letter, points in zip("AB", comparison.pairing.unpaired, strict=True):
        if points:
            notes.append(f"Only in {letter}: {_names(points)}.")
    return notes + [markdown_text(note) for note in [*cautions(comparison), *left_out(comparison)]]


def _names(points: Sequence[Point]) -> str:
    names = [markdown_code(str(point.choices.get(BENCHMARK, point.uid))) for point in points[:MOST_LISTED]]
    if len(points) > MOST_LISTED:
        names.append(f"and {len(points) - MOST_LISTED:,} more")
    return ", ".join(names)
