"""Put the code of each group into the report, so that it can be shown after the files have changed."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby
from operator import itemgetter
from typing import Any

from pydantic_core import to_json

from brakeline.pipeline.scan import embedded, limits, source
from brakeline.pipeline.scan.inventory import File, shown
from brakeline.pipeline.scan.languages import BY_NAME
from brakeline.pipeline.scan.plan import UNREACHABLE, Plan

Json = dict[str, Any]

_LINE_CHARACTERS = 400
_cut = itemgetter(slice(_LINE_CHARACTERS))
_USUAL_LINE_BYTES = 50


def quoted_files(plan: Plan, report: Json) -> Plan:
    """The plan, with only the files that `add_code` will read."""
    return Plan(plan.sources, files=sorted(_quoted(plan, report)), staged=plan.staged)


def add_code(plan: Plan, report: Json) -> None:
    quoted = _quoted(plan, report)
    for file, content in _within_reach(plan, sorted(quoted)):
        if content is not None:
            lines = embedded.code_in(source.decode(content), BY_NAME[file.language]).text.split("\n")
            for member in quoted[file]:
                excerpt = lines[member["start_line"] - 1 : member["end_line"]][: limits.EXCERPT_LINES]
                member["code"] = "\n".join(map(_cut, excerpt))
    room = limits.EXCERPT_BYTES
    for member in (member for group in report["groups"] for member in group["members"] if "code" in member):
        room -= len(to_json(member["code"], ensure_ascii=True))
        if room < 0:
            del member["code"]


def _within_reach(plan: Plan, files: list[File]) -> Iterator[tuple[File, bytes | None]]:
    """Of several repositories, one whose host has gone down since it was matched is reported without code."""
    for _, same_repo in groupby(files, lambda file: file.repo):
        with suppress(*UNREACHABLE if len(plan.sources) > 1 else ()):
            yield from plan.read(list(same_repo))


def _quoted(plan: Plan, report: Json) -> dict[File, list[Json]]:
    """A few members of each group, best first, until there is likely no more room."""
    files = {(shown(plan.sources[file.repo].repository.name), shown(file.path)): file for file in plan.files}
    quoted = defaultdict(list)
    lines_left = limits.EXCERPT_BYTES // _USUAL_LINE_BYTES
    for group in report["groups"]:
        # Beside the first copy go those that differ from it most gravely.
        order = [0, *(each["member"] for each in group["differences"]), *range(len(group["members"]))]
        for number in list(dict.fromkeys(order))[: limits.EXCERPT_MEMBERS]:
            member = group["members"][number]
            quoted[files[member["repo"], member["path"]]].append(member)
            lines_left -= min(limits.EXCERPT_LINES, member["end_line"] - member["start_line"] + 1)
        if lines_left < 0:
            break
    return quoted
