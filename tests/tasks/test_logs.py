"""A worker's log beside an application's own logging set-up."""

import json

import pytest

import brakeline
from tests.support.waiting import PATIENCE

PHASES = """
import decimal, logging, brakeline

@brakeline.Pipeline("speak").phase
def speak(ctx, data):
    logging.getLogger("apart.inner").info("kept apart, at redis://:hunter22@cache")
    logging.getLogger("shared").info("passed on")
    extra = {"order": 7, "sum": decimal.Decimal("1.5"), "event": "paid", "odd": {(1, 2): 3}}
    logging.getLogger("shop").warning("plain warning", extra=extra)
    logging.getLogger("shop").info("plain info")
    print("printed")
"""
DICT_CONFIG = """
import logging.config
logging.config.dictConfig({
    "version": 1,
    "formatters": {"own": {"format": "OWN %%(name)s %%(message)s"}},
    "handlers": {
        "console": {"class": "logging.StreamHandler", "formatter": "own"},
        "file": {"class": "logging.FileHandler", "filename": "app.log"},
    },
    "loggers": {
        "apart": {"handlers": ["console"], "level": "INFO", "propagate": False},
        "shared": {"handlers": ["console"], "level": "INFO"},
    },
    %s
})
"""


def speak(site, set_up, **settings):
    """The worker's output and the receipt's log, after two runs in one process."""
    (site.folder / "app.py").write_text(set_up + PHASES)
    worker = site.start_worker(concurrency=1, imports="app", plugins="none", **settings)
    jobs = [brakeline.submit("speak").wait(PATIENCE) for _ in range(2)]
    return worker.logs(), jobs[1].receipts[0].log


def test_each_line_reaches_the_output_and_the_receipt_once_and_json_keeps_extra(site):
    output, receipt = speak(site, DICT_CONFIG % "" + "logging.warning('imported')", log_format="json")
    for text in ("kept apart", "passed on", "plain warning", "plain info", "printed"):
        assert (output.count(text), receipt.count(text)) == (2, 1), text
    assert "OWN apart.inner kept apart, at redis://:***@cache\n" in output
    line = json.loads(next(each for each in output.splitlines() if "plain warning" in each))
    wanted = {"logger": "shop", "order": 7, "sum": "1.5", "extra_event": "paid", "odd": "{(1, 2): 3}"}
    assert line == line | wanted | {"event": "plain warning", "phase": "speak"}


def test_the_roots_file_and_level_stay(site):
    output, _ = speak(site, DICT_CONFIG % '"root": {"handlers": ["file"], "level": "WARNING"}')
    written = (site.folder / "app.log").read_text()
    assert (written.count("plain warning"), output.count("plain warning")) == (2, 2)
    assert "plain info" not in written + output


@pytest.mark.parametrize("temporary", [False, True], ids=["worker", "temporary"])
def test_basic_config_sets_the_format(site, python, temporary):
    set_up = "import logging\nlogging.basicConfig(format='OWN %(message)s', level='INFO')"
    if temporary:
        done = site.call([python, "-c", f"{set_up}{PHASES}\nprint(brakeline.run('speak').receipts[0].log)"])
        output, receipt = done.stderr, done.stdout
    else:
        output, receipt = speak(site, set_up)
    assert output.count("OWN plain info\n") == output.count("plain info") > 0
    assert receipt.count("plain info") == 1
