"""The sweep's round, as beat and `brakeline sweep` start it."""

from brakeline.ledger import rounds, strikes
from brakeline.ledger.strikes import Board
from brakeline.pipeline import submission
from brakeline.pipeline.upkeep import deadman


def one_round(board: Board | None = None, attended: bool = False) -> rounds.Started:
    started = rounds.run(board or Board(), submission.policy_of(strikes.PIPELINE), attended)
    if board is None or board.name == strikes.MAIN_BOARD:
        deadman.ping()
    return started
