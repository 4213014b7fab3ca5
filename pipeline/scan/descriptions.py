"""How the last scan of these repositories described each group, so a rescan describes only the new."""

import functools
import hashlib
from pathlib import Path

import rapidfuzz
from pydantic_core import from_json, to_json

from brakeline.pipeline.scan import cache
from brakeline.pipeline.scan.corpus import Corpus
from brakeline.pipeline.scan.groups import Describe, Json, Wanted
from brakeline.pipeline.scan.ledger import fingerprints
from brakeline.pipeline.scan.matching import Copies
from brakeline.pipeline.scan.plan import Plan


@functools.cache
def version() -> str:
    """Changes with any of the scan's code, and with the library that aligns two copies."""
    code = [file.read_bytes() for file in sorted(Path(__file__).parent.glob("*.py"))]
    return hashlib.sha256(b"".join([rapidfuzz.__version__.encode(), *code])).hexdigest()[:12]


def remembering(
    plan: Plan, corpus: Corpus, wanted: list[Wanted], describe: Describe, *, refresh: bool
) -> list[Json]:
    """They are one entry of the cache, which each scan replaces, so it never outgrows one report."""
    repositories = [(each.repository.name, each.repository.location) for each in plan.sources]
    entry = f"groups-{version()}/{_digest(repositories)}"
    stored = None if refresh else fingerprints.get([entry]).get(entry)
    known: dict[str, Json] = from_json(stored) if stored else {}
    keys = [_key(corpus, *each) for each in wanted]
    # In the files' order, so that each process that shares the work opens few of them.
    in_order = sorted(zip(keys, wanted, strict=True), key=lambda pair: pair[1][0].spans[0])
    unknown = {key: each for key, each in in_order if key not in known}
    known |= zip(unknown, describe(list(unknown.values())), strict=True)
    if keys:
        fingerprints.put({entry: to_json({key: known[key] for key in keys})})
    return [known[key] for key in keys]


def _key(corpus: Corpus, copies: Copies, listed: int) -> str:
    """All that a description depends on: the members' files and their places there."""
    places = []
    for span in copies.spans:
        file, first = corpus.file(span), corpus.file_starts.item(corpus.file_of.item(span.start))
        places.append(
            (file.repo, file.path, file.test, cache.key(file), span.start - first, span.end - first)
        )
    return _digest(copies.kind, listed, places)


def _digest(*facts: object) -> str:
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:24]
