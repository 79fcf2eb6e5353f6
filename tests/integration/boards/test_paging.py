"""The warning that a point's runs were short of memory."""

import os

import pytest

from ckflow.board.paging import Paging
from ckflow.board.timing import Run
from tests.support import write

MB = 10**6
REREAD = {"major_faults": 900, "disk_read_bytes": 500 * MB, "refaulted_bytes": 500 * MB}


def run(wall_s=1, **counts):
    ended_well = {"code": 0, "signal": 0, "timed_out": False, "log_is_cut": False, "log_hex": ""}
    return Run(wall_s=wall_s, cpu_s=1, peak_kb=500_000, **ended_well, **counts)


@pytest.mark.parametrize(
    ("runs", "is_cold", "sign"),
    [
        ([run(swapped_in_bytes=30 * MB, swapped_out_bytes=10 * MB)], False, "the target swapped 40.0 MB"),
        ([run(swapped_out_bytes=MB)] * 100, False, ""),  # another process's trickle
        ([run(600, swapped_out_bytes=20 * MB)], False, ""),
        ([run(**REREAD)], False, "read 500.0 MB of its mapped files from disk again"),
        ([run(**REREAD), run()], True, ""),  # a cold first read
        ([run(**REREAD | {"disk_read_bytes": 5000 * MB, "refaulted_bytes": 4500 * MB})], True, "read 4.50 GB"),
        ([run(**REREAD | {"refaulted_bytes": 0})], False, ""),  # it empties the cache on purpose
        ([run(**REREAD | {"major_faults": 1})], False, ""),  # it streams a file
        ([run(**REREAD | {"disk_read_bytes": MB})], False, ""),  # another process reads
        ([run(**REREAD | {"refaulted_bytes": None})], False, "read 500.0 MB"),
    ],
)
def test_only_a_real_lack_of_memory_is_a_warning(runs, is_cold, sign):
    paging = Paging()
    for number, one in enumerate(runs):
        paging.add(one, is_cold=is_cold and not number)
    assert [sign in warning for warning in paging.warnings()] == ([True] if sign else [])
    assert bool(paging.conditions()) == bool(sign)


EVICTS = """
#include <fcntl.h>
#include <sys/mman.h>
int main(int count, char **words) {
    enum { SIZE = 12 << 20, MADV_PAGE_OUT = 21 };
    char *volatile bytes = mmap(0, SIZE, PROT_READ, MAP_SHARED, open(words[1], O_RDONLY), 0);
    madvise(bytes, SIZE, MADV_RANDOM);
    for (int at = 0; at < SIZE; at += 4096) count += ((volatile char *)bytes)[at];
    if (*words[2] == '1') madvise(bytes, SIZE, MADV_PAGE_OUT);
}
"""


@pytest.mark.slow
def test_a_mapped_file_that_the_kernel_evicts_between_uses_is_explained(ckflow, program, tmp_path):
    with write(tmp_path / "mapped", "").open("wb") as file:
        file.write(b"x" * (12 << 20))
        os.fsync(file.fileno())
    command = f"['{{binary}}', '{tmp_path}/mapped', '{{evicts}}']"
    program(f"choices: {{evicts: 0}}\nbuild: {{sources: [m.c]}}\nrun: {{command: {command}}}", m_c=EVICTS)
    table = ckflow("run p -s evicts=0,1 --repetitions 1 -e x").out
    kept, evicted = ckflow("run p -s evicts=0,1 --repetitions 1 -e x --format json").json
    assert "swapping" not in kept["conditions"]
    assert 8 < evicted["conditions"]["paging"]["reread_mb"] < 13
    assert "swapping (1 of 2 points): during the runs the program read" in " ".join(table.split())
