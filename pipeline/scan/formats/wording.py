"""Sentences that every format says the same way."""

from collections import Counter

from brakeline.pipeline.repos.reports.wording import Json, counted
from brakeline.pipeline.scan.languages import BY_NAME


def headline(report: Json) -> str:
    summary = report["summary"]
    tests = summary.get("test_groups") if report["options"].get("tests") == "apart" else 0
    return (
        f"{counted(summary['groups'], 'group')} of copies in {counted(summary['files'], 'file')}: "
        f"{summary['duplicated_lines']:,} of {counted(summary['lines'], 'line')} ({summary['percent']:g}%)"
    ) + (
        f"; test code holds {counted(tests, 'group')} and {counted(summary['test_duplicated_lines'], 'line')}"
        if tests
        else ""
    )


def set_apart(report: Json, group: Json) -> bool:
    """Whether the group is test code that comes after the rest. Older reports have neither field."""
    return bool(group.get("test")) and report["options"].get("tests") == "apart"


def prefix_of(report: Json, member: Json) -> str:
    return str(next(repo.get("prefix", "") for repo in report["repos"] if repo["name"] == member["repo"]))


def from_root(report: Json, member: Json) -> Json:
    """With its path from the repository's root, though a folder in it was scanned."""
    return member | {"path": prefix_of(report, member) + member["path"]}


def title(group: Json) -> str:
    alike = f", {int(group['similarity'] * 100)}% alike" if group["similarity"] < 1 else ""
    tests = ", in tests" if group.get("test") else ""
    new = "new, " if group.get("new") else ""
    return f"{new}{group['copies']:,} {group['kind']} copies of {group['tokens']:,} tokens{alike}{tests}"


def where(report: Json, entry: Json) -> str:
    """A path, after its repository's name when the scan had several."""
    return str(f"{entry['repo']}:{entry['path']}" if len(report["repos"]) > 1 else entry["path"])


def place(report: Json, member: Json) -> str:
    cell = f" (cell {member['cell']})" if "cell" in member else ""
    return f"{where(report, member)}:{member['start_line']}-{member['end_line']}{cell}"


def lexer(group: Json) -> str:
    return BY_NAME[group["language"]].lexer or str(group["language"])


def advice(group: Json, prefix: str = "") -> str:
    """`prefix` goes before the path that it names."""
    suggestion = group["suggestion"]
    text, path = suggestion["text"], suggestion["place"]
    if prefix and suggestion["kind"] != "shared_package":
        old, new = ("at the root", prefix) if path == "./" else (f"in {path}", prefix + path)
        text = text.replace(f" {old} ", f" in {new} ", 1)
    return f"{text} Saves about {counted(suggestion['lines_saved'], 'line')}."


def remarks(report: Json, group: Json) -> list[str]:
    """What a reader would otherwise wonder at."""
    notes, least = [], report["options"]["similarity"]
    if group["similarity"] < least:
        why = (
            f"each copy is at least {least:.0%} like another, and this is the one least like the first"
            if group["kind"] == "near"
            else "the statements are the same, and only other names lower the figure"
        )
        notes.append(f"Listed at {int(group['similarity'] * 100)}% alike because {why}.")
    for other in group.get("related", ()):
        places = ", ".join(place(report, member) for member in other["members"])
        notes.append(
            f"Related: {counted(other['copies'], 'copy', 'copies')} in or around this code, at {places}."
        )
    return notes


def risk(group: Json) -> str:
    return f"{group['suggestion']['risk'].capitalize()} risk. {group['suggestion']['why']}"


def caveats(report: Json) -> list[str]:
    """Whatever makes the report less than the whole picture."""
    summary = report["summary"]
    notes = [f"Not scanned: {repo['name']}: {repo['error']}" for repo in report["repos"] if repo["error"]]
    notes += [
        f"[scan] in {repo['name']} is read from the merge base, so its changes since then do not apply."
        for repo in report["repos"]
        if repo.get("reconfigured") and not repo.get("baseline_error")
    ]
    notes += [
        f"The merge base's settings are invalid, so the defaults and this change's gates apply: {error}"
        for repo in report["repos"]
        if (error := repo.get("baseline_error"))
    ]
    if unread := summary["unread_languages"]:
        listed = ", ".join(f"{language} ({count:,})" for language, count in unread.items())
        notes.append(f"{counted(sum(unread.values()), 'file')} in languages that are not read: {listed}.")
    if len(report["groups"]) < summary["groups"]:
        notes.append(f"The report lists only the {len(report['groups']):,} largest groups.")
    if summary["skipped"]:  # last, since the text format lists the files under it
        reasons = Counter(skip["reason"].split(" as ")[0] for skip in report["skipped"] if skip["path"])
        if unlisted := summary["skipped"] - reasons.total():
            reasons["not listed"] = unlisted
        listed = ", ".join(f"{reason} ({count:,})" for reason, count in reasons.most_common())
        notes.append(f"Skipped {counted(summary['skipped'], 'file')}: {listed}.")
    return notes


def leading(report: Json, count: int) -> list[Json]:
    """The groups for a format that shows only some: new ones first, since they are what fails a gate."""
    placed = [group for group in report["groups"] if group.get("new") or "part_of" not in group]
    return sorted(placed, key=lambda group: not group.get("new"))[:count]
