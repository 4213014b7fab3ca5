"""Run a program that writes SARIF on a checkout of the head, and keep its results on changed lines."""

import logging
import posixpath
import shlex
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urljoin, urlsplit

import pathspec
import webencodings
from pydantic_core import from_json

from brakeline.errors import Refuse
from brakeline.pipeline.repos.git.locations import is_local
from brakeline.pipeline.repos.ledger import repositories
from brakeline.pipeline.repos.settings import repos_settings
from brakeline.pipeline.review import limits
from brakeline.pipeline.review.change import Change
from brakeline.pipeline.review.findings import Finding, Json, Outcome
from brakeline.pipeline.review.options import Analyser, Severity
from brakeline.pipeline.scan.inventory import shown
from brakeline.redaction import redact

log = logging.getLogger(__name__)

_LEVELS: dict[str, Severity] = {"error": "high", "warning": "medium", "note": "low", "none": "low"}


def files_for(analyser: Analyser, change: Change) -> list[str]:
    wanted = pathspec.GitIgnoreSpec.from_lines(analyser.paths or ["*"])
    return [path for path, file in change.reviewed.items() if file.patch and wanted.match_file(path)]


def examine(analyser: Analyser, change: Change, workdir: Path) -> Outcome:
    """Refuses if the analyser gives no SARIF: the same commit would give none the next time either."""
    from brakeline.pipeline.repos.running.runners import Runner, fresh_checkout

    checkout = fresh_checkout(change.repository.open(change.head), change.head, workdir)
    if _is_trusted(change):
        name = "sandbox" if _requires_sandbox(change) else analyser.runner
        runner = Runner(name, checkout, network=analyser.network, passed=repos_settings().verify_env)
    else:
        runner = Runner("sandbox", checkout)
    command = analyser.command
    if analyser.output:
        # The runner reads the file, so that a link put in its place reaches nothing outside the sandbox.
        command = _printing(command, analyser.output)
    ran = runner.run(command, analyser.timeout, capture=limits.SARIF_BYTES)
    if ran.output:
        log.info("%s printed: %s", analyser.name, ran.output)
    if ran.timed_out:
        raise Refuse(f"it passed its time limit of {analyser.timeout} s")
    if ran.stdout is None:
        raise Refuse(f"it wrote more than {limits.SARIF_BYTES // limits.MIB} MiB")
    try:
        document = from_json(webencodings.decode(ran.stdout, "utf-8")[0])
        return read_sarif(document, analyser, change, checkout)
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        log.info("reading its output failed with %r", error)
        raise Refuse(f"it exited with {ran.exit_code} and wrote no valid SARIF") from None


def _printing(command: str, output: str) -> str:
    file = shlex.quote(output)
    # A report that the change itself committed must not pass for the analyser's.
    return f"rm -f -- {file}; sh -c {shlex.quote(command)} >&2; code=$?; cat -- {file}; exit $code"


def _is_trusted(change: Change) -> bool:
    """A fork's code is a stranger's, and so are the commands of a URL that nobody registered."""
    return not change.from_fork and (change.repository.registered or is_local(change.repository.location))


def _requires_sandbox(change: Change) -> bool:
    return change.repository.registered and repositories.get(change.repository.name).require_sandbox


def read_sarif(document: Any, analyser: Analyser, change: Change, checkout: Path) -> Outcome:
    outcome, paths = Outcome(), set(files_for(analyser, change))
    placer = _Placer(change, paths)
    for run in document["runs"]:
        if run.get("results") is None or any(
            each.get("executionSuccessful") is False for each in run.get("invocations") or ()
        ):
            outcome.unread = dict.fromkeys(paths, "it reported that its run did not succeed")
        for result, rule in _problems(run):
            place = (result.get("locations") or [{}])[0].get("physicalLocation") or {}
            path = _path(place.get("artifactLocation") or {}, run, checkout)
            meant = placer.changed_files(path)
            if len(meant) > 1:
                why = f"it reported on {path}, which could be any of several files"
                outcome.unread |= dict.fromkeys(paths.intersection(meant), why)
            if len(meant) != 1:
                continue
            [path] = meant
            file, region = change.reviewed[path], place.get("region") or {}
            first = int(region.get("startLine") or 0)
            last = int(region.get("endLine") or first)
            changed = min((line for line in file.added if first <= line <= last), default=None)
            level = result.get("level") or (rule.get("defaultConfiguration") or {}).get("level")
            name = str(result.get("ruleId") or rule.get("id") or "result")[:100]
            text = redact(_text(result["message"], rule))
            title, _, rest = text.strip().partition("\n")
            finding = Finding(
                path,
                changed or max(first, 1),
                analyser.severity or _LEVELS.get(level or "warning", "medium"),
                "analyser",
                f"{analyser.name}/{name}",
                title or name,
                text if len(title) > limits.TITLE_CHARS else rest,
                file.shown[changed] if changed else "",
            )
            # A result with no line is about the whole file, which is this change's doing only if it is new.
            if changed or (not first and file.status == "added"):
                outcome.findings.append(finding)
            else:
                outcome.dropped.append(finding.dropped("not on a changed line"))
    if not document["runs"]:
        outcome.unread = dict.fromkeys(paths, "its SARIF holds no run")
    return outcome


class _Placer:
    """A tool that runs in a subfolder or a container writes its paths from there."""

    def __init__(self, change: Change, changed: set[str]) -> None:
        self._change, self._changed = change, changed

    def changed_files(self, path: str) -> list[str]:
        """Every file that the path could mean, if one of them changed."""
        if path in self._changed:
            return [path]
        if not any(_could_mean(path, each) for each in self._changed) or path in self._tracked:
            return []
        meant = [each for each in self._tracked if _could_mean(path, each)]
        meant = [max(meant, key=len)] if path.startswith("/") else meant
        return meant if self._changed.intersection(meant) else []

    @cached_property
    def _tracked(self) -> set[str]:
        head = self._change.head
        return {shown(entry.path) for entry in self._change.repository.open(head).tree(head)}


def _could_mean(given: str, file: str) -> bool:
    return given.endswith(f"/{file}") if given.startswith("/") else file.endswith(f"/{given}")


def _problems(run: Json) -> Iterator[tuple[Json, Json]]:
    """Each result that reports a problem nobody has suppressed, with its rule."""
    rules = run["tool"]["driver"].get("rules") or []
    by_id = {rule.get("id"): rule for rule in rules}
    for result in run.get("results") or ():
        suppressed = any(
            each.get("status", "accepted") == "accepted" for each in result.get("suppressions") or ()
        )
        if (
            result.get("kind", "fail") == "fail"
            and not suppressed
            and result.get("baselineState") != "absent"
        ):
            index = result.get("ruleIndex", -1)
            yield result, rules[index] if 0 <= index < len(rules) else by_id.get(result.get("ruleId"), {})


def _text(message: Json, rule: Json) -> str:
    text = str(message["text"] if "text" in message else rule["messageStrings"][message["id"]]["text"])
    for number, argument in enumerate((message.get("arguments") or [])[:20]):
        text = text.replace(f"{{{number}}}", str(argument))[: 10 * limits.BODY_CHARS]
    return text


def _path(location: Json, run: Json, checkout: Path) -> str:
    """Relative to the checkout, however the tool spelt it."""
    if "uri" not in location and "index" in location:
        location = run["artifacts"][location["index"]]["location"]
    base = (run.get("originalUriBaseIds") or {}).get(location.get("uriBaseId")) or {}
    uri = location.get("uri", "")
    if base.get("uri"):
        uri = urljoin(base["uri"], uri)
    path = unquote(urlsplit(uri).path if uri.startswith("file:") else uri, errors="backslashreplace")
    return posixpath.normpath(path).removeprefix(f"{checkout}/")
