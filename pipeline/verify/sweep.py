"""The sweep's round, as beat and `brakeline sweep` start it."""

from brakeline import submission
from brakeline.pipeline.verify import deadman
from brakeline.pipeline.verify.ledger import rounds, strikes
from brakeline.pipeline.verify.ledger.strikes import Board


def one_round(board: Board | None = None, attended: bool = False) -> rounds.Started:
    started = rounds.run(board or Board(), submission.policy_of(strikes.PIPELINE), attended)
    if board is None or board.name == strikes.MAIN_BOARD:
        deadman.ping()
    return started
