"""Grounding, merging and rendering: plain functions of their input."""

import hashlib
import json
import re

import pytest
from markdown_it import MarkdownIt

from brakeline.pipeline.repos.repository import Repository
from brakeline.pipeline.review import limits, report
from brakeline.pipeline.review.change import Change
from brakeline.pipeline.review.diff import FileDiff
from brakeline.pipeline.review.findings import Finding, Outcome
from brakeline.pipeline.review.formats import markdown, render, wording
from brakeline.pipeline.review.model import grounding, pieces
from brakeline.pipeline.review.options import Config
from brakeline.pipeline.scan.formats import render as render_scan
from tests.pipeline.review.model_stand_in import claim
from tests.pipeline.scan.samples import TOTALS, scan

PATCH = """\
@@ -1,6 +1,7 @@
 def pay(user, amount):
-    check_limit(user, amount)
     log(user)
+    total = amount * RATE
+    retry(user)
     send(total)
+    retry(user)
-    close()
"""
FILES = {
    "a.py": FileDiff("a.py", "a.py", "modified", PATCH),
    "b.py": FileDiff("b.py", "b.py", "added", "@@ -0,0 +1 @@\n+print('elsewhere')\n"),
}


def ground(*claims):
    [batch] = pieces.batches(FILES.values(), 1000)
    return grounding.ground(claims, batch, FILES)


@pytest.mark.parametrize(
    ("given", "lands"),
    [
        (claim("total = amount * RATE", line=99), ("a.py", 3)),
        (claim("   3 +     total =  amount * RATE"), ("a.py", 3)),
        (claim("amount * RATE", line=-(10**30), title=""), ("a.py", 3)),
        (claim("log(user)\n    total = amount * RATE"), ("a.py", 3)),
        (claim("retry(user)", line=4), ("a.py", 4)),
        (claim("retry(user)", line=7), ("a.py", 6)),
        (claim("print('elsewhere')", path="a.py", line=3), ("b.py", 1)),
        (claim("check_limit(user, amount)", line=5), ("a.py", 2)),
        (claim("close()"), ("a.py", 6)),
    ],
)
def test_the_quote_decides_where_a_finding_lands(given, lands):
    assert [(each.path, each.line) for each in ground(given).findings] == [lands]


@pytest.mark.parametrize(
    "quote", ["", " + ", "RATE", "send(total)", "total = amount * FEE", "retry(user)\ninvented()"]
)
def test_a_finding_that_quotes_no_changed_line_is_dropped(quote):
    outcome = ground(claim(quote, line=3))
    assert (outcome.findings, [each["reason"] for each in outcome.dropped]) == (
        [],
        ["its quote is not a changed line"],
    )


def test_a_bad_item_costs_only_itself_and_an_answer_is_bounded():
    good = claim("retry(user)", title="t" * 999, body="b" * 9999, severity="HIGH")
    outcome = ground("text", claim("retry(user)", severity="approve"), *[good] * 11)
    assert [(len(each.title), len(each.body)) for each in outcome.findings] == [(120, 1500)] * 10
    assert [each["reason"] for each in outcome.dropped] == [
        *["it does not fit the schema"] * 2,
        "past the limit of 12 in one answer",
    ]


def test_half_a_character_from_a_model_can_still_be_posted():
    outcome = ground(*(claim("invented") | {name: "\ud83d"} for name in ("path", "title", "body", "quote")))
    assert render(built(outcome), "markdown").encode().count(b"\n- `") == 4


def test_batches_hold_every_line_once_and_stay_in_size():
    large = FileDiff("c.py", "c.py", "added", "@@ -0,0 +1,500 @@\n" + "+value = compute(1)\n" * 500)
    files = FILES | {"c.py": large}
    batches = list(pieces.batches(files.values(), 400))
    sent = [(path, at) for batch in batches for path, start, end in batch for at in range(start, end)]
    assert sent == [(path, at) for path, file in files.items() for at in range(len(file.lines))]
    assert max(pieces.tokens_in(pieces.written(batch, files)) for batch in batches) <= 410


def finding(line=3, severity="medium", title="Wrong", source="analyser", path="a.py", body="", quote=None):
    return Finding(
        path, line, severity, source, source, title, body, quote or FILES[path].shown.get(line, "")
    )


def built(*outcomes, files=(), config=None, **options):
    change = Change(
        Repository("shop", "/shop"),
        "b" * 40,
        "b" * 40,
        "c" * 40,
        Config(**config or {}),
        [*FILES.values(), *files],
    )
    divided = [{"source": "model", "paths": list(FILES)} for _ in outcomes]
    more = {"job_id": "review-1", "usage": [], "posted": None}
    return report.build(change, divided, outcomes, **options) | more


def test_findings_are_merged_ranked_and_capped_and_each_drop_has_its_reason():
    def findings():
        first = [finding(3, "low", "Minor"), finding(4, title="Same"), finding(6, "high", "Grave", "model")]
        second = [finding(4, title="same", source="model"), finding(6, title="Reworded", source="model")]
        more = [finding(1, title=title, path="b.py") for title in ("Old", "Wrong", "Too many")]
        return Outcome(first), Outcome(second + more)

    ids = {each["title"]: each["id"] for each in built(*findings())["findings"]}
    config = {"min_severity": "medium", "max_comments": 2}
    result = built(*findings(), config=config, posted={ids["Old"]}, dismissed={ids["Wrong"]})
    assert [each["title"] for each in result["findings"]] == ["Grave", "Same"]
    assert {each["title"]: each["reason"] for each in result["dropped"]} == {
        "same": "a duplicate of another finding on that line",
        "Reworded": "a duplicate of another finding on that line",
        "Minor": "below min_severity (medium)",
        "Old": "already posted",
        "Wrong": "marked wrong",
        "Too many": "past max_comments (2)",
    }
    assert result["summary"]["findings"] == 4


def test_an_id_follows_the_code_and_not_its_line_or_wording():
    def id_of(*args, **options):
        return built(Outcome([finding(*args, source="model", **options)]))["findings"][0]["id"]

    assert id_of(4, "low", "One way") == id_of(6, "high", "Another") != id_of(3)


def test_the_gate_counts_what_was_posted_before_and_fails_a_partial_review():
    posted = {built(Outcome([finding()]))["findings"][0]["id"]}
    assert built(Outcome([finding()]), fail_on="high")["gate"]["passed"]
    assert not built(Outcome([finding()]), fail_on="medium", posted=posted)["gate"]["passed"]
    assert not built(Outcome(unread={"a.py": "down"}), fail_on="high")["gate"]["passed"]


@pytest.mark.parametrize("format", ["text", "markdown", "sarif", "json"])
def test_a_partial_review_never_looks_clean(format):
    large = FileDiff("big.py", "big.py", "added", left_out="past max_lines (1)", by_design=False)
    for partial, named in (
        (built(Outcome(unread={"a.py": "down"})), "model: down"),
        (built(Outcome(), files=[large]), "big.py"),
    ):
        assert not partial["summary"]["clean"]
        assert wording.headline(partial).startswith("Partial review")
        assert named in render(partial, format)


def test_a_clean_review_says_what_it_read_and_an_empty_one_is_not_clean():
    clean = built(Outcome(), files=[FileDiff("x.png", "x.png", "added", left_out="binary")])
    assert clean["summary"]["clean"]
    assert wording.headline(clean) == "No findings: read 6 changed lines in 2 files; 1 file left out"
    unread = built()
    assert not unread["summary"]["clean"]
    assert {each["reason"] for each in unread["not_reviewed"]} == {"no source reads this kind of file"}


def test_lists_that_outgrow_a_result_say_so(monkeypatch):
    monkeypatch.setattr(limits, "LIST_BYTES", 1000)
    result = built(
        Outcome(), files=[FileDiff(f"{n}.png", "", "added", left_out="binary") for n in range(100)]
    )
    assert result["notes"] == [
        f"Only the first {len(result['not_reviewed'])} of 100 files that were not reviewed are listed."
    ]


HOSTILE = "@octocat `@org/team``x` &#64;a #12 <img src=x> <!-- brakeline --> "
HOSTILE += "[a](http://b.example) ![c](d)\n```\n\x1b[2J"


def test_nobodys_text_can_mention_link_or_drive_a_terminal():
    dropped = finding(title=HOSTILE).dropped(HOSTILE) | {"path": HOSTILE}
    result = built(
        Outcome(
            [finding(title=HOSTILE, body=HOSTILE, quote=HOSTILE)],
            [dropped],
            {"b.py": HOSTILE},
            notes=[HOSTILE],
        )
    )
    for text in (render(result, "markdown"), markdown.comment(result["findings"][0])):
        html = MarkdownIt().render(text)
        assert "octocat" in html
        assert not re.search(r"@\w|#\d|<img|<a |<!--|<pre", html.replace("&amp;#", ""))
    assert "\x1b" not in render(result, "text") + render(result, "markdown")


def test_a_summary_stays_in_its_room_and_says_what_it_left_out():
    findings = [finding(title=f"{n}", body="界*" * 700) for n in range(200)]
    files = [FileDiff(f"{'d/' * 40}{n}.png", "", "added", left_out="binary") for n in range(3000)]
    result = built(Outcome(findings, notes=["n" * 99_999]), files=files, config={"max_comments": 200})
    text, shown = markdown.summary(result, result["findings"], 60_000)
    assert len(text.encode()) <= 60_000
    assert shown and f"and {200 - len(shown)} more" in text and "Not reviewed: 3,000" in text


def test_sarif_has_a_result_for_each_finding():
    result = built(Outcome([finding(severity="high", body="Why {x}")]))
    [run] = json.loads(render(result, "sarif"))["runs"]
    [only] = run["results"]
    place = only["locations"][0]["physicalLocation"]
    assert (only["level"], only["message"]["text"]) == ("error", "Wrong. Why {{x}}")
    assert (place["artifactLocation"]["uri"], place["region"]["startLine"]) == ("a.py", 3)
    [rule] = run["tool"]["driver"]["rules"]
    assert rule["id"] == only["ruleId"]
    assert all(rule[name]["text"] for name in ("shortDescription", "fullDescription", "help"))
    assert only["partialFingerprints"]["primaryLocationLineHash"] == result["findings"][0]["id"]
    assert run["automationDetails"] == {"id": "brakeline/review/"}


def test_the_scans_sarif_has_its_own_category_and_links_the_other_copies(module_site, git_repo):
    git_repo.commit({"a.py": TOTALS, "b [1].py": TOTALS})
    [run] = json.loads(render_scan(scan(git_repo.path), "sarif"))["runs"]
    assert run["automationDetails"] == {"id": "brakeline/scan/"}
    assert run["results"][0]["message"]["text"].endswith(r"See [b \[1\].py:1](1).")


def test_a_mark_from_before_ids_had_functions_still_holds():
    released = hashlib.sha256(b'["analyser", "analyser", "a.py", ["retry(user)"]]0').hexdigest()[:12]
    for name, reason in (("dismissed", "marked wrong"), ("posted", "already posted")):
        [dropped] = built(Outcome([finding(4)]), **{name: {released}})["dropped"]
        assert (dropped["id"], dropped["reason"]) == (released, reason)
