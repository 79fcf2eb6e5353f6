"""Putting values into a POSIX shell script so that each stays text, wherever in the script it stands.

A value reaches the shell in a variable. How that variable must be written depends on the quoting around it, so
the script is scanned by the rules of "Shell Command Language" in POSIX, sections 2.2 to 2.7.
"""

import re
import shlex
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass

from ckflow.util.errors import InputError

#: Stands for a value in the script. No command can hold this character.
SLOT = "\0"

_WORD_ENDS = " \t\n;&|<>()"
_HERE_DOCUMENT = re.compile(r"""<<(-?)[ \t]*((?:'[^'\0]*'|"[^"\0]*"|\\[^\0]|[^\s;&|<>()\0])+)""")
_CASE = re.compile(r"""case\s+(?:"[^"]*"|'[^']*'|\$\([^)]*\)|[^\s"'])+\s+in\s""")
_ESAC = re.compile(r"esac(?![^\s;&|<>()])")
_PATTERN_OPERATOR = re.compile(r"(\w+|[@*])[#%/]")
_ARITHMETIC = re.compile(r"(0[xX][0-9a-fA-F]+|[\d\s+\-*/%<>&|^~()])*")


@dataclass(frozen=True)
class Value:
    """What one placeholder stands for."""

    name: str
    text: str

    @property
    def variable(self) -> str:
        return f"${{ckflow_{self.name}}}"

    @property
    def is_plain(self) -> bool:
        """Whether the shell gives none of its characters a meaning."""
        return shlex.quote(self.text) == self.text


def fill_script(script: str, values: Iterable[Value]) -> str:
    """The script with its slots filled by the values, in order."""
    slots = _Slots(deque(values), [], {})
    _Scanner(script, slots).commands()
    first, *rest = script.split(SLOT)
    assignments = [f"ckflow_{name}={shlex.quote(text)}; " for name, text in sorted(slots.variables.items())]
    filled = [text + after for text, after in zip(slots.filled, rest, strict=True)]
    return "".join([*assignments, first, *filled])


def has_open_quote(script: str) -> bool:
    """Whether the shell would reach the end of the script inside quotes."""
    scanner = _Scanner(script.replace(SLOT, ""), _Slots(deque(), [], {}))
    scanner.commands()
    return scanner.has_open_quote


@dataclass
class _Slots:
    waiting: deque[Value]
    filled: list[str]
    variables: dict[str, str]


class _Scanner:
    """Each method reads one construct, from just after its opening to just after its end."""

    def __init__(self, text: str, slots: _Slots, *, in_backquotes: bool = False) -> None:
        self._text, self._slots, self._in_backquotes = text, slots, in_backquotes
        self._at = 0
        self.has_open_quote = False

    def commands(self, *, until_parenthesis: bool = False) -> None:
        documents: list[re.Match[str]] = []
        open_cases = 0
        while self._at < len(self._text):
            starts_word = self._at == 0 or self._text[self._at - 1] in _WORD_ENDS
            if starts_word and _CASE.match(self._text, self._at):
                open_cases += 1
            elif starts_word and open_cases and _ESAC.match(self._text, self._at):
                open_cases -= 1
            if starts_word and self._take("#"):
                self._comment()
            elif self._take("<<<"):
                continue
            elif match := _HERE_DOCUMENT.match(self._text, self._at):
                documents.append(match)
                self._at = match.end()
            elif self._take("\n"):
                while documents:
                    self._here_document(documents.pop(0))
            elif self._take("("):
                self.commands(until_parenthesis=True)
            elif self._take(")"):
                # Within `case`, it ends a pattern.
                if until_parenthesis and not open_cases:
                    return
            else:
                self._unquoted()

    def expanded_text(self, *, until: str = "", always_variable: bool = False) -> None:
        """The inside of double quotes, or of a here-document."""
        while self._at < len(self._text):
            if until and self._take(until):
                return
            if self._take(SLOT):
                self._fill("{}", always_variable=always_variable)
            elif not self._expansion(quoted=True):
                self._at += 1
        if until:
            self.has_open_quote = True

    def _take(self, start: str) -> bool:
        if not self._text.startswith(start, self._at):
            return False
        self._at += len(start)
        return True

    def _unquoted(self) -> None:
        if self._take(SLOT):
            # Digits before < or > would name a file descriptor.
            self._fill('"{}"', always_variable=self._text.startswith(("<", ">"), self._at))
        elif self._take("'"):
            self._single_quotes("'")
        elif self._take("$'"):
            self._single_quotes("$'")
        elif self._take('"'):
            self.expanded_text(until='"')
        elif not self._expansion(quoted=False):
            self._at += 1

    def _expansion(self, *, quoted: bool) -> bool:
        """Read an escape or a substitution, if one starts here."""
        if self._take("\\" + SLOT):
            self._fill_plain("follows a backslash", "Remove the backslash, or double it.")
        elif self._take("\\"):
            self._at += 1
        elif self._take("$(("):
            self._arithmetic()
        elif self._take("$("):
            self.commands(until_parenthesis=True)
        elif self._take("${"):
            self._parameter(quoted=quoted)
        elif self._take("`"):
            self._backquotes(quoted=quoted)
        else:
            return False
        return True

    def _comment(self) -> None:
        while self._at < len(self._text) and self._text[self._at] != "\n":
            if self._take(SLOT):
                self._fill("{}")
            else:
                self._at += 1

    def _single_quotes(self, opening: str) -> None:
        while self._at < len(self._text):
            if self._take("'"):
                return
            if self._take(SLOT):
                self._fill('\'"{}"' + opening)
            elif not (opening == "$'" and (self._take("\\\\") or self._take("\\'"))):
                self._at += 1
        self.has_open_quote = True

    def _parameter(self, *, quoted: bool) -> None:
        """The inside of ${...}. Double quotes around it do not quote a pattern within it."""
        if _PATTERN_OPERATOR.match(self._text, self._at):
            quoted = False
        while self._at < len(self._text) and not self._take("}"):
            if not quoted:
                self._unquoted()
            elif self._take(SLOT):
                self._fill("{}")
            elif self._take('"'):
                self.expanded_text(until='"')
            elif not self._expansion(quoted=True):
                self._at += 1

    def _arithmetic(self) -> None:
        depth = 2
        while self._at < len(self._text) and depth:
            if self._take("("):
                depth += 1
            elif self._take(")"):
                depth -= 1
            elif self._take(SLOT):
                # Some shells run the commands that they find in an expression's variables.
                if _ARITHMETIC.fullmatch(self._slots.waiting[0].text):
                    self._fill("{}")
                else:
                    self._fill_plain("stands in $((...))", "Give it a whole number.")
            elif not self._expansion(quoted=True):
                self._at += 1

    def _backquotes(self, *, quoted: bool) -> None:
        """The shell removes one level of backslashes, and then reads the inside as a script."""
        start = self._at
        while self._at < len(self._text) and self._text[self._at] != "`":
            self._at += 2 if self._text[self._at] == "\\" else 1
        escape = r'\\([\\`$"])' if quoted else r"\\([\\`$])"
        inside = re.sub(escape, r"\1", self._text[start : self._at])
        self._at += 1
        scanner = _Scanner(inside, self._slots, in_backquotes=True)
        scanner.commands()
        self.has_open_quote |= scanner.has_open_quote

    def _here_document(self, opening: re.Match[str]) -> None:
        delimiter = re.sub(r"""['"\\]""", "", opening[2])
        indent = r"\t*" if opening[1] else ""
        last_line = re.compile(f"^{indent}{re.escape(delimiter)}$", re.MULTILINE)
        end = last_line.search(self._text, self._at)
        body = self._text[self._at : end.start() if end else None]
        self._at = end.end() + 1 if end else len(self._text)
        if delimiter == opening[2]:
            _Scanner(body, self._slots, in_backquotes=self._in_backquotes).expanded_text(always_variable=True)
            return
        # A quoted delimiter turns variables off, so the values themselves go in.
        for line in body.split("\n"):
            for _ in range(line.count(SLOT)):
                value = self._slots.waiting.popleft()
                line = line.replace(SLOT, value.text, 1)
                is_altered = (opening[1] and "\t" in value.text) or (self._in_backquotes and not value.is_plain)
                if is_altered or last_line.search(line):
                    raise _refusal(value, f"stands in a <<{opening[2]} document", "Take the quotes off its delimiter.")
                self._slots.filled.append(value.text)

    def _fill(self, form: str, *, always_variable: bool = False) -> None:
        """Fill the slot just passed. `form` is how a variable is written here."""
        value = self._slots.waiting.popleft()
        extends_a_name = re.search(r"\$\w+\Z", self._text[: self._at - 1])
        if value.is_plain and not always_variable and not extends_a_name:
            self._slots.filled.append(value.text)
            return
        self._slots.variables[value.name] = value.text
        self._slots.filled.append(form.format(value.variable))

    def _fill_plain(self, place: str, fix: str) -> None:
        value = self._slots.waiting.popleft()
        if not value.is_plain:
            raise _refusal(value, place, fix)
        self._slots.filled.append(value.text)


def _refusal(value: Value, place: str, fix: str) -> InputError:
    return InputError(f"{{{value.name}}} {place}, where the shell would not take {value.text!r} as text.", fix)
