"""What the last scan of these repositories decided, so that a rescan decides only about what changed.

A decision is kept under a hash of the places that it is about, each named by its file's path and content.
It may therefore depend on those files and on the options, and on nothing else.
"""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import rapidfuzz
from pydantic_core import from_json, to_json

from brakeline.pipeline.scan import fingerprint, limits, packing
from brakeline.pipeline.scan.arrays import Hashes, Integers, mix
from brakeline.pipeline.scan.corpus import Corpus
from brakeline.pipeline.scan.ledger import fingerprints
from brakeline.pipeline.scan.plan import Plan
from brakeline.pipeline.scan.settings import scan_settings

Decision = TypeVar("Decision")

STALE = 0.02
"""An index is stored again once this share of it is out of date. Until then, that part is worked out anew."""


def version_of(*files: Path) -> str:
    """Call it on import: an upgrade replaces the files under a worker that still runs the old code."""
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:12]


VERSION = f"{version_of(*sorted(Path(__file__).parent.glob('*.py')))}-{rapidfuzz.__version__}"
"""Changes with any of the scan's code, and with the library that aligns two copies."""


def entry_for(plan: Plan, *options: object) -> str:
    """The cache's key for an index of the plan's repositories."""
    repositories = [(each.repository.name, each.repository.location) for each in plan.sources]
    return f"index-{VERSION}/{_digest((repositories, plan.options.tests == 'skip', options)).hex()}"


def store(entry: str, parts: Sequence[bytes]) -> None:
    """Unless it is so large that it would push the fingerprints out of the cache, or be slow to write."""
    packed = packing.join(parts)
    if len(packed) <= min(limits.INDEX_BYTES, scan_settings().scan_cache_bytes // 4):
        fingerprints.put({entry: packed})


class Index:
    """Each kind of decision is a row of the cache, which a scan replaces. With no `entry`, none is kept."""

    def __init__(self, corpus: Corpus, entry: str | None = None, *, refresh: bool = False) -> None:
        self._corpus, self._entry, self._refresh = corpus, entry, refresh
        digests = (_digest((*file, fingerprint.version(file.language))) for file in corpus.files)
        self._files = np.frombuffer(b"".join(digests), "<u8")

    def places(self, starts: Integers, ends: Integers) -> Hashes:
        """A hash of each span that no change to another file alters."""
        files = self._corpus.file_of[starts]
        within = (starts - self._corpus.file_starts[files]) << 32 | (ends - starts)
        return mix(self._files[files] + mix(within.astype(np.uint64)))

    def recall(
        self, kind: str, keys: Hashes, decide: Callable[[list[int]], Iterable[Decision]]
    ) -> list[Decision]:
        """A decision, as JSON, for each key. `decide` is given the numbers of the keys that have none yet."""
        if self._entry is None or not len(keys):
            return list(decide(list(range(len(keys)))))
        entry = f"{self._entry}/{kind}"
        stored = None if self._refresh else fingerprints.get([entry]).get(entry)
        last_keys, last = packing.split(stored) if stored else (b"", b"[]")
        known: list[Any] = [*from_json(bytes(last)), None]
        found = _positions(keys, np.frombuffer(last_keys, "<u8"))
        decisions = list(map(known.__getitem__, found.tolist()))
        new = np.flatnonzero(found < 0).tolist()
        for number, decision in zip(new, decide(new), strict=True):
            decisions[number] = decision
        if len(keys) - len(new) < (1 - STALE) * max(len(keys), len(known) - 1):
            store(entry, [keys.astype("<u8").tobytes(), to_json(decisions)])
        else:
            fingerprints.touch([entry])
        return decisions


def _positions(wanted: Hashes, among: Hashes) -> Integers:
    """Where each is, or -1."""
    found = np.full(len(wanted), -1)
    if len(among):
        ours, theirs = wanted.argsort(), among.argsort()
        nearest = theirs.take(among[theirs].searchsorted(wanted[ours]), mode="clip")
        found[ours] = np.where(among[nearest] == wanted[ours], nearest, -1)
    return found


def _digest(facts: Sequence[object]) -> bytes:
    return hashlib.blake2b(repr(facts).encode(), digest_size=8).digest()
