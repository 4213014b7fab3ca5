"""Judge a changed notebook by its code, since one line of its JSON may hold a cell, or all of them."""

import difflib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from brakeline.pipeline.review.change import Change
from brakeline.pipeline.review.diff import FileDiff
from brakeline.pipeline.review.findings import Finding
from brakeline.pipeline.scan import embedded, source
from brakeline.pipeline.scan.inventory import File, shown
from brakeline.pipeline.scan.languages import BY_NAME
from brakeline.pipeline.scan.plan import Plan
from brakeline.pipeline.scan.syntax import Unreadable


class Notebooks:
    def __init__(self, change: Change, plan: Plan) -> None:
        paths = {path for diff in change.files for path in (diff.path, diff.old_path)}

        def texts(files: Sequence[File], *, baseline: bool) -> dict[str, str]:
            wanted = [each for each in files if each.language == "notebook" and not each.repo]
            read = plan.read([each for each in wanted if shown(each.path) in paths], baseline=baseline)
            return {shown(file.path): source.decode(content or b"") for file, content in read}

        self._old, self._new = texts(plan.baseline_files, baseline=True), texts(plan.files, baseline=False)
        self.change = replace(change, files=list(map(self._of_code, change.files)))
        """The change, in which each notebook's diff is that of its code."""

    def _of_code(self, diff: FileDiff) -> FileDiff:
        if diff.left_out or diff.path not in self._new:
            return diff
        old = "" if diff.status == "added" else self._old.get(diff.old_path, "")
        lines = list(difflib.unified_diff(_code_lines(old), _code_lines(self._new[diff.path])))
        return replace(diff, patch="".join(lines[2:]))

    def placed(self, finding: Finding) -> Finding:
        """A finding on a line of a notebook's code, moved to the line of the file that holds it."""
        if finding.path not in self._new:
            return finding
        cell, line = embedded.place_in_notebook(self._new[finding.path], finding.line)
        return replace(finding, line=line, title=f"{finding.title} (in cell {cell})")


def _code_lines(text: str) -> list[str]:
    with suppress(Unreadable):
        return [f"{line}\n" for line in embedded.code_in(text, BY_NAME["notebook"]).text.split("\n")]
    return []
