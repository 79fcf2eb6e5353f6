"""Headers of winners, built into C programs."""

import json
import random
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import ckflow as api
from ckflow.schema.launches import ArgumentUsed, LaunchUsed
from ckflow.schema.winner_file import ShippedWinner, WinnerFile
from ckflow.share.winners import header
from ckflow.tuning import tuner
from tests.support import missing, tool, write

HOST = Path(__file__).parents[3] / "docs/examples/run_winner.c"
STRICT = ["-std=c99", "-Wall", "-Wextra", "-pedantic", "-Wno-overlength-strings", "-Werror"]
#: Without `slow`, the first size would be as good as any.
SCALE = """
kernel void scale(global float *out, global const float *in, local float *kept, short offset, float factor) {
    int first = get_global_id(0) * each;
    for (volatile int slow = 0; each == 1 && slow < 300; slow++) continue;
    kept[get_local_id(0)] = offset; // "??/" */
    for (int i = first; i < first + each && i < 1001; i++) out[i] = factor * in[i] + kept[get_local_id(0)];
}"""


@pytest.fixture
def run_winner(opencl):
    """Builds the documented host program with tuned.h, and runs it on arrays. Gives one buffer as floats."""

    def run(program, problem, inputs, output):
        driver = json.loads(header.stored_json(Path("tuned.h").read_text()))["winners"][0]["driver"]
        metas = {path.parent: path.read_text() for path in opencl.parent.glob("opencl-*/meta.json")}
        env = next(folder for folder, meta in metas.items() if json.dumps(driver) in meta)
        if "headers" not in json.loads(metas[env])["tags"]:
            missing("CL/cl.h")
        for number, array in inputs.items():
            array.tofile(f"{number}.in")
        script = f'. "$0" && "$1" {" ".join(STRICT)} -I. "$2" -lOpenCL -o host && ./host "$3" "$4"'
        subprocess.run(["sh", "-c", script, env / "env.sh", tool("cc"), HOST, program, problem], check=True)
        return np.fromfile(f"{output}.out", np.float32)

    return run


@pytest.mark.system
def test_a_c_program_runs_the_winner_of_tune_kernel(run_winner):
    import pyopencl

    tuned_on, other = np.random.default_rng(0).random((2, 1001), np.float32)
    result = api.tune_kernel(
        "scale", SCALE, 1001, [np.zeros_like(other), tuned_on, pyopencl.LocalMemory(32), -3.0, 2],
        {"each": [1, 4], "block_size_x": [8]}, grid_div_x=["each", "block_size_x"],
        answer=[2 * tuned_on - 3, None, None, None, None],
    )  # fmt: skip
    finalists = api.load().query("uid not in @result.points.uid").set_index("each").time_ms
    assert result.best["each"] == 4 and 1 < result.gain.low < result.gain.value < result.gain.high
    assert result.gain.value == pytest.approx(finalists[1] / finalists[4])
    result.write("tuned.h")
    result.write("tuned.h", problem="another")
    np.testing.assert_allclose(run_winner("scale", "1001", {1: other}, 0), 2 * other - 3, rtol=1e-6)
    result.write("tuned.json")
    (winner,) = json.loads(Path("tuned.json").read_text())["winners"]
    (launch,) = winner["launches"]
    assert (launch["global_size"], launch["local_size"], winner["notes"]) == ([256, 1, 1], [8, 1, 1], [])
    assert [one.get("bytes") for one in launch["arguments"][3:]] == ["fdff", "00000040"]


@pytest.mark.system
def test_a_c_program_runs_the_winner_of_gemm(ckflow, run_winner, monkeypatch):
    # With the default ruled out, the winner packs both matrices, and so has three launches.
    problems_of = tuner.problems_of
    monkeypatch.setattr(tuner, "problems_of", lambda *given: [replace(problems_of(*given)[0], default=None)])
    ckflow("tune gemm -s shape=13x19x23 -s alpha=2 -s strategy=reshaped --budget 1 -e products")
    ckflow("export products -o tuned.h")
    (winner,) = json.loads(header.stored_json(Path("tuned.h").read_text()))["winners"]
    assert [launch["kernel"] for launch in winner["launches"]] == ["pack_lhs", "pack_rhs", "multiply"]
    assert winner["gain"] is None and [buffer["name"] for buffer in winner["buffers"][:3]] == ["A", "B", "result"]
    random = np.random.default_rng(1)
    a, b = random.random((13, 23), np.float32), random.random((23, 19), np.float32)
    product = run_winner("gemm", "alpha=2.0 beta=0.0 precision=fp32 shape=13x19x23", {0: a, 1: b}, 2)
    np.testing.assert_allclose(product.reshape(13, 19), 2 * a.astype(float) @ b, rtol=1e-5)
    ckflow("export products -o products.zip")
    ckflow("import products.zip -e copy")
    assert "only its parameters" in ckflow("export copy -o copy.h").err


@pytest.mark.system
def test_a_default_outside_the_given_choices_is_said_and_its_buffers_are_named(run_winner, monkeypatch):
    monkeypatch.setattr("ckflow.tuning.results.is_worth_it", lambda *_: False)
    result = api.tune("gemm", {"shape": "5x6x7", "beta": -1.5, "strategy": "native"}, budget=1)
    result.write("tuned.h")
    (winner,) = json.loads(header.stored_json(Path("tuned.h").read_text()))["winners"]
    assert result.best["strategy"] == "auto" and winner["notes"] == result.notes
    assert "the default, which has strategy=auto" in result.notes[0]
    at = {buffer["name"]: position for position, buffer in enumerate(winner["buffers"])}
    a, b, c = (np.random.default_rng(1).random(shape, np.float32) for shape in [(5, 7), (7, 6), (5, 6)])
    product = run_winner("gemm", winner["problem"], {at["A"]: a, at["B"]: b, at["C"]: c}, at["result"])
    np.testing.assert_allclose(product.reshape(5, 6), a.astype(float) @ b - 1.5 * c, atol=1e-5)


@pytest.mark.system
def test_tune_gives_the_gain_and_writes_from_python(workspace):
    result = api.tune(command="""printf '{"cost": %s}' {n} > $CKFLOW_RESULT""", choices={"n": [6, 2]}, minimize="cost")
    result.write("tuned.json")
    (winner,) = json.loads(Path("tuned.json").read_text())["winners"]
    assert winner["parameters"] == result.best == {"n": 2}
    assert winner["gain"]["value"] == result.gain.value == pytest.approx(3)


@pytest.mark.parametrize("language", [STRICT, pytest.param(["-xc++", "-Wall", "-Werror"], marks=pytest.mark.system)])
def test_any_text_stays_text_in_c(language, tmp_path):
    pieces = ['"', "\\", "\n", "\r", "??/", "??=", "*/", "/*", "%s", "\x01", "7", "a", "é", "\u2028", "😀", "\\u002a"]
    choose = random.Random(0).choices
    texts = [f"{number}{''.join(choose(pieces, k=12))}" for number in range(40)]
    winners = []
    for text in texts:
        launch = LaunchUsed(text, text, text, (1, 1, 1), (1, 1, 1), [ArgumentUsed("value", number=text)], False)
        winners.append(
            ShippedWinner(
                program=text, device=text, problem=text, driver=text, parameters={text: text}, compiler_flags=[text],
                metric=text, median=1, gain=None, point=text, notes=[text], buffers=[], launches=[launch],
            )
        )  # fmt: skip
    rendered = header.render(WinnerFile("ckflow-winners 1", winners), '3 "odd" name')
    assert [one["notes"][0] for one in json.loads(header.stored_json(rendered))["winners"]] == texts
    write(tmp_path / "odd.h", rendered)
    write(tmp_path / "other.h", header.render(WinnerFile("ckflow-winners 1", winners[:1]), "other"))
    write(
        tmp_path / "show.c",
        r"""#include <stdio.h>
        #include "odd.h"
        #include "other.h"
        #define ALL tuned_3__odd__name_winners
        int main(void) {
            for (int i = 0; ALL[i]; i++) {
                char padded[200];
                snprintf(padded, sizeof padded, " %s  ", ALL[i]->device);
                const struct ckflow_winner *found = ckflow_find(ALL, ALL[i]->program, padded, ALL[i]->problem);
                const char *text = ckflow_find_parameter(found, found->notes)->text;
                printf("%s%s%s%c", text, found->launches->source, found->launches->build_options, 0);
            }
            return ckflow_find(other_winners, ALL[0]->program, ALL[1]->device, ALL[0]->problem) != NULL;
        }
        """,
    )
    compiler = tool("c++" if "-xc++" in language else "cc")
    subprocess.run([compiler, *language, "show.c", "-o", "show"], cwd=tmp_path, check=True)
    assert subprocess.check_output([tmp_path / "show"]).decode().split("\0")[:-1] == [3 * text for text in texts]
