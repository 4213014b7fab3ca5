import json
import os
import re
import subprocess
from html.parser import HTMLParser
from typing import get_args, get_type_hints
from urllib.parse import unquote

import pytest
from markdown_it import MarkdownIt

from brakeline import InvalidInput
from brakeline.pipeline.repos import routes
from brakeline.pipeline.scan.formats import FORMATS, render
from brakeline.testing import GitRepo
from tests.pipeline.scan.samples import BY_LANGUAGE, FETCH, TOTALS, scan
from tests.support.servers import program
from tests.support.waiting import PATIENCE

MARKUP = "</pre><img src=x> ``` [a](b) {{7*7}} \x1b[31m"
PATH = "lib/<img src=y> `*[c](d)* #1 \x1b[2J.py"


@pytest.fixture(scope="module")
def report(module_site):
    repo = GitRepo(module_site.folder / "shop")
    repo.commit({"app/f.py": FETCH, "app/g.py": FETCH, "lib/a.py": TOTALS, "vendor/<img src=z>.py": ""})
    repo.write({PATH: TOTALS.replace("> 100", ">= 100").replace('"ranked"', f'"{MARKUP}"')})
    return scan(repo.path, baseline="main", fail_on_new=True)


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data

    @property
    def names(self):
        return {tag for tag, _ in self.tags}


def visible(text):
    return text.replace("\x1b", "\\x1b")


def test_the_json_has_the_contracts_fields(report):
    parsed = json.loads(render(report, "json"))
    assert parsed == report
    assert parsed["summary"].keys() >= {"files", "lines", "duplicated_lines", "percent"}
    for group in parsed["groups"]:
        assert group.keys() >= {"id", "kind", "similarity", "tokens", "impact", "suggestion", "members"}
        assert group["members"][0].keys() >= {"repo", "path", "start_line", "end_line"}
    assert parsed["skipped"] == [{"repo": "shop", "path": "vendor/<img src=z>.py", "reason": "vendored"}]


def test_the_text_leads_with_what_is_new_and_ends_with_the_verdict(report):
    lines = render(report, "text").splitlines()
    assert lines[0].startswith("1. new, 2 near copies")
    assert lines[1] == f"   {visible(PATH)}:1-9  totals  (new)"
    assert lines[3].startswith("   ≠ operator: >= → >  at lib/a.py:4")
    assert lines[-2:] == [
        "2 groups of copies in 4 files: 40 of 40 lines (100%).",
        "Gate FAILED: groups with a copy that is new since main: 1.",
    ]


@pytest.mark.parametrize("format", FORMATS)
def test_no_format_passes_a_control_character_on(report, format):
    assert "\x1b" not in render(report, format)


def test_code_and_paths_stay_text_in_markdown(report):
    page = Page(MarkdownIt().render(render(report, "markdown")))
    assert page.names == {"h1", "h2", "p", "ul", "li", "strong", "code", "pre"}
    assert f"{visible(PATH)}:1-9" in page.text
    assert f'log.info("{visible(MARKUP)}"' in page.text


def test_the_page_is_self_contained_and_code_and_paths_stay_text(report):
    page = Page(render(report, "html"))
    assert [tag for tag, attributes in page.tags if attributes.keys() & {"src", "href"}] == []
    assert f"{visible(PATH)}:1-9" in page.text
    assert f'log.info("{visible(MARKUP)}"' in page.text


def test_the_page_marks_the_lines_that_differ_on_both_sides(report):
    marked = [
        each["data-n"] for _, each in Page(render(report, "html")).tags if each.get("class") == "line differs"
    ]
    assert marked == ["4", "8", "4", "8"]


def test_every_language_is_highlighted(module_site, git_repo):
    for suffix, code in BY_LANGUAGE.items():
        git_repo.write({f"{n}{suffix}": "".join(code).replace('"done"', f'"{suffix}"') for n in "ab"})
    found = scan(git_repo.path, kinds=["exact"])
    sides = re.findall("<pre>.*?</pre>", render(found, "html"))
    assert len({group["language"] for group in found["groups"]}) == len(BY_LANGUAGE)
    assert len(sides) == 2 * len(BY_LANGUAGE)
    assert all('<i class="k">' in side and '<i class="s">' in side for side in sides)


_USER = """<iframe src="report.html"></iframe><pre></pre><script>
onload = () => {
  const page = frames[0].document, form = page.getElementById("filters"), seen = [];
  const titles = [...page.querySelectorAll(".group b")];
  const look = () => seen.push(titles.filter((b) => b.offsetHeight).map((b) => b.textContent));
  const choose = (name, value) => {
    form.elements[name].value = value;
    form.dispatchEvent(new Event("input"));
    look();
  };
  look();
  choose("kind", "exact");
  choose("risk", "high");
  choose("kind", "");
  form.reset();
  page.querySelector(".folder").click();
  look();
  document.querySelector("pre").textContent = JSON.stringify(seen);
};
</script>"""


def test_the_filters_work_in_a_browser(report, tmp_path):
    (tmp_path / "report.html").write_text(render(report, "html"))
    (tmp_path / "user.html").write_text(_USER)
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    flags += "--disable-component-update --disable-sync --allow-file-access-from-files --dump-dom"
    flags += " --no-sandbox" * (os.geteuid() == 0)
    command = [
        program("chromium"),
        *flags.split(),
        f"--user-data-dir={tmp_path}/profile",
        tmp_path / "user.html",
    ]
    shown = subprocess.run(command, capture_output=True, text=True, check=True, timeout=PATIENCE).stdout
    seen = json.loads(re.search("<pre>(.*?)</pre>", shown)[1])
    assert list(map(sorted, seen)) == [["fetch", "totals"], ["fetch"], [], ["totals"], ["fetch"]]


def test_sarif_puts_each_result_on_the_new_copy_with_the_others_related(report):
    sarif = json.loads(render(report, "sarif"))
    [run] = sarif["runs"]
    assert sarif["version"] == "2.1.0"
    assert {each["ruleId"] for each in run["results"]} <= {
        rule["id"] for rule in run["tool"]["driver"]["rules"]
    }
    [new] = [each for each in run["results"] if each["baselineState"] == "new"]
    here, there = (new[key][0]["physicalLocation"] for key in ("locations", "relatedLocations"))
    assert re.fullmatch(r"[\w%/.]+", here["artifactLocation"]["uri"])
    assert [unquote(each["artifactLocation"]["uri"]) for each in (here, there)] == [PATH, "lib/a.py"]
    assert here["region"] == {"startLine": 1, "endLine": 9}
    assert r"\[a\](b) {{{{7*7}}}}" in new["message"]["text"]


@pytest.mark.parametrize("format", ["text", "markdown", "html", "sarif"])
def test_every_format_says_what_was_not_scanned(module_site, git_repos, format):
    clean = git_repos("clean", {"a.py": TOTALS, "App.dart": "", "a.min.js": ""})
    rendered = render(scan(clean.path, f"{clean.url}-gone"), format)
    for note in ("Not scanned: clean-gone", "Skipped 1 file: minified (1)", "not read: Dart (1)"):
        assert note in rendered


def test_an_unknown_format_is_refused_with_the_valid_ones(report):
    with pytest.raises(InvalidInput, match="text, json, html, markdown, sarif"):
        render(report, "pdf")


def test_the_http_api_offers_every_format():
    assert set(get_args(get_type_hints(routes.get_report)["format"])) == set(routes._MEDIA) == set(FORMATS)
