import pytest

from brakeline.core import brakes, ids


@pytest.mark.parametrize(
    ("spelling", "original"),
    [
        ("scan-123-retry1-retry1", "scan-123"),
        ("scan-123-retry20", "scan-123"),
        ("fix-retry2-handler", "fix-retry2-handler"),
        ("x-retry", "x-retry"),
        ("x-retry٣", "x-retry٣"),
    ],
)
def test_the_original_id_has_no_trailing_retry(spelling, original):
    assert ids.original(spelling) == original


def test_backoff_doubles_with_jitter():
    for attempt, least in enumerate([60, 120, 240, 480], start=1):
        delays = {brakes.after_failure(attempt, cap=5, backoff=60).delay for _ in range(20)}
        assert len(delays) > 1
        assert least <= min(delays) <= max(delays) <= least * 1.2


@pytest.mark.parametrize(
    ("attempt", "cap", "reason"),
    [(3, 3, "retries_exhausted"), (5, 5, "retries_exhausted"), (5, 6, "circuit_breaker")],
)
def test_the_breaker_is_named_only_where_it_overrode_the_cap(attempt, cap, reason):
    assert brakes.after_failure(attempt, cap, 0) == reason
