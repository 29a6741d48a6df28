"""Follows just enough of the shell's grammar to tell where a line can be put in. In doubt, it cannot."""

import re
from collections import deque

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
_IN_STRING['"'] = re.compile(r'\\.?|"|`|\$\(')
_CLOSERS = {"if": "fi", "case": "esac", "{": "}", "[[": "]]"}
_CLOSERS |= dict.fromkeys(("for", "while", "until", "select"), "done")
_SEPARATORS = (";", "&", "(", ")", "$(")
_LEAD_TO_COMMAND = ("{", "!", "if", "then", "elif", "else", "do", "while", "until", "time")


class ShellReader:
    def __init__(self) -> None:
        self.continues = False  # the last line ended with an operator or a backslash
        self._open: list[str] = []  # the quotes that are open, and the words that are awaited
        self._delimiters: deque[str] = deque()  # of here-documents

    @property
    def between_commands(self) -> bool:
        return not (self.continues or self._open or self._delimiters)

    def read(self, text: str) -> None:
        for line in text.split("\n"):
            if not self._delimiters:
                self._read_line(line)
            elif line.lstrip("\t") == self._delimiters[0]:
                self._delimiters.popleft()

    def _read_line(self, line: str) -> None:
        position, at_command, previous = 0, True, ""
        while position < len(line):
            if self._open and self._open[-1] in _IN_STRING:
                position, at_command = self._read_string(line, position), False
                continue
            token = _TOKEN.match(line, position)
            assert token is not None
            word = token[0]
            if word.startswith("#") and position and line[position - 1] not in " \t;&|(":
                position += 1  # as in "a"#b, which is no comment
                continue
            position = token.end()
            if token["blank"]:
                continue
            if token["delimiter"]:
                self._delimiters.append(re.sub(r"""['"\\]""", "", token["delimiter"]))
            self._follow(word, at_command)
            self.continues = bool(token["operator"]) or word == "\\" or previous == "function"
            at_command = self.continues or word in _SEPARATORS or (at_command and word in _LEAD_TO_COMMAND)
            previous = word

    def _read_string(self, line: str, position: int) -> int:
        found = _IN_STRING[self._open[-1]].search(line, position)
        if found is None:
            return len(line)
        if found[0] == self._open[-1][-1]:
            self._open.pop()
        else:
            self._follow(found[0], at_command=False)
        return found.end()

    def _follow(self, word: str, at_command: bool) -> None:
        if word in _IN_STRING:
            self._open.append(word)
        elif word in ("(", "$("):
            self._open.append(")")
        elif self._open and word == self._open[-1] and (at_command or word in (")", "]]")):
            self._open.pop()
        elif at_command and word in _CLOSERS:
            self._open.append(_CLOSERS[word])
