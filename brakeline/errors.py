"""Every error that Brakeline raises on purpose, under one root."""


class BrakelineError(Exception):
    """The root of Brakeline's errors."""


class InvalidInput(BrakelineError, ValueError):
    """A name, payload, setting or request that cannot be accepted. Trying again will not help."""


class NotFound(InvalidInput, LookupError):
    """The ledger holds nothing under that name."""


class LedgerUnavailable(BrakelineError):
    """The database cannot be reached, or did not answer in time."""

    may_have_committed = False  # the change was sent, and its answer was lost
    job_id: str | None = None  # of the job that a submit was storing


class Locked(LedgerUnavailable):
    """Another session holds a lock that the call needs. The rest of the ledger works."""


class Refuse(BrakelineError):
    """Raised by a phase whose failure is permanent: the job ends at once, with no retry."""


class Stopped(BrakelineError):
    """Raised by `ctx.check()` once the job is cancelled, out of time, or no longer this worker's."""


class OutOfTime(BrakelineError):
    """Raised by a phase that keeps a time limit of its own, so that its receipt says `timeout`."""


class NoSignal(BrakelineError):
    """Raised by `ctx.wait_for` at its time-out. Unless the phase catches it, the job fails as `expired`."""
