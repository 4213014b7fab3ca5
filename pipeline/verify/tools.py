"""Its MCP tools. Each docstring is what the calling model reads."""

from brakeline.mcp_server.tools import Json, with_tails
from brakeline.pipeline.repos.tools import Repo
from brakeline.pipeline.verify.api import items

INSTRUCTIONS = "It verifies finished work."


def mark_item_done(key: str, repo: Repo, ref: str | None = None) -> Json:
    """Put finished work on the board, at `ref` or the head of the default branch.

    The sweep then runs the repository's checks on that commit, and gives up after three failures.
    Marking the same commit again changes nothing: to be checked again, fix the cause and commit.
    """
    return items.mark_done(key, repo, ref).to_dict(detail=False)


def explain_item(key: str) -> Json:
    """Say why an item is held or whether it is verified, with its last checks and the end of their logs."""
    item = items.get_item(key)
    checks = [check.to_dict() for check in item.checks[-3:]]
    return item.to_dict(detail=False) | {
        "why": items.why_item(item),
        "checks": [check | {"receipts": list(map(with_tails, check["receipts"]))} for check in checks],
    }


READING = (explain_item,)
ACTING = (mark_item_done,)
