"""The manual's snippets run, its links lead somewhere, and it names every setting and real tests."""

import re
from pathlib import Path

import pytest

from brakeline.settings import every_kind

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *ROOT.glob("deploy/*.md")]


def python_in(page):
    return "\n".join(
        re.findall(r"^```python\n(.*?)^```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)
    )


def test_the_readmes_pipeline_prints_what_it_says(site, python):
    (site.folder / "snippet.py").write_text(python_in("README.md"))
    (promised,) = re.findall(r"print\(.*\)  # (.*)", python_in("README.md"))
    assert site.call([python, "snippet.py"]).stdout == f"{promised}\n"


def test_the_pipeline_guide_runs_from_top_to_bottom(site, python):
    (site.folder / "conftest.py").write_text('pytest_plugins = ["brakeline.testing"]')
    (site.folder / "test_guide.py").write_text(python_in("docs/pipelines.md"))
    assert (
        "1 passed" in site.call([python, "-m", "pytest", "--disable-plugin-autoload", "test_guide.py"]).stdout
    )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]


def test_the_readme_lists_every_page():
    assert [
        page.name for page in ROOT.glob("docs/*.md") if f"docs/{page.name}" not in PAGES[0].read_text()
    ] == []


def test_every_setting_is_documented():
    names = {name.upper() for kind in every_kind() for name in kind.model_fields} - {"CREDENTIAL"}
    assert names - set(re.findall(r"`([A-Z_]+)`", (ROOT / "docs/settings.md").read_text())) == set()


def test_every_test_that_the_list_of_loops_names_exists():
    named = set(re.findall(r"`(test_\w+)`", (ROOT / "docs/failures.md").read_text()))
    written = "".join(path.read_text() for path in ROOT.glob("tests/**/test_*.py"))
    assert named
    assert named - set(re.findall(r"def (test_\w+)", written)) == set()
