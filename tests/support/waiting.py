"""Tests wait on conditions, never on sleeps."""

import time

PATIENCE = 90  # only a failing test waits this long


def until(condition, what="the condition", timeout=PATIENCE):
    """Return the first truthy value of `condition()`."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"waited {timeout} s for {what}"
        time.sleep(0.03)
    return value
