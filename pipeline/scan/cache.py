"""Fingerprints in the ledger: how they pass from phase to phase, and from one scan to the next."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from brakeline.ledger import fingerprints
from brakeline.pipeline.scan import fingerprint
from brakeline.pipeline.scan.corpus import Corpus
from brakeline.pipeline.scan.inventory import File
from brakeline.pipeline.scan.languages import BY_NAME
from brakeline.pipeline.scan.plan import Plan

# Small enough to keep every worker busy to the end, large enough that starting a job is a small part.
_BATCH_BYTES = 1_500_000
_BATCH_FILES = 1000
_CHANGED = fingerprint.skipped("changed during the scan")


def key(file: File) -> str:
    return f"{fingerprint.version(file.language)}/{file.content}"


def batches(plan: Plan, *, refresh: bool) -> Iterator[Plan]:
    """Plans that between them hold, once, each content that has no fingerprint yet."""
    done = set() if refresh else fingerprints.touch({key(file) for file in plan.files + plan.baseline_files})
    for baseline, files in ((False, plan.files), (True, plan.baseline_files)):
        batch: list[File] = []
        size = 0
        for file in files:
            if key(file) in done:
                continue
            done.add(key(file))
            if batch and (size > _BATCH_BYTES or len(batch) == _BATCH_FILES or file.repo != batch[0].repo):
                yield _plan_for(plan, batch, baseline)
                batch, size = [], 0
            batch.append(file)
            size += file.size
        if batch:
            yield _plan_for(plan, batch, baseline)


def make(
    plan: Plan, files: Sequence[File], *, baseline: bool, step: Callable[[], None] = lambda: None
) -> dict[str, bytes]:
    """Fingerprint the files and store the results. A file that changed meanwhile has none."""
    made = {}
    for file, content in plan.read(files, baseline=baseline):
        if content is not None:
            made[key(file)] = fingerprint.fingerprint(content, BY_NAME[file.language])
        step()
    fingerprints.put(made)
    return made


def load(plan: Plan, *, baseline: bool = False) -> tuple[Corpus, list[tuple[int, str, str]]]:
    """The corpus of a plan's files, and the files that their content keeps out of it."""
    files = plan.baseline_files if baseline else plan.files
    keys = list(map(key, files))
    found = fingerprints.get(set(keys))
    # The cache may have been cleared or trimmed since the fan-out, or filled by workers of another version.
    missing = [file for file, name in zip(files, keys, strict=True) if name not in found]
    if missing:
        found |= make(plan, missing, baseline=baseline)
    kept, parts, skipped = [], [], []
    for file, name in zip(files, keys, strict=True):
        part = fingerprint.sections(found.get(name, _CHANGED))
        if part.skipped:
            skipped.append((file.repo, file.path, bytes(part.skipped).decode()))
        else:
            kept.append(file)
            parts.append(part)
    return Corpus(kept, parts), skipped


def _plan_for(plan: Plan, files: list[File], baseline: bool) -> Plan:
    source = plan.sources[files[0].repo]
    pinned = replace(source, commit=source.baseline) if baseline else source
    return Plan([pinned], files=[file._replace(repo=0) for file in files])
