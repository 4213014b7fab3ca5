"""Fingerprints in the ledger: how they pass from phase to phase, and from one scan to the next."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from brakeline.pipeline.scan import fingerprint, syntax
from brakeline.pipeline.scan.corpus import Corpus
from brakeline.pipeline.scan.inventory import File
from brakeline.pipeline.scan.languages import BY_NAME
from brakeline.pipeline.scan.ledger import fingerprints
from brakeline.pipeline.scan.plan import Plan

# Large enough that starting a job is a small part. The last ones shrink, so that the workers end together.
_LARGEST_BATCH, _SMALLEST_BATCH = 1_500_000, 400_000
_BATCH_FILES = 1000
_HANDFUL_BYTES = 400_000
_CHANGED_MEANWHILE = "changed during the scan"
_CHANGED = fingerprint.skipped(_CHANGED_MEANWHILE)
TRANSIENT = (syntax.TIMED_OUT, _CHANGED_MEANWHILE)
"""How the reasons begin for skipping a file that may be readable the next time."""


def key(file: File) -> str:
    return f"{fingerprint.version(file.language)}/{file.content}"


def batches(plan: Plan, *, refresh: bool) -> Iterator[Plan]:
    """Plans that between them hold, once, each content that has no fingerprint yet."""
    done = set() if refresh else fingerprints.touch({key(file) for file in plan.files + plan.baseline_files})
    for baseline, files in ((False, plan.files), (True, plan.baseline_files)):
        wanted = []
        for file in files:
            if key(file) not in done:
                done.add(key(file))
                wanted.append(file)
        batch: list[File] = []
        size, left = 0, sum(file.size for file in wanted)
        for file in wanted:
            full = size > min(_LARGEST_BATCH, max(_SMALLEST_BATCH, left / 3)) or len(batch) == _BATCH_FILES
            if batch and (full or file.repo != batch[0].repo):
                yield _plan_for(plan, batch, baseline)
                batch, size = [], 0
            batch.append(file)
            size, left = size + file.size, left - file.size
        if batch:
            yield _plan_for(plan, batch, baseline)


def make(
    plan: Plan, files: Sequence[File], *, baseline: bool, step: Callable[[], None] = lambda: None
) -> dict[str, bytes]:
    """Fingerprint the files and store the results. A file that changed meanwhile has none."""
    made: dict[str, bytes] = {}
    for language, contents in _handfuls(plan.read(files, baseline=baseline)):
        made |= zip(
            contents, fingerprint.fingerprints(list(contents.values()), BY_NAME[language]), strict=True
        )
        step()
    fingerprints.put(made)
    return made


def opened(plan: Plan, files: Sequence[File], *, baseline: bool = False) -> dict[str, fingerprint.Sections]:
    """The files' fingerprints, by key."""
    wanted = {key(file): file for file in files}
    found = fingerprints.get(wanted)
    # The cache may have been cleared or trimmed since the fan-out, or filled by workers of another version.
    if len(found) < len(wanted):
        found |= make(plan, [file for file in files if key(file) not in found], baseline=baseline)
    return {name: fingerprint.sections(found.get(name, _CHANGED)) for name in wanted}


def load(plan: Plan, *, baseline: bool = False) -> tuple[Corpus, list[tuple[int, str, str]]]:
    """The corpus of a plan's files, and the files that their content keeps out of it."""
    files = plan.baseline_files if baseline else plan.files
    found = opened(plan, files, baseline=baseline)
    kept, parts, skipped = [], [], []
    for file in files:
        part = found[key(file)]
        if part.skipped:
            skipped.append((file.repo, file.path, bytes(part.skipped).decode()))
        else:
            kept.append(file)
            parts.append(part)
    return Corpus(kept, parts, skip_tests=plan.options.tests == "skip"), skipped


def _handfuls(read: Iterable[tuple[File, bytes | None]]) -> Iterator[tuple[str, dict[str, bytes]]]:
    """Contents of one language by their keys to fingerprint together."""
    waiting: dict[str, dict[str, bytes]] = defaultdict(dict)
    sizes: Counter[str] = Counter()
    for file, content in read:
        if content is not None:
            waiting[file.language][key(file)] = content
            sizes[file.language] += len(content)
            if sizes[file.language] > _HANDFUL_BYTES:
                del sizes[file.language]
                yield file.language, waiting.pop(file.language)
    yield from waiting.items()


def _plan_for(plan: Plan, files: list[File], baseline: bool) -> Plan:
    source = plan.sources[files[0].repo]
    pinned = replace(source, commit=source.baseline) if baseline else source
    return Plan([pinned], files=[file._replace(repo=0) for file in files])
