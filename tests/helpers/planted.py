"""A C project whose history has a slowdown planted in one function."""

from tests.helpers.repository import Repository

MAIN = """
#include <stdio.h>
#include <stdlib.h>
unsigned checksum(const unsigned char *, int), longest_run(const unsigned char *, int);
void scramble(unsigned char *, int, unsigned);
static unsigned char text[1 << 16];
int main(int argc, char **argv) {
    unsigned total = 0;
    for (int pass = atoi(argv[1]); pass > 0; pass--) {
        scramble(text, sizeof text, pass);
        total += checksum(text, sizeof text) + longest_run(text, sizeof text);
    }
    printf("%u\\n", total);
}
"""
TEXT = """
void scramble(unsigned char *text, int size, unsigned seed) {
    for (int at = 0; at < size; at++) text[at] = (seed = seed * 1103515245 + 12345) >> 24;
}
unsigned longest_run(const unsigned char *text, int size) {
    unsigned longest = 0, run = 0;
    for (int at = 1; at < size; at++) {
        run = text[at] == text[at - 1] ? run + 1 : 0;
        if (run > longest) longest = run;
    }
    return longest;
}
"""
CHECKSUM = """
unsigned checksum(const unsigned char *text, int size) {
    unsigned sum = 0;
    for (int pass = 0; pass < PASSES; pass++)
        for (int at = 0; at < size; at++) sum = (sum * 31 + text[at]) ^ (sum >> 7);
    return sum;
}
"""
BUILD = "--build '$CC -O2 -static main.c text.c checksum.c -o bench'"


def assert_bisect_names_the_commit_and_the_function(ckflow, monkeypatch, folder, passes, flags=""):
    repository = Repository(folder)
    files = {"main.c": MAIN, "text.c": TEXT, "checksum.c": CHECKSUM.replace("PASSES", "1")}
    good = repository.commit("start", files)
    # This moves every address after it.
    repository.commit("innocent", {"text.c": f"int unused(int n) {{ return n * n; }}\n{TEXT}"})
    guilty = repository.commit("guilty", {"checksum.c": CHECKSUM.replace("PASSES", "8")})
    monkeypatch.chdir(folder)
    line = f"bisect --command './bench {passes}' {BUILD} --good {good} --profile --max-time 1 -e found {flags}"
    result = ckflow(line)
    assert result.out == f"{guilty}\n"
    first_row = result.err.rpartition("─\n")[2].splitlines()[0].split()
    assert first_row[0] == "checksum" and "gained" in first_row, result.err
    points = ckflow("show experiment points found --format json").json
    profiled = {point["source"]["revision"]["subject"] for point in points if point["source"].get("profiles")}
    assert profiled == {"innocent", "guilty"}
    return line, result
