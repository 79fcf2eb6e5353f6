"""tune_kernel's sizes, restrictions, headers and keywords, in the forms that Kernel Tuner's users write."""

import itertools
import sys

import constraint
import numpy as np
import pytest

from ckflow.tuning.kernel.effects import idle_parameters
from ckflow.tuning.kernel.formulas import read_restrictions
from ckflow.tuning.kernel.headers import read_options
from ckflow.tuning.kernel.kernel import Kernel
from ckflow.tuning.kernel.keywords import budget_from, call_verify, in_own_words
from ckflow.tuning.space import Space
from ckflow.util.errors import InputError
from tests.support import write


def kernel_of(source="{}", names=(), size=100, grid_div=(None, None, None), blocks=(), options=()):
    return Kernel("k", source, size, list(names), grid_div, blocks, options)


@pytest.mark.parametrize(
    ("parameters", "more", "items", "work_group"),
    [
        ({"BLOCK_SIZE_X": 16}, {}, [112, 1, 1], [16, 1, 1]),
        ({"Block_Size_Y": 4, "block_size_x": 8}, {"size": np.array([20, 10])}, [24, 12, 1], [8, 4, 1]),
        ({"w": 8, "BLOCK_SIZE_Y": 2}, {"blocks": ["w"], "size": (8, "w * 2")}, [8, 16, 1], [8, 2, 1]),
        ({"block_size_x": 8, "t": 3}, {"grid_div": (["block_size_x", ["t"]], None, None)}, [40, 1, 1], [8, 1, 1]),
        ({"block_size_x": 8, "n": 3}, {"size": "n", "grid_div": ([], None, None)}, [24, 1, 1], [8, 1, 1]),
    ],
)
def test_launch_sizes(parameters, more, items, work_group):
    kernel = kernel_of(names=parameters, **more)
    instance = kernel.instance(parameters)
    assert (instance.items, instance.work_group) == (items, work_group)
    assumed = [f"{name} is taken" for name in parameters if not name.islower()]
    assert [notice.partition(" for the work-group")[0] for notice in kernel.sizes.notices()] == assumed


def test_a_work_group_size_that_no_parameter_gives_is_said():
    assert "Kernel Tuner's is 256" in kernel_of(names=["threads"]).sizes.notices()[0]
    assert "'thread'" in kernel_of(names=["w", "threads"], blocks=["w", "thread"]).sizes.notices()[0]
    with pytest.raises(InputError, match="Give block_size_names"):
        kernel_of(names=["block_size_x", "BLOCK_SIZE_X"])


def allowed(restrictions, names="abc", values=(1, 2, 3)):
    rules = read_restrictions(restrictions, dict.fromkeys(names, values))
    every = itertools.product(values, repeat=len(names))
    return [one for one in every if all(rule(dict(zip(names, one, strict=True))) for rule in rules)]


@pytest.mark.parametrize(
    "form",
    ["a < c", ["a <= c", "a != c"], ("a <= c", "a != c"), lambda p: p["a"] < p["c"], lambda c, a: a < c,
     lambda x, y, z: x < z, lambda *values: values[0] < values[2], lambda **p: p["a"] < p["c"],
     lambda a, c, gap=0: a + gap < c, lambda p, gap=0: p["a"] + gap < p["c"], lambda c, /, a: a < c,
     [(lambda x, y: x > y, ["c", "a"])], (lambda x, y: x > y, ["c", "a"]), [("a < c", ["a", "c"], None)],
     [constraint.FunctionConstraint(lambda x, y, z: x < z)],
     ["a <= c", (constraint.AllDifferentConstraint(), ["a", "c"])]],
)  # fmt: skip
def test_every_form_of_a_restriction_leaves_the_same_candidates(form):
    assert allowed(form) == [(a, b, c) for a, b, c in allowed(None) if a < c]


@pytest.mark.parametrize(
    "form", [lambda v: v != 3, lambda p: p["a"] != 3, lambda p: p.get("a") != 3, constraint.InSetConstraint([1, 2])]
)
def test_a_restriction_of_the_only_parameter(form):
    assert allowed(form, "a") == [(1,), (2,)]


def test_a_constraint_on_a_product_allows_a_large_factor_beside_a_zero():
    assert allowed(constraint.MaxProdConstraint(4), "ab", (0, 3, 9)) == [(0, 0), (0, 3), (0, 9), (3, 0), (9, 0)]


@pytest.mark.parametrize(
    ("form", "cause"),
    [(lambda x, y: True, r"takes \(x, y\)"), (lambda c, b, typo: True, "takes"), ([True], "cannot be True"),
     ([(min, ["d"])], "lists 'd'"), (lambda x, y, z: 1 / 0, "ZeroDivisionError")],
)  # fmt: skip
def test_a_restriction_that_could_mean_anything_is_refused(form, cause):
    with pytest.raises(InputError, match=cause):
        allowed(form)


@pytest.mark.parametrize(
    ("source", "more", "is_idle"),
    [("{ tiles; }", {}, True), ("{ /* tile */ } // tile", {}, True), ("#define tile 4\n{ tile; }", {}, True),
     ("{ a##b }", {}, True), ("{ tile; }", {}, False), ("#ifndef X\n#define tile 4\n#endif\n{ tile; }", {}, False),
     ("{ ti##le }", {}, False), ("{ T; }", {"options": ["-DT=tile"]}, False), ("{}", {"size": "9 * tile"}, False),
     (lambda p: f"{{ {p['tile'] * p['other']} }}", {}, False), ('#include "absent.h"\n', {}, False)],
)  # fmt: skip
def test_a_parameter_that_tunes_nothing_is_found(source, more, is_idle):
    space = Space({"tile": [1, 2], "other": [0, 1], "fixed": [1]})
    idle = idle_parameters(space, kernel_of(source, space.axes, **more).effect)
    assert ("tile" in idle) == is_idle and "fixed" not in idle


@pytest.mark.parametrize("options", [["-I", "in c"], ["-Iin c"], ["-I in c"], ['-DX=1 -I "in c" -w']])
def test_every_spelling_of_a_folder_of_headers(options, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in c").mkdir()
    assert read_options(options)[1] == [tmp_path / "in c"]


def test_headers_are_found_in_order_and_an_edit_is_a_new_kernel(tmp_path, monkeypatch):
    source = write(tmp_path / "source" / "k.cl", '#include "h.h"\n')
    places = [write(tmp_path / name / "h.h", f"from_{name}") for name in ("source", "given", "working", "script")]
    monkeypatch.chdir(tmp_path / "working")
    monkeypatch.setattr(sys.modules["__main__"], "__file__", str(tmp_path / "script" / "tune.py"), raising=False)
    hashes = set()
    for place in places:
        kernel = kernel_of([source, place], options=["-I../given"])
        place.unlink()
        assert f"from_{place.parent.name}" in kernel.instance({}).text
        hashes.add(kernel.source_hash)
    assert len(hashes) == len(places)


def test_a_header_that_cannot_be_followed_counts_as_edited_or_is_refused(tmp_path):
    first, second = (kernel_of('#define H "h.h"\n#include H\n') for _ in range(2))
    assert first.unseen_files(first.instance({})) != second.unseen_files(second.instance({}))
    path = write(tmp_path / "loop.h", '#include "loop.h"\n')
    with pytest.raises(InputError, match="includes itself"):
        kernel_of(f'#include "{path}"\n')


def test_kernel_tuners_keywords_are_taken_or_refused_by_name():
    assert in_own_words("f", {"iterations": 3, "cache": None, "observers": []}) == {"repetitions": 3}
    assert [budget_from(given, None) for given in ({"max_fevals": 9}, {"time_limit": 5}, {})] == ["9", "5s", None]
    assert call_verify(lambda answer, results: answer == results, [1], [1], 0)
    for name, value in {"observers": [object()], "platform": 0, "defines": {}}.items():
        with pytest.raises(InputError, match=f"Kernel Tuner's {name}"):
            in_own_words("f", {name: value})
    with pytest.raises(InputError, match="popsize"):
        budget_from({"max_fevals": 9, "popsize": 3}, None)
