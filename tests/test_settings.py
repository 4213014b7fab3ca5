import pytest

from brakeline import InvalidInput
from brakeline.settings import parse, settings
from tests.support.processes import free_port

URLS = {"BRAKELINE_DATABASE_URL": "postgresql://db/x", "BRAKELINE_BROKER_URL": "redis://cache"}


@pytest.mark.parametrize("text", ["abc", "0", "-1", "2.5", "1e3", "9" * 30])
def test_a_bad_number_keeps_its_default_and_names_the_variable(text, caplog):
    assert parse({"BRAKELINE_SHUTDOWN_SECONDS": text}).shutdown_seconds == 300
    assert "BRAKELINE_SHUTDOWN_SECONDS" in caplog.text


def test_blank_means_unset_and_the_cooldown_may_be_zero(caplog):
    found = parse({"BRAKELINE_DATABASE_URL": " ", "BRAKELINE_SWEEP_COOLDOWN_SECONDS": "0"})
    assert (found.embedded, found.sweep_cooldown_seconds, caplog.text) == (True, 0, "")


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({"BRAKELINE_BROKER_URL": "redis://cache"}, "BRAKELINE_DATABASE_URL is not"),
        ({"BRAKELINE_MODE": "cluster"}, "set BRAKELINE_DATABASE_URL"),
        ({"BRAKELINE_MODE": "clutser"}, "auto, cluster"),
        (URLS | {"BRAKELINE_BROKER_URL": "amqp://rabbit"}, "redis://"),
        (URLS | {"BRAKELINE_DATABASE_URL": "mysql://db"}, "postgresql://"),
    ],
)
def test_what_cannot_be_meant_is_refused(variables, cause):
    with pytest.raises(InvalidInput, match=cause):
        parse(variables)


def test_a_misspelt_variable_is_named(caplog):
    parse({"BRAKELINE_LEASE_SECOND": "5"})
    assert "did you mean BRAKELINE_LEASE_SECONDS" in caplog.text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_dot_env_file_reads_the_same_however_it_was_saved_and_the_environment_wins(site, encoding):
    text = 'BRAKELINE_MACHINE="büro"\r\n# note\r\nexport BRAKELINE_LEASE_SECONDS = 7 \r\n'
    text += "BRAKELINE_SWEEP_SECONDS=1"
    (site.folder / ".env").write_bytes(text.encode(encoding))
    site.configure(sweep_seconds=9)
    assert (settings().machine, settings().lease_seconds, settings().sweep_seconds) == ("büro", 7, 9)


def test_a_password_shows_in_no_error(site):
    nowhere = f"127.0.0.1:{free_port()}"
    url = f"postgresql://me:hunter22@{nowhere}/x"
    said = site.cli("jobs", "list", code=3, database_url=url, broker_url=f"redis://{nowhere}").stderr
    assert "cannot use the ledger" in said
    assert "hunter22" not in said
