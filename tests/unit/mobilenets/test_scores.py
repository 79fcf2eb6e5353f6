"""Which images are scored, and which scores are marked."""

import json
import random
from collections import Counter
from types import SimpleNamespace

import pytest
from scipy.stats import chi2_contingency

from ckflow.analysis.rows import Rows
from ckflow.analysis.suspects import suspects
from ckflow.formats.foreign import foreign_point
from ckflow.nn.tasks.images import across_classes, count_seen, labelled_images
from ckflow.schema.point_parts import Source
from ckflow.schema.program import Metric
from tests.support import write


def scored(uid, top1, images, **deps):
    series = {"top1": (Metric("", "higher", exact=True), [[top1]])}
    if images:
        series["images"] = Metric(exact=True), [[images]]
    deps = {role: {"name": name} for role, name in {"library": uid, **deps}.items()}
    return foreign_point(
        "test", series, ["top1"], Source(), uid=uid, program="p", target="t", status="ok", choices={}, deps=deps
    )


@pytest.mark.parametrize(
    ("low", "high", "images", "is_suspect"),
    [
        (0.616, 0.722, 500, True),
        (0.70, 0.722, 500, False),
        (0.70, 0.722, 50_000, True),
        (0, 1, 1, False),
        (0.5, 0.8, 10, False),
        (0.616, 0.722, None, False),
        (0.1, 0.722, None, True),
    ],
)
def test_a_gap_is_judged_by_the_number_of_images(low, high, images, is_suspect):
    found = suspects([scored("old", low, images), scored("new", high, images)], ["top1"])
    assert list(found) == (["old"] if is_suspect else [])
    assert all("library old" in warning and "with new" in warning for warning in found.values())


def test_the_verdicts_are_those_of_scipys_chi_squared_test():
    chance = random.Random(1)
    for _ in range(200):
        images = chance.choice([20, 100, 500])
        low, high = sorted(chance.sample(range(images // 2, images * 3 // 4), 2))
        expected = chi2_contingency([[low, images - low], [high, images - high]]).pvalue < 0.05
        points = [scored("a", low / images, images), scored("b", high / images, images)]
        assert bool(suspects(points, ["top1"])) == expected


def test_other_weights_may_score_somewhat_lower():
    def found(top1):
        return suspects([scored("a", top1, 50_000, weights="int8"), scored("b", 0.71, 50_000)], ["top1"])

    assert not found(0.68) and list(found(0.1)) == ["a"]


def test_a_program_says_what_counts_its_cases_and_which_dependencies_decide_a_score():
    def point(uid, score, text, *, is_declared):
        series = {"right": (Metric("", "higher", exact=True, out_of="words"), [[score]])}
        series["words"] = Metric(exact=True), [[50_000]]
        deps = {"text": {"name": text, "decides_scores": is_declared}}
        fields = {"uid": uid, "program": "p", "target": "t", "status": "ok", "choices": {}, "deps": deps}
        return foreign_point("test", series, ["right"], Source(), **fields)

    def found(**how):
        return suspects([point("a", 0.68, "news", **how), point("b", 0.71, "novels", **how)], ["right"])

    assert "right is 0.68 on 50,000 words with text news" in found(is_declared=False)["a"]
    assert not found(is_declared=True)


def test_any_start_of_a_set_covers_its_classes_evenly(tmp_path):
    images = [(f"{label}/{number:03}.jpg", label) for label in range(10) for number in range(380 + label)]
    listing = write(tmp_path / "images.json", json.dumps(images))
    env = SimpleNamespace(path="/set", variables={"IMAGENET_LIST": listing})
    for skip, limit in ((0, 10), (0, 100), (7, 380)):
        taken = Counter(label for _, label in labelled_images(env, skip, limit))
        assert taken == dict.fromkeys(range(10), limit // 10)
    ordered = across_classes(images)
    assert sorted(ordered) == images
    assert across_classes(random.Random(1).sample(images, len(images))) == ordered
    first = [label for _, label in across_classes([(str(label), label) for label in range(1000)])[:100]]
    assert 25 < sum(label < 398 for label in first) < 55


def test_training_images_are_known_by_name_or_folder():
    names = ["n01440764/n01440764_10026.JPEG", "n01440764/ILSVRC2012_val_00000293.JPEG", "train/a.jpg", "b.jpg"]
    for folder, seen in (("/train/set/val", 2), ("/set/train", 4)):
        assert count_seen(SimpleNamespace(path=folder), [(f"{folder}/{name}", 0) for name in names]) == seen


def test_a_stored_score_on_imagenette_is_marked_without_a_count():
    point = scored("a", 0.8, 100)
    assert not Rows([point]).warnings(point)
    point.deps["images"] = {"name": "images-imagenette2-160"}
    assert Rows([point]).warnings(point)[0].startswith("seen images: nearly all")


def test_names_count_only_in_the_points_of_an_earlier_release():
    def found(release, *points):
        for point in points:
            point.source.ckflow = release
        return suspects(points, ["top1"])

    counted = scored("a", 0.616, 500), scored("b", 0.722, 500)
    assert found("", *counted) and not found("0.2.0", *counted)
    weighted = scored("a", 0.1, 500, weights="x"), scored("b", 0.7, 500, weights="y")
    for point in weighted:
        point.deps["library"]["decides_scores"] = True
    assert "with weights x" in found("0.2.0", *weighted)["a"]
