"""GitHub's webhook, as a plain function that any web framework can mount."""

import hashlib
import hmac
import re
from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import parse_qs

from pydantic import ValidationError

from brakeline.errors import LedgerUnavailable
from brakeline.pipeline.review.github import deliveries
from brakeline.pipeline.review.settings import review_settings

__all__ = ["BODY_BYTES", "Answer", "github_webhook"]

BODY_BYTES = 25 * 1024 * 1024
"""GitHub sends nothing larger."""

_DELIVERY = re.compile(r"[!-~]{1,100}")


class Answer(NamedTuple):
    status: int
    message: str
    """Plain text, which GitHub shows beside the delivery."""


def github_webhook(headers: Mapping[str, str], body: bytes) -> Answer:
    """Handle one delivery, given its headers in any case and its body exactly as it came.

    202: recorded, with whatever jobs follow from it. 200: sound, and nothing to do. It never calls GitHub,
    but it does block on the ledger.
    """
    given = {name.lower(): value for name, value in headers.items()}
    secret = review_settings().github_webhook_secret
    if secret is None:
        return Answer(403, "no delivery is accepted until BRAKELINE_GITHUB_WEBHOOK_SECRET is set")
    if len(body) > BODY_BYTES:
        return Answer(413, f"a delivery has at most {BODY_BYTES:,} bytes")
    expected = "sha256=" + hmac.new(secret.encode(errors="surrogateescape"), body, hashlib.sha256).hexdigest()
    if not hmac.compare_digest(
        given.get("x-hub-signature-256", "").encode(errors="replace"), expected.encode()
    ):
        return Answer(401, "X-Hub-Signature-256 is missing, or does not match the secret")
    delivery, event = given.get("x-github-delivery", ""), given.get("x-github-event")
    if not (event and _DELIVERY.fullmatch(delivery)):
        return Answer(400, "a delivery needs the headers X-GitHub-Event and X-GitHub-Delivery")
    if body.startswith(b"payload="):  # the form encoding, which is GitHub's default for a new webhook
        body = parse_qs(body.decode(errors="replace"), keep_blank_values=True)["payload"][0].encode()
    try:
        return Answer(202, deliveries.receive(delivery, event, body))
    except deliveries.Ignored as why:
        return Answer(200, f"ignored: {why}")
    except ValidationError as error:
        first = error.errors()[0]
        return Answer(400, f"{'.'.join(map(str, first['loc'])) or 'the body'}: {first['msg']}")
    except LedgerUnavailable:
        return Answer(503, "the ledger cannot be reached; the poll will pick this up")
