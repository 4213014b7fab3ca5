"""What to do about a group: where the shared code would go, what that saves, and how risky it is."""

import posixpath
from collections.abc import Sequence
from typing import Any

from brakeline.pipeline.scan.risk import listed


def suggest(members: Sequence[dict[str, Any]], similarity: float, risk: str, why: str) -> dict[str, Any]:
    repos = sorted({member["repo"] for member in members})
    paths = sorted({member["path"] for member in members})
    name = members[0]["function"] or posixpath.splitext(posixpath.basename(paths[0]))[0]
    if len(repos) > 1:
        kind, place = "shared_package", f"a package that {listed(repos)} depend on"
        text = f"Publish {name} once, in {place}."
    elif len(paths) > 1:
        folder = posixpath.commonpath([posixpath.dirname(path) for path in paths])
        kind, place = "shared_module", f"{folder or '.'}/"
        where = f"in {place}" if folder else "at the root"
        text = f"Move the shared code to a module {where} and import it from the {len(paths)} files."
    else:
        kind, place = "local_helper", paths[0]
        text = f"Extract one helper in {place} and call it from the {len(members)} places."
    heights = [member["end_line"] - member["start_line"] + 1 for member in members]
    # One copy stays, and each place keeps a line to call it.
    saved = max(0, round((sum(heights) - max(heights)) * similarity) - len(members))
    return {"kind": kind, "place": place, "lines_saved": saved, "risk": risk, "why": why, "text": text}
