"""How the last scan of these repositories described each group, so a rescan describes only the new."""

import functools
import hashlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import rapidfuzz
from pydantic_core import from_json, to_json

from brakeline.ledger import fingerprints
from brakeline.pipeline.scan import cache
from brakeline.pipeline.scan.corpus import Corpus
from brakeline.pipeline.scan.matching import Copies
from brakeline.pipeline.scan.plan import Plan

Json = dict[str, Any]


@functools.cache
def version() -> str:
    """Changes with any of the scan's code, and with the library that aligns two copies."""
    code = [file.read_bytes() for file in sorted(Path(__file__).parent.glob("*.py"))]
    return hashlib.sha256(b"".join([rapidfuzz.__version__.encode(), *code])).hexdigest()[:12]


class Descriptions:
    """One entry of the cache. Each save replaces it, so it never holds more than one report's groups."""

    def __init__(self, plan: Plan, corpus: Corpus, *, refresh: bool) -> None:
        self._corpus = corpus
        repositories = [(each.repository.name, each.repository.location) for each in plan.sources]
        self._key = f"groups-{version()}/{_digest(repositories)}"
        stored = None if refresh else fingerprints.get([self._key]).get(self._key)
        self._known: dict[str, Json] = from_json(stored) if stored else {}
        self._used: dict[str, Json] = {}

    def recall(self, copies: Copies, listed: int, describe: Callable[[], Json]) -> Json:
        """A description depends only on the members' files, their places there, and how many it lists."""
        key = _digest(copies.kind, listed, [self._place(*span) for span in copies.spans])
        self._used[key] = self._known.get(key) or describe()
        return self._used[key]

    def save(self) -> None:
        if self._used:
            fingerprints.put({self._key: to_json(self._used)})

    def _place(self, start: int, end: int) -> Sequence[object]:
        corpus = self._corpus
        number = corpus.file_of.item(start)
        file, first = corpus.files[number], corpus.file_starts.item(number)
        return file.repo, file.path, cache.key(file), start - first, end - first


def _digest(*facts: object) -> str:
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:24]
