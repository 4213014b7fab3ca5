import pytest

from scripts.take_out_brakes import REMOVALS, ROOT


@pytest.mark.parametrize("name", REMOVALS)
def test_each_removal_still_finds_its_brake(name):
    removal = REMOVALS[name]
    assert (ROOT / removal.path).read_text().count(removal.old) == 1
