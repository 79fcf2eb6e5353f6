"""No spelling of a secret, whole or cut, survives masking, and nothing else changes."""

import json
import random
import shlex
import string
from urllib.parse import quote, quote_plus

import pytest

from ckflow.schema.point import FORMAT, Point
from ckflow.store.storable import storable
from ckflow.util import privacy
from ckflow.util.privacy import Secrets, masks_in

SPELLINGS = [str, shlex.quote, json.dumps, repr, quote, quote_plus, lambda text: shlex.quote(json.dumps(text))]


def point_with(**fields):
    blank = {"choices": {}, "characteristics": {}, "features": {}, "deps": {}}
    return Point(format=FORMAT, uid="0" * 16, program="p", target="t", status="ok", **blank | fields)


@pytest.mark.parametrize("seed", range(40))
@pytest.mark.slow
def test_a_secret_is_masked_in_any_spelling_and_wherever_it_is_cut(seed):
    chance = random.Random(seed)
    pieces = ["".join(chance.choices(string.ascii_uppercase, k=6)) + "7" for _ in range(3)]
    secret = pieces[0] + "".join(chance.choice(" '\"\\/&+%\né$") + piece for piece in pieces[1:])
    variable = ("API_TOKEN", secret)
    if seed % 4 == 0:
        variable = ("DATABASE", f"sql://me:{quote(secret, safe='')}@host/name")
    secrets, spelled = Secrets([variable]), chance.choice(SPELLINGS)(secret)
    text, cut = f"before {spelled} after", chance.randrange(len(spelled))
    point = point_with(
        log=f"{spelled[cut:]} after",
        message=f"before {spelled[:cut]}",
        warnings=[text],
        choices={"key": text},
        deps={"role": {text: [text]}},
    )
    masked = secrets.masked(point)
    assert not any(piece in repr(masked) for piece in pieces)
    assert masked.warnings[0].startswith("before ") and masked.warnings[0].endswith(" after")
    assert secrets.masked(masked) == masked
    assert secrets.revealed(masked).choices == point.choices
    assert masks_in(Secrets([(variable[0], "another-value-1")]).revealed(masked.choices)) == [f"${variable[0]}"]


def test_two_values_of_one_variable_have_two_masks():
    masks = {Secrets([("API_KEY", value)]).masked(value) for value in ("made-up-1", "made-up-2")}
    assert len(masks) == 2 and "made-up" not in str(masks)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("USE_TOKEN", "true"),
        ("AUTH", "disabled"),
        ("SORT_KEY", "1000000"),
        ("TOKENIZER", "base-uncased"),
        ("GIT_AUTHOR_NAME", "a long name"),
        ("SSH_AUTH_SOCK", "/run/agent.1"),
        ("PWD", "/some/folder"),
    ],
)
def test_a_harmless_value_stays_unless_the_user_names_it(name, value):
    assert Secrets([(name, value)]).masked(f"x {value} y") == f"x {value} y"
    assert value not in Secrets([(name, value), ("CKFLOW_SECRETS", f"OTHER,{name}")]).masked(f"x {value} y")


def test_a_targets_secret_is_masked_on_storing(monkeypatch):
    monkeypatch.setattr(privacy, "_of_targets", set())
    privacy.note_environment({"BOARD_PASSWORD": "123456789012"})
    stored = storable(point_with(log="got 123456789012.", choices={"pin": 123456789012, "size": 1234}))
    assert "123456789012" not in repr(stored) and stored.choices["size"] == 1234
