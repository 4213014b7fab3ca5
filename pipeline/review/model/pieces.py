"""Cut a diff into batches that fit a model's context, and write them as it reads them."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from brakeline.pipeline.review.diff import FileDiff, Line

_LINE_CHARS = 2_000
_FILES_AT_ONCE = 20
_BYTES_A_TOKEN = 3  # fewer than code usually has, so that estimates err high


class Piece(NamedTuple):
    """A range of a file's `lines`."""

    path: str
    start: int
    end: int


def tokens_in(text: str) -> int:
    return len(text.encode(errors="replace")) // _BYTES_A_TOKEN + 1


def batches(files: Iterable[FileDiff], most_tokens: int) -> Iterator[list[Piece]]:
    """A file stays whole unless it is larger than a batch."""
    batch: list[Piece] = []
    room = most_tokens
    for file in files:
        for piece, size in _cut(file, most_tokens):
            if batch and (size > room or len(batch) == _FILES_AT_ONCE):
                yield batch
                batch, room = [], most_tokens
            batch.append(piece)
            room -= size
    if batch:
        yield batch


def _cut(file: FileDiff, most_tokens: int) -> Iterator[tuple[Piece, int]]:
    start, size = 0, tokens_in(file.path)
    for at, line in enumerate(file.lines):
        tokens = tokens_in(_written(line))
        if at > start and size + tokens > most_tokens:
            yield Piece(file.path, start, at), size
            start, size = at, tokens_in(file.path)
        size += tokens
    yield Piece(file.path, start, len(file.lines)), size


def halves(batch: Sequence[Piece]) -> list[list[Piece]]:
    """Empty if there is nothing left to divide."""
    if len(batch) > 1:
        return [list(batch[: len(batch) // 2]), list(batch[len(batch) // 2 :])]
    path, start, end = batch[0]
    middle = (start + end) // 2
    return [[Piece(path, start, middle)], [Piece(path, middle, end)]] if middle > start else []


def written(batch: Sequence[Piece], files: Mapping[str, FileDiff]) -> str:
    """Every line of the change starts with a number and a sign, so none can pass for a heading."""
    parts = []
    for path, start, end in batch:
        parts.append(f"FILE {json.dumps(path, ensure_ascii=False)} ({files[path].status})")
        expected = None
        for line in files[path].lines[start:end]:
            if expected not in (None, line.new):
                parts.append("...")
            parts.append(_written(line))
            expected = line.new + (line.sign != "-")
    return "\n".join(parts)


def too_long(batch: Sequence[Piece], files: Mapping[str, FileDiff]) -> set[str]:
    """The files with an added line that the model sees only the start of."""
    return {
        path
        for path, start, end in batch
        if any(line.sign == "+" and len(line.text) > _LINE_CHARS for line in files[path].lines[start:end])
    }


def _written(line: Line) -> str:
    return f"{line.new:>4} {line.sign} {' '.join(line.text[:_LINE_CHARS].splitlines())}"
