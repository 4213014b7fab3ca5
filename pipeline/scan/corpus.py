"""The fingerprints of all the files in a scan, joined into one set of arrays."""

import zlib
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from brakeline.pipeline.scan import fingerprint
from brakeline.pipeline.scan.arrays import Integers, RangeHasher, offsets, run_starts
from brakeline.pipeline.scan.fingerprint import FUNCTION, STATEMENT, Sections
from brakeline.pipeline.scan.inventory import File
from brakeline.pipeline.scan.languages import BY_NAME
from brakeline.pipeline.scan.tokens import BARRIER, CALLED, END, LITERAL, MEMBER, VARIABLE

_ROLES = bytes(
    VARIABLE if sign in (VARIABLE, CALLED) or sign >= MEMBER else LITERAL if sign == LITERAL else 0
    for sign in range(256)
)


class Span(NamedTuple):
    """A run of statements, numbered across the whole corpus. `end` is exclusive."""

    start: int
    end: int


class Corpus:
    """Statements, tokens and functions are each numbered from 0 across all files, in the files' order."""

    def __init__(self, files: Sequence[File], parts: Sequence[Sections], *, skip_tests: bool = False) -> None:
        self.files = files
        self.lines = [part.lines for part in parts]
        self._unopened = [bytes(part.details) for part in parts]
        self._cells = [bytes(part.cells) for part in parts]
        self._details: dict[int, fingerprint.Details] = {}
        self.signs = b"".join(part.signs for part in parts)
        self.words = np.frombuffer(b"".join(part.words for part in parts), "<u4")
        statements = np.frombuffer(b"".join(part.statements for part in parts), STATEMENT)
        functions = np.frombuffer(b"".join(part.functions for part in parts), FUNCTION)

        statement_counts = np.array([len(part.statements) for part in parts], np.int64) // STATEMENT.itemsize
        function_counts = np.array([len(part.functions) for part in parts], np.int64) // FUNCTION.itemsize
        self.file_starts = offsets(statement_counts)
        self.file_of = np.repeat(np.arange(len(parts)), statement_counts)
        self.token_starts = offsets(statements["length"].astype(np.int64))
        self.first_lines = statements["first_line"].astype(np.int64)
        self.last_lines = statements["last_line"].astype(np.int64)
        self.first_signs = np.frombuffer(self.signs, np.uint8)[self.token_starts[:-1]]
        self.tokens_before = self.token_starts - offsets((self.first_signs == END).astype(np.int64))
        """Like `token_starts`, but counting only tokens that are written in the file."""

        self.declares = statements["declares"].copy()
        self.code_before = offsets(np.diff(self.tokens_before) * ~self.declares)
        """Like `tokens_before`, without the statements that only declare."""

        said = np.array([-1 if file.test is None else file.test for file in files], np.int8)[self.file_of]
        self.tests = np.where(said < 0, statements["test"], said > 0)
        """Whether each statement is test code."""
        if skip_tests:
            self._discount_tests()

        # Nothing matches across languages, an ignored region or the end of a file.
        families = [zlib.crc32(BY_NAME[file.language].family.encode()) for file in files]
        self.families = np.array(families, np.uint64)[self.file_of]
        self.shapes = statements["shape"] + self.families
        self.texts = statements["text"] + self.families
        self.barriers = np.flatnonzero((self.first_signs == BARRIER) | (self.tests & skip_tests))
        self.shapes[self.barriers] = self.texts[self.barriers] = self.barriers
        self.shape_of = RangeHasher(self.shapes)

        first_function = offsets(function_counts)[:-1]
        first_statement = np.repeat(self.file_starts[:-1], function_counts)
        self.function_starts = functions["start"] + first_statement
        self.function_ends = functions["end"] + first_statement
        self.function_names = functions["name"]
        self.outlines = functions["outline"] + self.families[self.function_starts]
        self.sketches = functions["sketch"]
        self.function_parents = _shifted(functions["parent"], np.repeat(first_function, function_counts))
        self.function_of = _shifted(statements["function"], first_function[self.file_of])

        # Views of the same arrays, from which reading one number is several times quicker.
        self.token_start, self._written = self.token_starts.data, self.tokens_before.data
        self._file, self._first_line, self._last_line = (
            self.file_of.data,
            self.first_lines.data,
            self.last_lines.data,
        )
        self._tests = self.tests.tobytes()
        self._file_tokens = self.token_starts[self.file_starts].data

    def _discount_tests(self) -> None:
        """Take the lines of each run of inline tests off its file's count."""
        runs = run_starts(2 * self.file_of + self.tests).nonzero()[0].tolist()
        for start, end in pairwise([*runs, len(self.tests)]):
            if self.tests[start]:
                height = self.last_lines.item(end - 1) - self.first_lines.item(start) + 1
                file = self.file_of.item(start)
                self.lines[file] = max(0, self.lines[file] - height)

    def shortest_runs(self, min_tokens: int) -> tuple[Integers, Integers]:
        """Each statement from which its file has that many tokens more, and where they end."""
        ends = self.tokens_before.searchsorted(self.tokens_before[:-1] + min_tokens)
        starts = np.flatnonzero(ends <= self.file_starts[1:].repeat(np.diff(self.file_starts)))
        return starts, ends[starts]

    def is_test(self, *spans: Span) -> bool:
        """Whether all of these places are test code: by their paths, by a pattern, or as inline tests."""
        return all(self._tests.find(0, start, end) < 0 for start, end in spans)

    def tokens(self, span: Span) -> int:
        return self._written[span.end] - self._written[span.start]

    def code(self, span: Span) -> int:
        """How many of its tokens are outside declarations."""
        return self.code_before.item(span.end) - self.code_before.item(span.start)

    def cell(self, span: Span) -> int:
        """Which of its notebook's cells holds it, counting from 1. In any other file, 0."""
        starts = np.frombuffer(self._cells[self._file[span.start]], "<u4")
        return int(starts.searchsorted(self._first_line[span.start], "right")) if len(starts) else 0

    def token_range(self, span: Span) -> slice:
        return slice(self.token_start[span.start], self.token_start[span.end])

    def file_tokens(self, span: Span) -> range:
        """All the tokens of the span's file."""
        file = self._file[span.start]
        return range(self._file_tokens[file], self._file_tokens[file + 1])

    def same_outline(self, left: Span, right: Span) -> bool:
        """Whether the two differ in nothing but identifiers and literals."""
        ours, theirs = self.token_range(left), self.token_range(right)
        if ours.stop - ours.start != theirs.stop - theirs.start:
            return False
        same_words = self.words[ours] == self.words[theirs]
        a, b = (np.frombuffer(self.signs[each].translate(_ROLES), np.uint8) for each in (ours, theirs))
        return 0 not in (same_words | ((a == b) & (a > 0))).tobytes()

    def line_range(self, span: Span) -> tuple[int, int]:
        return self._first_line[span.start], self._last_line[span.end - 1]

    def file(self, span: Span) -> File:
        return self.files[self._file[span.start]]

    def spelling(self, span: Span, word: int) -> str:
        """The text of a word that occurs in the span's file."""
        return self.details(span).spellings[word].decode(errors="ignore")

    def token_line(self, span: Span, token: int) -> int:
        return self.details(span).line_of(token - self._file_tokens[self._file[span.start]])

    def function_around(self, span: Span) -> int:
        """The innermost function that holds all of the span, or -1."""
        function: int = self.function_of.item(span.start)
        while function >= 0 and self.function_ends.item(function) < span.end:
            function = self.function_parents.item(function)
        return function

    def function_name(self, span: Span) -> str | None:
        """The name of the innermost named function that holds all of the span."""
        function = self.function_around(span)
        while function >= 0:
            if name := self.function_names.item(function):
                return self.spelling(span, name)
            function = self.function_parents.item(function)
        return None

    def details(self, span: Span) -> fingerprint.Details:
        file = self._file[span.start]
        if file not in self._details:
            self._details[file] = fingerprint.details(self._unopened[file])
        return self._details[file]


def _shifted(numbers: Integers, shifts: Integers) -> Integers:
    return np.where(numbers < 0, -1, numbers + shifts)
