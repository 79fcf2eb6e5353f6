"""The policy of ckflow.yaml in `compare`: limits, accepted regressions and --fail-if-inconclusive."""

import random
import re

import pytest

from ckflow import api
from ckflow.analysis.compare.comparison import Selection, compare
from ckflow.analysis.compare.gate import apply_gate
from ckflow.analysis.history.ancestry import Ancestry
from ckflow.analysis.policy import Policy
from ckflow.analysis.rows import Rows
from ckflow.report.text.checks import entries_to_accept, policy_notes
from ckflow.report.text.comment import comment_text
from ckflow.report.text.gate import gate_error, gate_verdict, pass_lines
from ckflow.report.text.policy import acceptance_entry
from ckflow.schema.settings import Accepted, Limit, read_settings_file
from ckflow.util.errors import CkflowError, InputError
from tests.helpers.histories import commit
from tests.helpers.made import made_point, store, timing
from tests.helpers.repository import Repository


@pytest.fixture(autouse=True)
def settings(workspace, tmp_path, monkeypatch):
    """The ckflow.yaml of the current folder, which is not the workspace."""
    folder = tmp_path / "project"
    folder.mkdir()
    monkeypatch.chdir(folder)
    return folder / "ckflow.yaml"


def measured_at(own, parents, ms, benchmark="a", **fields):
    source = {"hash": own, "commit": own, "dirty": False, "revision": {"chosen": True, "parents": parents}}
    return made_point(ms, {"benchmark": benchmark}, source=source, **fields)


def at(number, ms, benchmark="a", **fields):
    return measured_at(commit(number), [commit(number - 1)], ms, benchmark, **fields)


def accepted(number, up_to=None, benchmark="a"):
    return Accepted(benchmark=benchmark, commit=commit(number)[:7], reason="why", up_to=up_to)


def gate_of(before, after, policy, stored=()):
    sides = [Selection("", Rows(points), stored=lambda: stored) for points in (before, after)]
    return apply_gate(compare(*sides, policy=policy), policy)


def over(figures, *entries):
    """The gate between the ends of a line of commits. Where a figure is None, only another result was measured."""
    points = [at(number, ms or 1, "a" if ms else "other") for number, ms in enumerate(figures)]
    return gate_of(points[:1], points[-1:], Policy(5, accepted=entries), points)


@pytest.mark.parametrize("digits", ["1234567", "12e4567", "0123456", "12345e6", "1e00000", "ABCDEF0"])
def test_a_hash_stays_text(settings, digits):
    settings.write_text(f"gate: {{accepted: [{{benchmark: 1.10, commit: {digits}, reason: 42, up_to: 2.50}}]}}")
    expected = Accepted(benchmark="1.10", commit=digits, reason="42", up_to=2.5)
    assert read_settings_file(settings).gate.accepted == (expected,)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("gate: {limit: 5%}", "without the % sign"),
        ("gate: {limit: !!float .nan}", "a percentage"),
        ("gate: {limit: -1}", "a percentage"),
        ("gate: {limit: }", "found nothing"),
        ("gate: {limt: 5}", "Did you mean 'limit'"),
        ("gate: {limits: [{benchmark: a}]}", "'limit' is a required"),
        ("gate: {accepted: [{benchmark: a, commit: main, reason: x}]}", "a commit's hash"),
        ("gate: {accepted: [{benchmark: a, commit: abcdef0, reason: ' '}]}", "why the loss is accepted"),
        ("gate: {accepted: [{commit: abcdef0, reason: x}]}", "'benchmark' is a required"),
        ("gate: {limits: [{benchmark: *, limit: 5}]}", "quote text"),
    ],
)
def test_a_mistake_in_a_known_key_is_an_error(settings, text, cause):
    settings.write_text(text)
    with pytest.raises(InputError, match=cause):
        read_settings_file(settings)


def test_only_a_flag_turns_the_gate_on_and_only_then_is_the_file_read(ckflow, workspace, settings):
    store(workspace, "a", [made_point(100)])
    store(workspace, "b", [made_point(110)])
    assert "no limit" in ckflow("compare a b --gate", code=2).err
    settings.write_text("gate: [")
    ckflow("compare a b")
    for earlier in ("", "my workspace", "note: mine: keep", "gates: {limit: 50}", "gate:\n  accepted:\n"):
        settings.write_text(earlier)
        said = ckflow("compare a b --fail-if-worse 5", code=1).err
        assert ("Did you mean 'gate'" in said) == ("gates" in earlier)
    settings.write_text("gate: {limit: 5}")
    ckflow("compare a b")
    assert str(settings) in ckflow("compare a b --gate", code=1).err
    ckflow("compare a b --gate --fail-if-worse 20")
    settings.write_text("gate: {limits: [{benchmark: p, limit: 2}, {limit: 30}, {benchmark: q, limit: 1}]}")
    said = ckflow("compare a b --fail-if-worse 20", code=1).err
    assert "(limit 2%)" in said and "limits.1 (benchmark '*') has no effect" in said and "'q') matches nothing" in said


@pytest.mark.parametrize("name", ["sort[1]", "f<char*>", "a?", "a\\*", 'x: "y" #z', "é😀\n\x7f\u2028", "12e3"])
def test_a_printed_entry_matches_its_result_alone(settings, name):
    entry = acceptance_entry(at(1, 1, name), "ms", commit(1), 0.12)
    settings.write_text("gate:\n  accepted:\n    " + entry.replace('reason: ""', "reason: x"))
    policy = Policy(5, accepted=read_settings_file(settings).gate.accepted)
    assert [found.up_to for found in policy.accepted_for(at(1, 1, name), "ms")] == [15]
    assert not any(policy.accepted_for(at(1, 1, other), "ms") for other in ("sort1", "f<char**>", "ab", "a\\b"))


def test_a_metric_that_a_limit_names_is_judged():
    def sides(size):
        figures = {"ms": timing([1] * 6), "mb": timing([size] * 6), "build_s": timing([size])}
        return [made_point(1, {"benchmark": name}, characteristics=figures) for name in "ab"]

    assert not gate_of(sides(10), sides(20), Policy(5, (Limit(benchmark="a", limit=1),))).breaches
    for glob in ("mb", "*b*"):
        gate = gate_of(sides(10), sides(20), Policy(5, (Limit(benchmark="a", metric=glob, limit=50),)))
        failing = [(check.pair.after.choices["benchmark"], check.pair.objective.metric) for check, _ in gate.breaches]
        assert failing == [("a", "mb")]


@pytest.mark.parametrize(
    ("figures", "entries", "verdict"),
    [
        ([100, 300], [accepted(1)], "passes"),
        ([100, 125], [accepted(1, 20)], "passes"),
        ([100, 127], [accepted(1, 20)], "fails"),
        ([100, 104], [accepted(1, 1)], "passes"),
        ([100, 130], [accepted(0)], "fails"),
        ([100, 130], [accepted(2)], "fails"),
        ([100, 130], [accepted(1, benchmark="b")], "fails"),
        ([100, 130], [accepted(1, 20), accepted(1, benchmark="*")], "fails"),
        ([100, None, 130], [accepted(1)], "passes"),
        ([100, 130, 135], [accepted(1)], "passes"),
        ([100, 130, 140], [accepted(1)], "fails"),
        ([100, 130, 130], [accepted(2)], "fails"),
        ([100, 150, 100], [accepted(1, 20)], "passes"),
        ([100, 150, 150], [accepted(1, 20)], "fails"),
        ([100, None, 151], [accepted(1, 20), accepted(2, 20)], "passes"),
        ([100, None, 152], [accepted(1, 20), accepted(2, 20)], "fails"),
        ([-10, 5, 50], [accepted(1)], "fails"),
    ],
)
def test_an_accepted_regression_sets_the_level_and_excuses_nothing_else(figures, entries, verdict):
    assert gate_verdict(over(figures, *entries)) == verdict


def test_what_is_printed_starts_from_the_accepted_level():
    assert "a loss of up to 2." in " ".join(pass_lines(over([100, 200, 200], accepted(1))))
    assert f'"{commit(2)[:12]}", up_to: 25,' in gate_error(over([100, 200, 240, 240], accepted(1))).fix
    past_its_entry = over([100, 150, 151], accepted(1, 20))
    assert not past_its_entry.acceptable
    assert f"raise up_to in the entry for {commit(1)[:7]}" in " ".join(policy_notes(past_its_entry))


def test_the_printed_entries_make_the_gate_pass(settings):
    chance = random.Random(0)
    for _ in range(60):
        figures = [100.0]
        for _ in range(chance.randrange(1, 6)):
            figures.append(figures[-1] * chance.choice([0.9, 1, 1.03, 1.1, 1.2]))
        lines = [line.replace('reason: ""', "reason: x") for line in entries_to_accept(over(figures))]
        assert bool(lines) == (figures[-1] > 105), figures
        settings.write_text("\n    ".join(["gate:\n  accepted:", *lines]))
        assert gate_verdict(over(figures, *read_settings_file(settings).gate.accepted)) == "passes", figures


def test_a_bound_on_some_of_the_pairs_says_which():
    before = [at(0, [100, 101, 99], name) for name in "abc"]
    after = [at(1, [ms, ms + 1, ms - 1], name) for name, ms in zip("abc", [130, 90, 90], strict=True)]
    said = " ".join(pass_lines(gate_of(before, after, Policy(5, limits=(Limit(benchmark="a", limit=50),)))))
    assert "in the 2 pairs together whose limit is 5%" in said and "overall" not in said


def test_a_crash_is_never_accepted():
    crashed = at(1, 1, status="crashed", characteristics={})
    gate = gate_of([at(0, 100)], [crashed], Policy(5, accepted=(accepted(1),)))
    assert gate_verdict(gate) == "fails" and not gate.acceptable


def test_a_point_of_another_board_sets_no_level():
    stored = [at(1, 200, target="slow"), at(1, 120), at(1, 200, target="slower")]
    assert gate_of([at(0, 100)], [at(2, 150)], Policy(5, accepted=(accepted(1),)), stored).breaches


def test_noise_about_an_accepted_level_is_not_a_loss():
    """A test against A would always find the accepted step, and so leave the verdict to the noisy median."""
    runs = [120 * share for share in (0.8, 0.9, 1.0, 1.07, 1.07, 1.1, 1.2, 1.3)]
    assert gate_verdict(over([50, 120, runs], accepted(1))) == "passes"


def test_the_gate_agrees_with_the_rule_worked_by_hand():
    chance = random.Random(1)
    for _ in range(40):
        figures = [100.0]
        for _ in range(chance.randint(2, 5)):
            figures.append(figures[-1] * chance.choice([0.9, 1, 1, 1.3]))
        numbers = chance.sample(range(len(figures) + 1), 2)
        entries = {number: accepted(number, chance.choice([None, 10, 40])) for number in numbers}
        level = 100
        for number in entries.keys() & range(1, len(figures)):
            most = 1 + (entries[number].up_to or 1e9) / 100
            level *= min(max(figures[number] / figures[number - 1], 1), most)
        gate = over(figures, *entries.values())
        assert (gate_verdict(gate) == "fails") == (figures[-1] > 1.05 * level), (figures, entries)
        for _, own, _ in gate.acceptable:
            assert not any(entry.is_at(own) for entry in entries.values())


def test_ancestry_is_never_assumed_from_a_part_of_a_graph():
    chance, proofs = random.Random(2), 0
    for _ in range(200):
        parents, reach = {"0": []}, {"0": {"0"}}
        for own in "1234567":
            parents[own] = chance.sample(sorted(parents), min(len(parents), chance.randint(1, 2)))
            reach[own] = {own}.union(*(reach[parent] for parent in parents[own]))
        ancestry = Ancestry({own: known for own, known in parents.items() if chance.random() < 0.8})
        tip, other = chance.sample(sorted(parents), 2)
        proofs += ancestry.surely_lacks(tip, other)
        assert not (ancestry.surely_lacks(tip, other) and other in reach[tip])
        assert Ancestry(parents).surely_lacks(tip, other) == (other not in reach[tip])
    assert proofs > 50


def test_pairs_are_taken_together_only_if_they_share_a_limit():
    before = [at(0, 100, name) for name in "abcd"]
    after = [at(1, 200 if name in "ab" else 100, name) for name in "abcd"]
    loose = Policy(5, (Limit(benchmark="a", limit=150),), (accepted(1, benchmark="b"),))
    assert gate_verdict(gate_of(before, after, loose)) == "passes"
    after = [at(1, 50 if name in "ab" else 110, name) for name in "abcd"]
    assert [group.pairs for group, _ in gate_of(before, after, loose).overall_breaches] == [2]


def test_a_gate_is_inconclusive_just_when_it_says_that_it_could_have_missed_its_limit():
    chance, verdicts = random.Random(3), set()
    for _ in range(30):
        noise, runs = chance.choice([0.002, 0.02, 0.1]), chance.choice([1, 8, 8])
        sides = [[at(0, [chance.gauss(100, noise * 100) for _ in range(runs)], name) for name in "ab"] for _ in "AB"]
        usual, strict = (gate_of(*sides, Policy(8, fail_if_inconclusive=flag)) for flag in (False, True))
        expected = gate_verdict(usual)
        said = " ".join(pass_lines(usual))
        could_miss = "any size" in said or any(float(size) > 8 for size in re.findall(r"up to ([\d.]+)%", said))
        if expected == "passes" and could_miss:
            expected = "cannot tell"
            assert gate_error(strict).exit_code == 2 and "It is inconclusive for" in comment_text(
                strict.comparison, strict
            )
        assert gate_verdict(strict) == expected
        verdicts.add(expected)
    assert {"passes", "cannot tell"} <= verdicts


def test_a_pull_request_accepts_its_loss_with_the_printed_line(ckflow, workspace, settings, tmp_path, monkeypatch):
    repository = Repository(settings.parent)
    fork = repository.commit("start", {"ckflow.yaml": "gate:\n  limit: 5\n  accepted:\n"})
    base = repository.commit("other work")
    store(workspace, "main", [measured_at(base, [fork], 100)])
    repository.git("checkout", "-qb", "work", fork)
    head = repository.commit("slower")

    def merged(name, branch):
        repository.git("checkout", "-q", "--detach", base)
        repository.git("merge", "--no-ff", "-m", name, branch)
        store(workspace, name, [measured_at(repository.git("rev-parse", "HEAD"), [base, branch], 130)])

    merged("first", head)
    line = ckflow("compare main first --gate", code=1).err.splitlines()[-1].strip()
    assert head[:12] in line and f"    {line}" in ckflow("compare main first --gate --format markdown", code=1).out
    repository.git("checkout", "-q", "work")
    reason = "@all <b>checks</b> | #1"
    entry = line.replace('""', f'"{reason}"')
    merged("second", repository.commit("accept", {"ckflow.yaml": f"{settings.read_text()}    {entry}\n"}))
    assert reason in ckflow("compare main second --gate").err
    assert f"`{reason}`" in ckflow("compare main second --gate --format markdown").out
    record = ckflow("compare main second --gate --format json").json
    assert (record["gate"]["verdict"], record["pairs"][0]["accepted"][0]["reason"]) == ("passes", reason)
    assert api.compare("main", "second", gate=True).attrs["gate"] == record["gate"]

    repository.git("checkout", "-qb", "merge")
    repository.git("clone", "-q", "--depth=2", settings.parent.as_uri(), str(tmp_path / "shallow"))
    monkeypatch.chdir(tmp_path / "shallow")
    with pytest.raises(CkflowError, match="--unshallow"):
        api.compare("main", "second", gate=True)
    store(workspace, "squashed", [measured_at(commit(9), [base], 130)])
    assert "squashed or rebased" in ckflow("compare main squashed --gate", code=1).err


@pytest.mark.parametrize("text", ["gate: [", 'gate: {accepted: [{benchmark: a, commit: abcdef0, reason: ""}]}'])
def test_a_broken_file_stops_a_gate_but_no_table_or_report(ckflow, workspace, settings, text):
    store(workspace, "a", [at(0, 100), at(1, 100)])
    settings.write_text(text)
    assert "no step is marked as accepted" in ckflow("report a -o report.html").err
    ckflow("show history a")
    assert str(settings) in ckflow("show history a --fail-if-worse 5", code=2).err
