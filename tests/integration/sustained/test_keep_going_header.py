"""keep_going.h, compiled into small programs."""

import os
import subprocess

import numpy as np
import pytest

from ckflow.hooks import KEEP_GOING_HEADER
from tests.support import tool

# Its clock is made up: each piece of work takes 1 ms or 3 ms in turn, so eight hours pass in a moment.
SOURCE = r"""
#include <time.h>
static long long clock_ms;
static void read_clock(struct timespec *now) { *now = (struct timespec){clock_ms / 1000, clock_ms % 1000 * 1000000}; }
#define clock_gettime(clock, now) read_clock(now)
#include "keep_going.h"

static Thinned thinned;

static void keep_going(void) {
    Moments moments;
    if (!moments_start(&moments)) return;
    int ms = 3;
    do {
        ms = 4 - ms;
        clock_ms += ms;
        moments_add_time(&moments, "time_us", 1000 * ms, 1);
        moments_add_rate(&moments, "rate", 5, ms);
    } while (moments_keep_going(&moments, 1ull << 32));
}

/* Thins the numbers up to `end`, as if those before `start` had been added. */
static void thin(uint64_t start, uint64_t end) {
    thinned.count = start;
    while (start >> thinned.level > THINNED_MAX) thinned.level++;
    thinned.kept = start >> thinned.level;
    for (uint64_t number = start; number < end; number++) thinned_add(&thinned, number);
    printf("%llu %.0f", (unsigned long long)thinned.count, thinned.sum);
    for (size_t i = 0; i < thinned.kept; i++) printf(" %.0f", thinned.values[i]);
}

int main(int argc, char **argv) {
    if (argc == 1) keep_going();
    else thin(atoll(argv[1]), atoll(argv[2]));
}
"""


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    path = tmp_path_factory.mktemp("header") / "main"
    flags = ["-O2", "-Wall", "-Wextra", "-Werror", f"-I{KEEP_GOING_HEADER.parent}"]
    subprocess.run([tool("cc"), *flags, "-x", "c", "-", "-o", path], input=SOURCE, text=True, check=True)

    def call(*words, **variables):
        return subprocess.run([path, *map(str, words)], env=os.environ | variables, capture_output=True, text=True)

    return call


def test_eight_hours_of_lines_give_all_the_work_over_all_the_time(run):
    start, *lines = run(CKFLOW_DURATION_S="28800", CKFLOW_MOMENTS_FD="1").stdout.splitlines()
    assert start == "start" and len(lines) == 288_000
    assert set(lines) == {f"{50 << 32} time_us=2000 rate=2500"}


def test_the_last_pieces_are_written_too(run):
    lines = run(CKFLOW_DURATION_S="0.1005", CKFLOW_MOMENTS_FD="1").stdout.splitlines()
    assert lines[2:] == [f"{1 << 32} time_us=1000 rate=5000"]


def test_a_run_without_a_duration_writes_nothing(run):
    done = run()
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


@pytest.mark.parametrize(
    ("duration", "fd", "named"), [("10m", "1", "DURATION_S"), ("1", "", "MOMENTS_FD"), ("1", "99", "MOMENTS_FD")]
)
def test_a_bad_variable_is_named(run, duration, fd, named):
    done = run(CKFLOW_DURATION_S=duration, CKFLOW_MOMENTS_FD=fd)
    assert done.returncode == 1 and named in done.stderr


@pytest.mark.parametrize("count", [1, 2048, 2049, 4096, 4097, *np.random.default_rng(0).integers(5000, 3_000_000, 8)])
def test_a_thinned_sample_has_one_value_from_each_block(run, count):
    added, total, *kept = map(int, run(0, count).stdout.split())
    assert (added, total) == (count, count * (count - 1) // 2)
    block = 1
    while count > 2048 * block:
        block *= 2
    assert [value // block for value in kept] == list(range(count // block))


def test_thinning_favours_no_place_in_work_that_repeats(run):
    """Such as the 64 new tokens of a pass, of which the last are the slowest."""
    kept = np.array(run(0, 2048 * 256).stdout.split()[2:], int)
    assert np.bincount(kept % 64 // 8) == pytest.approx([256] * 8, abs=55)
    assert np.bincount(kept % 8) == pytest.approx([256] * 8, abs=55)


def test_thinning_goes_on_past_32_bits(run):
    added, _, *kept = map(int, run(2**32, 2**32 + 2**23).stdout.split())
    assert added == 2**32 + 2**23 and [value >> 22 for value in kept[1024:]] == [1024, 1025]
