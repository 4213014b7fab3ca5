"""Which findings a mark of "wrong" silences, and which it does not."""

import pytest

import brakeline
from brakeline.pipeline.repos.api import update_repo
from brakeline.pipeline.review.scopes import scopes
from tests.pipeline.review.driving import RUFF, branch, reviewed
from tests.pipeline.scan.samples import BY_LANGUAGE

PAY = "def pay():\n    return missing\n"


@pytest.fixture(scope="module")
def worker(module_site):
    return module_site.start_worker()


def test_a_mark_keeps_to_its_function_and_follows_its_repository(worker, git_repo, git_repos):
    branch(git_repo, {"brakeline.toml": "[review]\nduplication = false\n" + RUFF}, {"a.py": PAY})
    job = reviewed(repo=str(git_repo.path), base="main")
    brakeline.dismiss_finding(job.id, job.result["findings"][0]["id"])
    git_repo.commit({"a.py": PAY.replace("pay", "refund") + PAY})
    brakeline.add_repo("shop", git_repo.url)
    job = reviewed(repo="shop", base="main")
    assert [[each["line"] for each in job.result[name]] for name in ("findings", "dropped")] == [[2], [4]]

    brakeline.dismiss_finding(job.id, job.result["findings"][0]["id"])
    update_repo("shop", str(git_repo.path.rename(git_repo.path.with_name("moved"))))
    assert 2 in [each["line"] for each in reviewed(repo="shop", base="main").result["dropped"]]


@pytest.mark.parametrize("suffix", BY_LANGUAGE)
def test_the_function_around_a_line_is_named_in_every_language(suffix):
    text = "".join(BY_LANGUAGE[suffix])
    line = text[: text.index("weigh")].count("\n") + 1
    assert scopes(text, {line}) == [(line, "score")]


def test_a_scope_holds_the_class_and_outlives_a_signature_of_several_lines():
    text = "class A:\n    def pay(\n        self,\n    ) -> int:\n# note\n"
    text += "        if due(self):\n            go()\nx = 1\n"
    assert scopes(text, {7, 8}) == [(7, "A.pay"), (8, "")]
