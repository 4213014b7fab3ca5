"""Hashes of all the code that a change is compared with, kept so that a review opens few fingerprints."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from brakeline.ledger.rows import slices
from brakeline.pipeline.scan import cache, packing
from brakeline.pipeline.scan.arrays import offsets
from brakeline.pipeline.scan.corpus import Corpus
from brakeline.pipeline.scan.fingerprint import SKETCH
from brakeline.pipeline.scan.index import STALE, entry_for, store, version_of
from brakeline.pipeline.scan.inventory import File
from brakeline.pipeline.scan.ledger import fingerprints
from brakeline.pipeline.scan.plan import Plan

_VERSION = version_of(Path(__file__))
_FILES_AT_ONCE = 1000
_RUN = np.dtype([("file", "<u4"), ("hash", "<u4")])
_FUNCTION = np.dtype(
    [("file", "<u4"), ("start", "<u4"), ("size", "<u4"), ("outline", "<u4"), ("sketch", "<u4", SKETCH)]
)
"""`start` and `size` count tokens in the file."""


class Index(NamedTuple):
    """Some files' runs of statements and functions, from `min_tokens` up. Only their contents decide it."""

    keys: list[str]
    """Of the files' fingerprints."""
    runs: NDArray[np.void]
    functions: NDArray[np.void]


def index_of(corpus: Corpus, min_tokens: int, around: NDArray[np.bool_] | None = None) -> Index:
    """With `around`, only the functions that hold one of those statements, and the runs at or before one."""
    wanted = offsets(np.ones(len(corpus.shapes), bool) if around is None else around)
    starts, ends = corpus.shortest_runs(min_tokens)
    unbroken = corpus.barriers.searchsorted(starts) == corpus.barriers.searchsorted(ends)
    # A copy's last statements may be in none of its shortest runs, but are less than a run beyond one.
    beyond = corpus.tokens_before.searchsorted(corpus.tokens_before[ends] + min_tokens)
    reach = np.minimum(beyond, corpus.file_starts[corpus.file_of[starts] + 1])
    kept = unbroken & (wanted[reach] > wanted[starts])
    runs = np.zeros(kept.sum(), _RUN)
    runs["file"], runs["hash"] = corpus.file_of[starts[kept]], corpus.shape_of(starts[kept], ends[kept]) >> 32

    starts, ends = corpus.function_starts, corpus.function_ends
    large = corpus.tokens_before[ends] - corpus.tokens_before[starts] >= min_tokens
    kept = large & (wanted[ends] > wanted[starts])
    files, firsts = corpus.file_of[starts[kept]], corpus.token_starts[starts[kept]]
    functions = np.zeros(kept.sum(), _FUNCTION)
    functions["file"], functions["start"] = files, firsts - corpus.token_starts[corpus.file_starts[files]]
    functions["size"] = corpus.token_starts[ends[kept]] - firsts
    functions["outline"], functions["sketch"] = corpus.outlines[kept] >> 32, corpus.sketches[kept]
    return Index(list(map(cache.key, corpus.files)), runs, functions)


def load(plan: Plan, files: Mapping[str, File], min_tokens: int) -> list[Index]:
    """Indexes that between them hold each of `files`, by key, once. They may hold others too."""
    entry = entry_for(plan, min_tokens, _VERSION)
    parts = []
    if stored := fingerprints.get([entry]).get(entry):
        keys, runs, functions = packing.split(stored)
        arrays = np.frombuffer(runs, _RUN), np.frombuffer(functions, _FUNCTION)
        parts.append(Index(str(keys, "ascii").splitlines(), *arrays))
        fingerprints.touch([entry])
    missing = sorted(files[key] for key in files.keys() - (parts[0].keys if parts else ()))
    for some in slices(missing, _FILES_AT_ONCE):
        corpus, skipped = cache.load(Plan(plan.sources, files=list(some)))
        index = index_of(corpus, min_tokens)
        # A file that its content keeps out has nothing to index, and need not be opened again.
        unsure = {(repo, path) for repo, path, why in skipped if why.startswith(cache.TRANSIENT)}
        known = {cache.key(file) for file in some if (file.repo, file.path) not in unsure}
        parts.append(index._replace(keys=[*index.keys, *known.difference(index.keys)]))
    if len(missing) > STALE * len(files):
        parts = [whole := _joined(parts, files)]
        store(entry, ["\n".join(whole.keys).encode(), whole.runs.tobytes(), whole.functions.tobytes()])
    return parts


def _joined(parts: Sequence[Index], wanted: Mapping[str, File]) -> Index:
    keys = [key for part in parts for key in part.keys if key in wanted]
    numbers = {key: number for number, key in enumerate(keys)}
    runs: list[NDArray[np.void]] = []
    functions: list[NDArray[np.void]] = []
    for part in parts:
        renumbered = np.array([numbers.get(key, -1) for key in part.keys], np.int64)
        for rows, kept in ((part.runs, runs), (part.functions, functions)):
            kept.append(rows[renumbered[rows["file"]] >= 0])
            kept[-1]["file"] = renumbered[kept[-1]["file"]]
    return Index(keys, np.concatenate(runs), np.concatenate(functions))
