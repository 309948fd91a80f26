"""Walks through the text of a network file a whole statement at a time.

Every pattern here and in the readers is possessive or otherwise unable to backtrack far, so that time
stays linear in the length of the file.
"""

import re

from bnserve.errors import BnserveError, LimitError, quote

MAX_PARTS = 2_000_000
MAX_DEPTH = 64

_NEXT_WORD = re.compile(r"\s*+(\S{0,30})")


def error_at(line: int, message: str) -> BnserveError:
    """Line 0 is one that is not known."""
    return BnserveError(f"Line {line}: {message}" if line else message[:1].upper() + message[1:])


def check_parts(count: int) -> None:
    if count > MAX_PARTS:
        raise LimitError(
            f"The file has more than {MAX_PARTS:,} parts, such as statements, states, tags or attributes."
        )


def check_depth(depth: int) -> None:
    if depth > MAX_DEPTH:
        raise LimitError(f"The file is nested more than {MAX_DEPTH} levels deep.")


class Scanner:
    def __init__(self, text: str) -> None:
        self.text = text
        self.position = 0
        self._parts = 0
        self._counted = (0, 1)

    def drop_comments(self, pattern: re.Pattern[str]) -> None:
        """`pattern` finds comments, as its group 1, and whatever a comment cannot start in."""

        def replace(match: re.Match[str]) -> str:
            self.count_part()
            return match[0] if match[1] is None else " " + "\n" * match[1].count("\n")

        self.text = pattern.sub(replace, self.text)

    def count_part(self) -> None:
        self._parts += 1
        check_parts(self._parts)

    def take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        match = pattern.match(self.text, self.position)
        if match:
            self.position = match.end()
            self.count_part()
        return match

    def expect(self, pattern: re.Pattern[str], wanted: str) -> re.Match[str]:
        if match := self.take(pattern):
            return match
        raise self.unexpected(wanted)

    def at_end(self) -> bool:
        return not self._next_word()[0]

    def unexpected(self, wanted: str) -> BnserveError:
        word, start = self._next_word()
        if not word:
            return error_at(self.line_at(start), f"expected {wanted}, but the file ends.")
        found = self.text[start : start + 60].partition("\n")[0].rstrip()
        return error_at(self.line_at(start), f"expected {wanted}, but found {quote(found)}.")

    def line_at(self, position: int) -> int:
        """Counts on from the last place asked for, so a pass through the file counts each line once."""
        start, line = self._counted if position >= self._counted[0] else (0, 1)
        self._counted = position, line + self.text.count("\n", start, position)
        return self._counted[1]

    def _next_word(self) -> tuple[str, int]:
        match = _NEXT_WORD.match(self.text, self.position)
        assert match
        return match[1], match.start(1)
