import pytest

from brakeline.pipeline.scan.baseline import new_places
from brakeline.pipeline.scan.matching import Criteria, find_copies
from tests.pipeline.scan.samples import FETCH, TOTALS, corpus, renamed

PAIR = {"b.py": TOTALS, "c.py": TOTALS}
FIXED = TOTALS.replace("> 100", ">= 100")


def new(before, after, **criteria):
    head, wanted = corpus(after), Criteria(**criteria)
    spans = new_places(head, find_copies(head, wanted), corpus(before), wanted)
    return sorted((head.file(span).path, head.line_range(span)[0]) for span in spans)


@pytest.mark.parametrize(
    "after",
    [
        PAIR,
        {"b.py": TOTALS, "moved/z.py": TOTALS},
        {"b.py": "A = 1\n\n\n" + TOTALS, "c.py": FETCH + TOTALS},
        {"b.py": TOTALS, "moved/z.py": TOTALS.replace("\n", "\n    # why\n", 1)},
        {"b.py": TOTALS + TOTALS},
        {"b.py": TOTALS, "c.py": renamed(TOTALS, fee="cut")},
        {"b.py": TOTALS, "c.py": FIXED},
        {"b.py": FIXED, "c.py": FIXED},
    ],
    ids=["same", "moved", "shifted", "commented", "merged", "renamed", "one edited", "both edited"],
)
def test_a_known_pair_stays_known(after):
    assert new(PAIR, after) == []


@pytest.mark.parametrize("third", [TOTALS, renamed(TOTALS, fee="cut"), FIXED])
def test_a_third_copy_of_a_known_pair_is_new(third):
    assert new(PAIR, PAIR | {"a.py": third}) == [("a.py", 1)]


def test_a_third_copy_in_a_file_that_had_one_is_new_and_the_old_one_is_not():
    assert new(PAIR, PAIR | {"b.py": renamed(TOTALS, totals="sums") + TOTALS}) == [("b.py", 1)]


def test_a_first_copy_is_new_and_its_original_is_not():
    assert new({"b.py": TOTALS}, {"a.py": "\n" + TOTALS, "b.py": "# note\n" + TOTALS}) == [("a.py", 2)]


def test_everything_is_new_against_an_empty_baseline():
    assert new({}, PAIR) == [("b.py", 1), ("c.py", 1)]


def test_removing_one_duplication_does_not_pay_for_another():
    before = PAIR | {"f.py": FETCH}
    assert new(before, {"b.py": TOTALS, "f.py": FETCH, "g.py": FETCH}) == [("g.py", 1)]


def test_a_comment_that_makes_a_copy_tall_enough_does_not_make_it_new():
    assert new(PAIR, PAIR | {"b.py": TOTALS.replace("\n", "\n    # why\n", 1)}, min_lines=10) == []
