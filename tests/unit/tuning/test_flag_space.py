"""The space of a compiler's flags, its search, and pruning."""

import random

import pytest

from ckflow.tuning.flags.space import FlagSearch, FlagSpace, OfferedFlags, prune

OFFERED = OfferedFlags(
    ["-O3", "-O2"],
    [["-march=native", "-march=native -ffp-contract=off"], ["-ffp-contract=fast"], ["-mllvm -a=1", "-mllvm -a=2"]],
    [[f"-fno-pass{number}"] for number in range(30)],
)


@pytest.mark.parametrize("default", ["", "-O3", "-O2  -DN=8 '-DTEXT=a b'", "-O1 -ffp-contract=fast", "-fno-pass3"])
def test_a_candidates_text_gives_back_flags_with_the_same_text(default):
    space, chance = FlagSpace({}, default=default, offered=OFFERED), random.Random(0)
    for _ in range(300):
        added = space.combine(chance.sample(OFFERED.flags, chance.randrange(8)))
        settings = space.settings(added)
        assert space.settings(space.added_in(settings)) == settings
    assert not space.holds({"flags": "-O3 -funknown"})


def test_a_level_replaces_the_defaults_and_its_other_flags_stay():
    space = FlagSpace({}, default="-O1 '-DTEXT=a b' -lm", offered=OFFERED)
    assert space.settings(["-O3", "-fno-pass1"]) == {"flags": "'-DTEXT=a b' -lm -O3 -fno-pass1"}
    assert space.settings(["-fno-pass1"]) == {"flags": "-O1 '-DTEXT=a b' -lm -fno-pass1"}


def test_the_search_combines_flags_that_help_and_repeats_nothing():
    gains = {"-O2": 1, "-march=native": 1, "-mllvm -a=2": 1, "-fno-pass7": 1}
    space = FlagSpace({}, default="-O3", offered=OFFERED)
    search, costs = FlagSearch(space, 0, lambda _: True, is_guided=True), {}
    for _ in range(100):
        (settings,) = search.ask(1)
        assert settings["flags"] not in costs
        costs[settings["flags"]] = -sum(gains.get(flag, -0.01) for flag in space.added_in(settings))
        search.tell(settings, [costs[settings["flags"]]])
    assert set(space.added_in({"flags": min(costs, key=costs.get)})) >= gains.keys()


def test_a_flag_that_fails_is_followed_by_its_milder_form():
    search = FlagSearch(FlagSpace({}, default="-O3", offered=OFFERED), 0, lambda _: True, is_guided=True)
    for costs in ([1.0], [2.0], None):
        (settings,) = search.ask(1)
        search.tell(settings, costs)
    assert settings == {"flags": "-O3 -march=native"}
    assert search.ask(1) == [{"flags": "-O3 -march=native -ffp-contract=off"}]


def test_the_search_ends_when_no_flag_gives_a_new_binary():
    space = FlagSpace({}, default="-O3", offered=OFFERED)
    assert FlagSearch(space, 0, lambda _: False, is_guided=True).ask(5) == []


@pytest.mark.parametrize("seed", range(20))
def test_pruning_keeps_exactly_the_needed_flags_in_few_tests(seed):
    flags = tuple(f"-f{number}" for number in range(32))
    needed = set(random.Random(seed).sample(flags, 2))
    tests = []
    kept = prune(flags, lambda fewer: tests.append(fewer) or needed <= set(fewer))
    assert set(kept) == needed
    assert len(tests) <= 18
