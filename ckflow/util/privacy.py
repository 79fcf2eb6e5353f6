"""Points get published, so they spell out neither the user's home folder nor the secrets of the environment."""

import functools
import hashlib
import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote, quote_plus, unquote

import msgspec

#: Names further variables as secrets.
MORE_SECRETS = "CKFLOW_SECRETS"
_SECRET_NAME = re.compile(
    r"(TOKEN|SECRETS?|PASSWORD|PASSWD|PASSPHRASE|CREDENTIALS?|(API|ACCESS|PRIVATE|SECRET)KEY|AUTHORIZATION|_PWD"
    r"|(^|_)(KEY|PASS|AUTH|PAT|COOKIE|WEBHOOK))\d*(_|$)",
    re.IGNORECASE,
)
_NAMES_A_PLACE = re.compile(r"_(FILE|PATH|DIR|SOCK)$", re.IGNORECASE)
#: Too short, or a word or a number, which other text holds by chance.
_HARMLESS = re.compile(r".{0,5}|[A-Za-z]{0,8}|[\d.]{0,11}", re.DOTALL)
_URL_LOGIN = re.compile(r"://([^\s/:@]*):([^\s/]+)@|://([^\s/:@]{16,})@")
_MASK = re.compile(r"\[secret (\w+) (\w{6}|part)\]")
#: The least of a secret that is masked at the edge of a text, and within one.
_SHORTEST, _SHORTEST_WITHIN = 4, 12
#: The fields that ckflow fills with its own words, ids and hashes, and those whose text may have been cut short.
_OWN_FIELDS = {"uid", "identity", "created", "status", "better", "commit", "hash", "sha256", "first"}
_CUT_FIELDS = {"message", "log", "warnings", "subject"}
#: The variables of the targets that this process has used.
_of_targets: set[tuple[str, str]] = set()
Value = TypeVar("Value")


def public_path(path: Path) -> str:
    """A path with ~ for the home folder."""
    home = str(Path.home()).rstrip(os.sep)
    if home and path.is_relative_to(home):
        return "~" + str(path).removeprefix(home)
    return str(path)


def public_text(text: str) -> str:
    """A message or a log with ~ for the home folder, and with nothing that JSON cannot hold."""
    home = str(Path.home()).rstrip(os.sep)
    if home:
        text = text.replace(home + os.sep, "~/")
    return text.encode(errors="replace").decode()


@functools.cache
def secret_digest(name: str, value: str) -> str:
    """Slow to compute, as a password's hash is, and so short that countless other values have it too."""
    digest = hashlib.scrypt(os.fsencode(value), salt=f"ckflow {name}".encode(), n=1 << 13, r=8, p=1)
    return digest.hex()[:6]


class Secrets:
    """The secrets among some variables, in every spelling that a program is likely to print."""

    def __init__(self, variables: Iterable[tuple[str, str]]) -> None:
        variables = sorted(variables)
        named = " ".join(value for name, value in variables if name == MORE_SECRETS).replace(",", " ").split()
        #: The name of the variable, by each spelling.
        self._names: dict[str, str] = {}
        for name, value in variables:
            for secret in _secrets_in(name, value, is_named=name in named):
                for once in _spellings(secret):
                    for twice in _spellings(once):  # as in JSON that a shell then quotes
                        self._names.setdefault(twice, re.sub(r"\W", "_", name))

    def masked(self, value: Value) -> Value:
        """Any text, struct, list or dict, with a mask for each secret. Texts that differ stay different."""
        return _rewritten(value, self._masked_text) if self._names else value

    def revealed(self, value: Value) -> Value:
        """The reverse of `masked`, for the secrets that still have the same value."""
        return _rewritten(value, lambda text, _: _MASK.sub(self._original, text)) if self._names else value

    def masked_number(self, number: Value) -> Value | str:
        """A number is masked only where the whole of it is a secret."""
        return self.masked(str(number)) if str(number) in self._names else number

    def found_in(self, content: bytes) -> list[str]:
        """The variables whose values a file holds."""
        return sorted({name for spelling, name in self._names.items() if os.fsencode(spelling) in content})

    def _original(self, mask: re.Match[str]) -> str:
        for spelling, name in self._names.items():
            if name == mask[1] and secret_digest(name, spelling) == mask[2]:
                return spelling
        return mask[0]

    def _masked_text(self, text: str, may_be_cut: bool) -> str:
        spans = []
        for spelling, name in self._names.items():
            if spelling in text:
                spans += [(start, start + len(spelling), name) for start in _places(spelling, text)]
            if may_be_cut and len(text) >= _SHORTEST:
                spans += [(start, end, name) for start, end in _cut_spans(spelling, text)]
        if not spans:
            return text
        masks = [mask.span() for mask in _MASK.finditer(text)]
        result, done = "", 0
        for start, end, name in sorted(spans, key=lambda span: (span[0], -span[1])):
            if end <= done or any(left <= start and end <= right for left, right in masks):
                continue
            # The digest of a few characters would give them away.
            is_whole = start >= done and text[start:end] in self._names
            digest = secret_digest(name, text[start:end]) if is_whole else "part"
            result += f"{text[done:start]}[secret {name} {digest}]"
            done = end
        return result + text[done:]


def note_environment(variables: Mapping[str, str]) -> None:
    """Count a target's secrets among the known ones, from now on."""
    _of_targets.update(variables.items())


def known_secrets() -> Secrets:
    """The secrets of this process, and of the targets that it has used."""
    return _secrets_of(frozenset(os.environ.items()).union(_of_targets.copy()))


def masks_in(value: object) -> list[str]:
    """The variables for which a text, struct, list or dict holds a mask."""
    names: set[str] = set()

    def note(text: str, _may_be_cut: bool) -> str:
        names.update(f"${mask[1]}" for mask in _MASK.finditer(text))
        return text

    _rewritten(value, note)
    return sorted(names)


@functools.lru_cache(maxsize=1)
def _secrets_of(variables: frozenset[tuple[str, str]]) -> Secrets:
    return Secrets(variables)


def _secrets_in(name: str, value: str, *, is_named: bool) -> Iterator[str]:
    """What is secret in one variable: its value and each line of it, and the password of any URL."""
    value = value.strip()
    if is_named and len(value) >= _SHORTEST:
        yield value
    if is_named or (_SECRET_NAME.search(name) and not _NAMES_A_PLACE.search(name) and name != MORE_SECRETS):
        for text in [value, *map(str.strip, value.splitlines())]:
            if not _HARMLESS.fullmatch(text):
                yield text
    for user, password, token in _URL_LOGIN.findall(value):
        if token:
            yield token
        elif _HARMLESS.fullmatch(unquote(password)):
            yield f"{user}:{password}@"
        else:
            yield from (password, unquote(password))


def _spellings(text: str) -> set[str]:
    raw = os.fsencode(text)
    return {
        text,
        public_text(text),
        text.replace("'", "'\\''"),  # shells
        text.replace("'", "'\"'\"'"),
        re.sub(r"[^\w@%+=:./-]", r"\\\g<0>", text),
        re.sub(rb"[\x80-\xff]", lambda byte: b"\\%03o" % byte[0][0], raw).decode(),
        repr(text)[1:-1],
        json.dumps(text)[1:-1],
        json.dumps(text)[1:-1].replace("/", "\\/"),
        json.dumps(text, ensure_ascii=False)[1:-1],
        quote(raw),
        quote(raw, safe=""),
        re.sub("%..", lambda code: code[0].lower(), quote(raw, safe="")),
        quote_plus(raw),
    }


def _places(part: str, text: str) -> Iterator[int]:
    start = text.find(part)
    while start >= 0:
        yield start
        start = text.find(part, start + 1)


def _common_length(one: str, other: str) -> int:
    return len(os.path.commonprefix([one, other]))  # noqa: RUF071 - they are no paths


def _cut_spans(secret: str, text: str) -> Iterator[tuple[int, int]]:
    """Where a text holds only the start or only the end of a secret."""
    for start in _places(text[:_SHORTEST], secret):
        if text.startswith(secret[start:]):
            yield 0, len(secret) - start
    for start in _places(secret[:_SHORTEST], text):
        length = _common_length(secret, text[start:])
        if length >= _SHORTEST_WITHIN or start + length == len(text):
            yield start, start + length
    if len(secret) > _SHORTEST_WITHIN:
        for start in _places(secret[-_SHORTEST_WITHIN:], text):
            end = start + _SHORTEST_WITHIN
            yield end - _common_length(secret[::-1], text[:end][::-1]), end


def _rewritten(whole: Value, rewrite: Callable[[str, bool], str]) -> Value:
    """A value with each text in it rewritten. What does not change is not copied, and what was shared stays so."""
    done: dict[int, Any] = {}

    def visit(value: Any, may_be_cut: bool) -> Any:
        if isinstance(value, str):
            return rewrite(value, may_be_cut)
        if not isinstance(value, msgspec.Struct | dict | list) or not value:
            return value
        if id(value) not in done:
            new = visit_parts(value, may_be_cut)
            done[id(value)] = value if new == value else new
        return done[id(value)]

    def visit_parts(value: Any, may_be_cut: bool) -> Any:
        if isinstance(value, dict):
            return {visit(key, False): visit(item, may_be_cut) for key, item in value.items()}
        if isinstance(value, list):
            return [visit(item, may_be_cut) for item in value]
        fields = {}
        for name in value.__struct_fields__:
            if name not in _OWN_FIELDS:
                fields[name] = visit(getattr(value, name), name in _CUT_FIELDS)
        return msgspec.structs.replace(value, **fields)

    result: Value = visit(whole, False)
    return result
