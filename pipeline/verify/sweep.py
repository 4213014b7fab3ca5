"""The sweep's round, as beat and `brakeline sweep` start it."""

from brakeline.ledger import rounds, strikes
from brakeline.ledger.strikes import Board
from brakeline.pipeline import submission


def one_round(board: Board | None = None, attended: bool = False) -> rounds.Started:
    return rounds.run(board or Board(), submission.policy_of(strikes.PIPELINE), attended)
