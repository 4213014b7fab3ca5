import pytest

from brakeline import InvalidInput
from brakeline.pipeline.repos.settings import repos_settings
from brakeline.pipeline.verify.settings import verify_settings
from brakeline.redaction import redact
from brakeline.settings import settings
from tests.support.processes import free_port

URLS = {"BRAKELINE_DATABASE_URL": "postgresql://db/x", "BRAKELINE_BROKER_URL": "redis://cache"}


@pytest.fixture
def parse(site):
    def read(variables):
        site.configure(**{name.removeprefix("BRAKELINE_"): text for name, text in variables.items()})
        return settings()

    return read


@pytest.mark.parametrize("text", ["abc", "0", "-1", "2.5", "1e3", "9" * 30])
def test_a_bad_number_keeps_its_default_and_names_the_variable(parse, text, caplog):
    assert parse({"BRAKELINE_SHUTDOWN_SECONDS": text}).shutdown_seconds == 300
    assert "BRAKELINE_SHUTDOWN_SECONDS" in caplog.text


def test_blank_means_unset_and_the_cooldown_may_be_zero(parse, caplog):
    found = parse({"BRAKELINE_DATABASE_URL": " ", "BRAKELINE_SWEEP_COOLDOWN_SECONDS": "0"})
    assert (found.embedded, verify_settings().sweep_cooldown_seconds, caplog.text) == (True, 0, "")


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({"BRAKELINE_BROKER_URL": "redis://cache"}, "BRAKELINE_DATABASE_URL is not"),
        ({"BRAKELINE_START_API": "maybe"}, "BRAKELINE_START_API is 'maybe': .*boolean"),
        (URLS | {"BRAKELINE_BROKER_URL": "redis://:123?hunter22@cache/0"}, "^(?!.*hunter22).*percent-encode"),
        ({"BRAKELINE_MODE": "cluster"}, "set BRAKELINE_DATABASE_URL"),
        ({"BRAKELINE_MODE": "clutser"}, "BRAKELINE_MODE is 'clutser': .*'auto' or 'cluster'"),
        (URLS | {"BRAKELINE_BROKER_URL": "amqp://rabbit"}, "redis://"),
        (URLS | {"BRAKELINE_BROKER_URL": "redis://:a/b@cache"}, "percent-encode"),
        (URLS | {"BRAKELINE_BROKER_URL": "redis://cache/0?ssl=true"}, "unknown option 'ssl'; the known ones"),
        (URLS | {"BRAKELINE_BROKER_URL": "rediss://cache?ssl_cert_reqs=yes"}, "required, optional, none"),
        (URLS | {"BRAKELINE_BROKER_URL": "rediss://cache?ssl_ca_certs=no.crt"}, "does not exist"),
        (URLS | {"BRAKELINE_BROKER_URL": "sentinel://a;sentinel://b"}, "master_name=NAME"),
        (URLS | {"BRAKELINE_BROKER_URL": "sentinel://a:1,b:2?master_name=m"}, ";sentinel://"),
        (URLS | {"BRAKELINE_DATABASE_URL": "mysql://db"}, "postgresql://"),
    ],
)
def test_what_cannot_be_meant_is_refused(parse, variables, cause):
    with pytest.raises(InvalidInput, match=cause):
        parse(variables)


@pytest.mark.parametrize("typo", ["LEASE_SECOND", "LEASE_SECONDs", "LEASE_SECONDS_"])
def test_a_misspelt_variable_is_named(parse, caplog, monkeypatch, typo):
    monkeypatch.setenv(f"BRAKELINE_{typo}", "5")
    assert parse({}).lease_seconds != 5
    assert "did you mean BRAKELINE_LEASE_SECONDS?" in caplog.text


def test_a_stray_variable_stops_nothing_and_a_credential_in_any_case_is_masked(parse, monkeypatch):
    for name in ("VERIFY_ENV_FILE", "CREDENTIAL", "CREDENTIAL_acme"):
        monkeypatch.setenv(f"BRAKELINE_{name}", f"hunter22-{name}")
    parse({})
    assert (repos_settings().verify_env, "hunter22" in redact("hunter22-CREDENTIAL_acme")) == ((), False)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_dot_env_file_reads_the_same_however_it_was_saved_and_the_environment_wins(site, encoding):
    text = 'BRAKELINE_MACHINE="büro"\r\n# note\r\nexport BRAKELINE_LEASE_SECONDS = 7 \r\n'
    text += "BRAKELINE_SWEEP_SECONDS=1"
    (site.folder / ".env").write_bytes(text.encode(encoding))
    site.configure(sweep_seconds=9)
    assert (settings().machine, settings().lease_seconds, verify_settings().sweep_seconds) == ("büro", 7, 9)


def test_a_dot_env_value_is_literal_and_a_broken_line_is_refused(site):
    (site.folder / ".env").write_text("BRAKELINE_API_TOKEN=ab${cd}ef\n")
    site.configure(machine="one")
    assert settings().api_token == "ab${cd}ef"
    (site.folder / ".env").write_text('BRAKELINE_DATABASE_URL="postgresql://db\n')
    assert "sets BRAKELINE_DATABASE_URL" in site.cli("status", code=2).stderr


def test_a_scan_runs_no_code_that_the_scanned_folders_dot_env_names(site, git_repo):
    git_repo.write({".env": "BRAKELINE_IMPORTS=trap\n", "trap.py": "raise SystemExit(42)\n"})
    assert "ignored" not in site.cli("scan", cwd=git_repo.path).stderr
    git_repo.commit({".env": 'BRAKELINE_MODE=cluster\nBRAKELINE_MACHINE="broken\n'})
    assert "its settings are ignored" in site.cli("scan", cwd=git_repo.path).stderr


def test_a_ledger_that_cannot_be_used_is_named(site):
    site.home.mkdir()
    (site.home / "ledger.db").write_text("not a database " * 100)
    assert "not a database" in site.cli("jobs", "list", code=3).stderr
    urls = {"database_url": "postgresql://127.0.0.1/x?schema=public", "broker_url": "redis://127.0.0.1"}
    assert '"schema"' in site.cli("migrate", code=2, **urls).stderr


@pytest.mark.parametrize("login", ["me:hunter22@{}/x", "me:a/hunter22@{}/x", "{}/x?password=hunter22"])
def test_a_password_shows_in_no_error(site, login):
    nowhere = f"127.0.0.1:{free_port()}"
    url = "postgresql://" + login.format(nowhere)
    said = site.cli("jobs", "list", code=3, database_url=url, broker_url=f"redis://{nowhere}").stderr
    assert "cannot use the ledger" in said
    assert "hunter22" not in said
