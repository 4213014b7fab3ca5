"""Merge the batches' outcomes into the report, accounting for every finding and every file."""

import json
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict

from brakeline.pipeline.review import batches, limits
from brakeline.pipeline.review.change import Change
from brakeline.pipeline.review.findings import ALREADY_POSTED, Finding, Json, Outcome, among, identify
from brakeline.pipeline.review.options import SEVERITIES, Severity
from brakeline.pipeline.scan.inventory import shown


def outcomes_of(
    divided: Sequence[Json], results: Sequence[Json | None], failures: Mapping[int, str]
) -> list[Outcome]:
    return [
        Outcome(unread=dict.fromkeys(batch["paths"], failures[number][:200]))
        if result is None
        else Outcome.from_json(result)
        for number, (batch, result) in enumerate(zip(divided, results, strict=True))
    ]


def build(
    change: Change,
    divided: Sequence[Json],
    outcomes: Sequence[Outcome],
    *,
    fail_on: Severity | None = None,
    dismissed: Collection[str] = (),
    posted: Collection[str] = (),
) -> Json:
    config = change.config
    standing, dropped = _sift(change, outcomes, dismissed, posted)
    posted = among(posted, standing, change.files)
    dropped += [each.dropped(ALREADY_POSTED) for each in standing if each.id in posted]
    fresh = [each for each in standing if each.id not in posted]
    over = f"past max_comments ({config.max_comments})"
    dropped += [each.dropped(over) for each in fresh[config.max_comments :]]
    dropped += [each for outcome in outcomes for each in outcome.dropped]
    not_reviewed, read = _coverage(change, divided, outcomes)
    notes = list(dict.fromkeys(note for outcome in outcomes for note in outcome.notes))
    complete = not notes and all(each["by_design"] for each in not_reviewed)
    summary = {
        "changed_files": len(change.files),
        "files": len(read),
        "lines": sum(change.reviewed[path].changed_lines for path in read),
        # Those that were capped or posted before are still in the code, so they count here and in the gate.
        "findings": len(standing),
        "test_findings": sum(each.test for each in standing),
        "by_severity": {name: sum(each.severity == name for each in standing) for name in SEVERITIES},
        "dropped": len(dropped),
        "not_reviewed": len({each["path"] for each in not_reviewed}),
        "complete": complete,
        "clean": complete and not standing and bool(read),
    }
    return {
        "repo": shown(change.repository.name),
        "base": change.merge_base,
        "head": change.head,
        "sources": list(dict.fromkeys(map(batches.label, divided))),
        "summary": summary,
        "gate": _gate(fail_on or config.fail_on, summary),
        "findings": [asdict(each) for each in fresh[: config.max_comments]],
        "dropped": _fitting(dropped, "dropped findings", notes),
        "not_reviewed": _fitting(not_reviewed, "files that were not reviewed", notes),
        "notes": notes,
    }


def _sift(
    change: Change, outcomes: Sequence[Outcome], dismissed: Collection[str], posted: Collection[str]
) -> tuple[list[Finding], list[Json]]:
    """The findings that stand, gravest first, and those that do not."""
    kept, dropped = [], []
    seen: set[tuple[object, ...]] = set()
    for finding in sorted((each for outcome in outcomes for each in outcome.findings), key=Finding.rank):
        # A model's findings on one line are told apart by nothing that lasts, so the gravest speaks for them.
        names = [finding.title.casefold(), *([None] if finding.source == "model" else [])]
        keys = {(finding.path, finding.line, name) for name in names}
        if keys & seen:
            dropped.append(finding.dropped("a duplicate of another finding on that line"))
        else:
            kept.append(finding)
            seen |= keys
    identify(kept, change.reviewed, {*dismissed, *posted})
    standing, least = [], change.config.min_severity
    for finding in kept:
        if finding.id in dismissed:
            dropped.append(finding.dropped("marked wrong"))
        elif SEVERITIES.index(finding.severity) < SEVERITIES.index(least):
            dropped.append(finding.dropped(f"below min_severity ({least})"))
        else:
            standing.append(finding)
    return standing, dropped


def _coverage(
    change: Change, divided: Sequence[Json], outcomes: Sequence[Outcome]
) -> tuple[list[Json], list[str]]:
    """What was not reviewed and why, and the files that at least one source read in full."""
    unread: dict[tuple[str, str], str] = {}
    ignored: dict[str, str] = {}
    asked = set()
    for batch, outcome in zip(divided, outcomes, strict=True):
        source = batches.label(batch)
        asked |= {(path, source) for path in batch["paths"] if path not in outcome.ignored}
        unread |= {(path, source): why for path, why in outcome.unread.items()}
        ignored |= outcome.ignored
    readers, offered = Counter(path for path, _ in asked - unread.keys()), {path for path, _ in asked}
    listed = [(path, source, f"{source}: {why}", False) for (path, source), why in unread.items()]
    entries: list[tuple[str, str | None, str, bool]] = list(listed)
    for file in change.files:
        if file.left_out:
            entries.append((file.path, None, file.left_out, file.by_design))
        elif not file.patch:
            entries.append((file.path, None, "no line changed", True))
        elif file.path not in offered:
            entries.append(
                (file.path, None, ignored.get(file.path, "no source reads this kind of file"), True)
            )
    entries.sort(key=lambda entry: (entry[3], entry[0], entry[2]))
    names = ("path", "source", "reason", "by_design")
    return [dict(zip(names, entry, strict=True)) for entry in entries], list(readers)


def _gate(least: Severity | None, summary: Json) -> Json | None:
    if least is None:
        return None
    count = sum(summary["by_severity"][name] for name in SEVERITIES[SEVERITIES.index(least) :])
    message = f"findings of {least} severity or above: {count:,}"
    # A gate that passed on part of the change would vouch for the rest.
    if not summary["complete"]:
        message += ", and the review is partial"
    return {"fail_on": least, "passed": not count and summary["complete"], "message": message}


def _fitting(entries: list[Json], what: str, notes: list[str]) -> list[Json]:
    room = limits.LIST_BYTES
    for number, entry in enumerate(entries):
        room -= len(json.dumps(entry))
        if room < 0:
            notes.append(f"Only the first {number:,} of {len(entries):,} {what} are listed.")
            return entries[:number]
    return entries
