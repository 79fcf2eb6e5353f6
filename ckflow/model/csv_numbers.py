"""Numbers as spreadsheets save them: with a decimal point or comma, and with or without thousands marks."""

import re

_SPACES = " \u00a0\u202f\u2009'\u2019"


def _number_pattern(decimal_mark: str, thousands_mark: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}(?:[{thousands_mark}{_SPACES}]\d{{3}})+"
    return re.compile(rf"([-+\u2212]?)({grouped}|\d+)(?:[{decimal_mark}](\d+))?([eE][-+]?\d+)?")


_PATTERNS = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}


def readings(text: str) -> dict[str, str]:
    """The plain spelling of a number under each decimal mark that can read it: 1.024 has two, and 0,25 has one."""
    found = {}
    for decimal_mark, pattern in _PATTERNS.items():
        if match := pattern.fullmatch(text):
            sign, whole, fraction, exponent = match.groups("")
            plain = sign.replace("\u2212", "-") + re.sub(r"\D", "", whole)
            if fraction:
                plain += f".{fraction}"
            found[decimal_mark] = plain + exponent
    # No spreadsheet puts thousands marks before an exponent.
    if len(found) == 2 and "e" in text.lower():
        decimal_mark = "," if "," in text else "."
        return {decimal_mark: found[decimal_mark]} if decimal_mark in text else found
    return found
