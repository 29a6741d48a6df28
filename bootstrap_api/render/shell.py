"""Reads just enough of the shell's grammar to tell code from quoted text, and where a command ends."""

import re
from collections import deque
from dataclasses import dataclass, field
from itertools import dropwhile
from typing import NamedTuple

QUOTED = "\x01"  # stands in a script's code for each character of quoted text

_TOKEN = re.compile(
    r"""(?P<blank>[ \t]+|\#.*)
      | <<<
      | <<-?[ \t]*+(?P<delimiter>(?:[^\s;&|<>()'"]|'[^']*+'|"[^"]*+")++)
      | (?P<operator>&&|\|\||\|&?|\([ \t]*\))
      | \$\(\([^()]*+\)\) | \$\( | \$' | [;&()<>'"`]
      | (?:\\.|\$(?![('])|[^\s;&|<>()'"`\\$])++
      | .""",
    re.VERBOSE,
)
# What can end, or interrupt, each kind of string.
_IN_STRING = {"'": re.compile("'"), "$'": re.compile(r"\\.?|'"), "`": re.compile(r"\\.?|`")}
_IN_STRING['"'] = re.compile(r"""\\.?|"|`|\$\(|\$\w+|\$\{[^\s}"'`$\\]*+\}?""")
_CLOSERS = {"if": "fi", "case": "esac", "{": "}", "[[": "]]"}
_CLOSERS |= dict.fromkeys(("for", "while", "until", "select"), "done")
_SEPARATORS = (";", "&", "(", ")", "$(")
_LEAD_TO_COMMAND = ("{", "!", "if", "then", "elif", "else", "do", "while", "until", "time")
_PREFIX = re.compile(r"sudo\Z|\w+=")
_ESCAPE = re.compile(r"\\.")

_UNFINISHED = re.compile(r"(?:[\\|{(]|&&|;;|(?<![^\s;])(?:then|else|do|in))\Z")
_SUM_OR_COMMENT = re.compile(r"\(\([^()]*+\)\)|\A\s*+#.*")
_ANY_DELIMITER = re.compile(r"""(?<!<)<<-?[ \t]*['"\\]?([A-Za-z_][\w.-]*)""")


@dataclass
class Command:
    """A simple command, or a keyword such as `if`."""

    start: int
    is_unconditional: bool  # outside every block, and after no &&, || or |
    pieces: list[str] = field(default_factory=list)

    @property
    def words(self) -> list[str]:
        """The program and its arguments as code, without the assignments and `sudo` in front."""
        return list(dropwhile(_PREFIX.match, "".join(self.pieces).split()))


class Script(NamedTuple):
    code: str  # as long as the text, with comments, quoted text and here-documents blanked out
    commands: list[Command]
    unclosed: tuple[int, str] | None  # where something opens and never ends, or the reverse, and what it is


class _Opening(NamedTuple):
    awaits: str  # a string is known by the quote that opened it
    start: int
    interrupted: Command | None = None  # goes on after a command substitution


def read_script(text: str) -> Script:
    reader = ShellReader()
    reader.read(text)
    commands = [command for command in reader.commands if command.words]
    return Script("".join(reader.code)[:-1], commands, reader.unclosed)


class ShellReader:
    """Reads a script entry by entry, and says after each where it stands. An entry ends a line."""

    def __init__(self) -> None:
        self.continues = False  # the last line ended with an operator or a backslash
        self.code: list[str] = []
        self.commands: list[Command] = []
        self._open: list[_Opening] = []
        self._documents: deque[_Opening] = deque()
        self._stray: int | None = None  # a `fi` or `done` that closes nothing
        self._position = 0
        self._command: Command | None = None
        self._is_chained = False
        self._ending = ""
        self._any_delimiter = ""

    @property
    def between_commands(self) -> bool:
        """Whether a line put in here would be outside every block and string. In doubt, it is not."""
        return not (self.continues or self._open or self._documents)

    @property
    def after_command(self) -> bool:
        """Whether the last entry ends like a whole command, which may be inside a block.

        This goes by the text, quoted or not, since a quoted `<<` may belong to a script for another shell.
        """
        return not (self._any_delimiter or _UNFINISHED.search(self._ending))

    @property
    def unclosed(self) -> tuple[int, str] | None:
        if self._documents:
            return self._documents[0].start, "a here-document"
        if self._open:
            what = "a quote" if self._in_string else "a parenthesis" if self._awaits == ")" else "a block"
            return self._open[-1].start, what
        return None if self._stray is None else (self._stray, "a block")

    @property
    def _awaits(self) -> str:
        return self._open[-1].awaits if self._open else ""

    @property
    def _in_string(self) -> bool:
        return self._awaits in _IN_STRING

    def read(self, text: str) -> None:
        self._ending = text.rstrip()[-8:]
        for line in text.split("\n"):
            if line.lstrip("\t") == self._any_delimiter:
                self._any_delimiter = ""
            elif not self._any_delimiter and (found := _ANY_DELIMITER.search(_SUM_OR_COMMENT.sub("", line))):
                self._any_delimiter = found[1]
            if not self._documents:
                self._read_line(line)
                continue
            self._add_code(" " * (len(line) + 1))
            if line.lstrip("\t") == self._documents[0].awaits:
                self._documents.popleft()

    def _read_line(self, line: str) -> None:
        position, at_command, previous = 0, True, ""
        while position < len(line):
            if self._in_string:
                position, at_command = self._read_string(line, position), False
                continue
            token = _TOKEN.match(line, position)
            assert token is not None
            word = token[0]
            if word.startswith("#") and position and line[position - 1] not in " \t;&|(":
                self._add_code("#")  # as in "a"#b, which is no comment
                position += 1
                continue
            position = token.end()
            if token["blank"]:
                self._add_code(" " * len(word))
                continue
            if token["delimiter"]:
                self._documents.append(
                    _Opening(re.sub(r"""['"\\]""", "", token["delimiter"]), self._position)
                )
            self._read_word(token, at_command, previous)
            self.continues = bool(token["operator"]) or word == "\\" or previous == "function"
            at_command = self.continues or word in _SEPARATORS or (at_command and word in _LEAD_TO_COMMAND)
            previous = word
        if not (self._in_string or previous == "\\"):
            self._command = None
        self._add_code(QUOTED if self._in_string else " " if previous == "\\" else "\n")

    def _read_word(self, token: re.Match[str], at_command: bool, previous: str) -> None:
        word, is_first = token[0], self._command is None
        if token["operator"] or (word in (";", "&", "(", ")") and previous + word not in (">&", "<&")):
            self._command, self._is_chained = None, bool(token["operator"])
        elif is_first and word != "\\":
            self._command = Command(self._position, not (self._open or self._is_chained))
            self.commands.append(self._command)
            self._is_chained = False
            is_pattern = token.string.startswith((")", "|"), token.end())
            if word in ("fi", "done", "esac") and word != self._awaits and not is_pattern:
                self._stray = self._position if self._stray is None else self._stray
        self._follow(word, " " if word == "\\" else _ESCAPE.sub(rf"\\{QUOTED}", word), at_command)
        if is_first and word in _LEAD_TO_COMMAND:
            self._command = None

    def _read_string(self, line: str, position: int) -> int:
        found = _IN_STRING[self._awaits].search(line, position)
        self._add_code(QUOTED * ((found.start() if found else len(line)) - position))
        if found is None:
            return len(line)
        if found[0] == self._awaits[-1]:
            self._open.pop()
            self._add_code(found[0])
        else:
            self._follow(found[0], QUOTED * len(found[0]) if found[0][0] == "\\" else found[0], False)
        return found.end()

    def _follow(self, word: str, code: str, at_command: bool) -> None:
        start = self._position
        self._add_code(code)
        if word in _IN_STRING:
            self._open.append(_Opening(word, start))
        elif word in ("(", "$("):
            self._open.append(_Opening(")", start, self._command))
            self._command = None
        elif word == self._awaits and (at_command or word in (")", "]]")):
            self._command = self._open.pop().interrupted or self._command
        elif at_command and word in _CLOSERS:
            self._open.append(_Opening(_CLOSERS[word], start))

    def _add_code(self, code: str) -> None:
        self.code.append(code)
        self._position += len(code)
        if self._command:
            self._command.pieces.append(code)
