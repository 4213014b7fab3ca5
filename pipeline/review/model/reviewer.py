"""Take one batch through the models: falling back, dividing what does not fit, and staying in budget.

Every loop here is bounded by a constant or by the list of models, and every call by the job's budget.
"""

import hashlib
import json
import logging
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

from brakeline import Context, Later
from brakeline.errors import BrakelineError
from brakeline.pipeline.repos.reports.wording import cut
from brakeline.pipeline.review import ownership
from brakeline.pipeline.review.change import Change
from brakeline.pipeline.review.findings import Finding, Outcome
from brakeline.pipeline.review.ledger import model_calls
from brakeline.pipeline.review.model import client, grounding, pieces, questions, truncation
from brakeline.pipeline.review.model.client import Reply
from brakeline.pipeline.review.model.pieces import Piece
from brakeline.pipeline.review.model.questions import Question
from brakeline.pipeline.review.settings import review_settings

log = logging.getLogger(__name__)

_HALVINGS = 2
_AGAIN = "\n\nAn earlier answer to this was not valid JSON of that schema. Answer with the JSON object alone."
_CUT = (
    "read only {:,} tokens of the question; raise its context length, or lower BRAKELINE_MODEL_BATCH_TOKENS"
)
_UNCOUNTED = (
    "{} gives no count of the tokens that it read, so it may have cut a long question short; "
    "set BRAKELINE_MODEL_BATCH_TOKENS to 1000."
)


class ModelsUnavailable(BrakelineError):
    """No model answered, and one may later. The batch is retried."""


class _Unanswered(Exception):
    """Asking again would not help."""


class _DoesNotFit(_Unanswered):
    pass


def examine(ctx: Context, review_id: str, change: Change, batch: Sequence[Any]) -> Outcome:
    whole = list(map(Piece._make, batch))
    with client.Endpoint() as endpoint:
        reviewer = _Reviewer(ctx, review_id, change, endpoint)
        reviewer.review(whole, _HALVINGS)
    too_long = dict.fromkeys(pieces.too_long(whole, change.reviewed), "it has a line too long to send whole")
    return replace(reviewer.outcome, unread=too_long | reviewer.outcome.unread)


class _Reviewer:
    def __init__(self, ctx: Context, review_id: str, change: Change, endpoint: client.Endpoint) -> None:
        self._ctx, self._review_id, self._endpoint = ctx, review_id, endpoint
        self._files, self._config = change.reviewed, change.config
        self.outcome = Outcome()

    def review(self, batch: list[Piece], halvings: int) -> None:
        diff = pieces.written(batch, self._files)
        halves = pieces.halves(batch) if halvings else []
        try:
            items = self._answer(questions.review(diff, self._config.rules), divisible=bool(halves))
        except _DoesNotFit:
            for half in halves:
                self.review(half, halvings - 1)
            return
        except _Unanswered as error:
            self.outcome.unread |= {piece.path: str(error) for piece in batch}
            return
        grounded = grounding.ground(items, batch, self._files)
        self.outcome.dropped += grounded.dropped
        self.outcome.notes += grounded.notes
        findings = grounded.findings
        self.outcome.findings += (
            self._unrefuted(diff, findings) if findings and self._config.second_pass else findings
        )

    def _unrefuted(self, diff: str, findings: list[Finding]) -> list[Finding]:
        try:
            verdicts = self._answer(questions.refute(diff, self._config.rules, findings), divisible=False)
        except _Unanswered as error:
            self.outcome.notes.append(f"Some findings had no second pass: {error}.")
            return findings
        refuted = [each for each in verdicts if isinstance(each, dict) and each.get("refuted") is True]
        kept = []
        for number, finding in enumerate(findings, 1):
            if verdict := next((each for each in refuted if each.get("number") == number), None):
                why = cut(str(verdict.get("reason", "")), 300)
                self.outcome.dropped.append(finding.dropped(f"refuted by the second pass: {why}"))
            else:
                kept.append(finding)
        return kept

    def _answer(self, question: Question, divisible: bool) -> list[Any]:
        """From the first model that gives a usable one."""
        paid_for = model_calls.replies(self._review_id, _key(question))
        causes: list[str] = []
        waits: list[float | None] = []
        # After a retry, a fallback that has answered goes before a first choice that is back.
        for model in sorted(dict.fromkeys(review_settings().models), key=lambda model: model not in paid_for):
            try:
                for asked in (question, replace(question, instructions=question.instructions + _AGAIN)):
                    reply = self._reply(model, asked)
                    if reply.declined:
                        raise client.Rejected("declined to answer, or its content filter stopped it")
                    if truncation.was_cut(asked.prompt, reply.prompt_tokens):
                        raise client.TooLong(_CUT.format(reply.prompt_tokens))
                    if (items := asked.items_in(reply.text)) is not None:
                        if reply.prompt_tokens is None and truncation.could_be_cut(asked.prompt):
                            self.outcome.notes.append(_UNCOUNTED.format(model))
                        return items
                    if reply.truncated:
                        raise client.TooLong("was cut off at BRAKELINE_MODEL_REPLY_TOKENS")
                causes.append(f"{model} gave malformed answers")
            except (client.TurnedAway, client.NoAnswer) as error:
                log.warning("%s", " ".join([model, str(error), *getattr(error, "__notes__", ())]))
                if divisible and isinstance(error, client.TooLong):
                    raise _DoesNotFit from None
                causes.append(f"{model} {error}")
                if not isinstance(error, client.Rejected):
                    waits.append(error.wait if isinstance(error, client.Busy) else None)
        if asked_for := [wait for wait in waits if wait]:
            raise Later(min(asked_for), "; ".join(causes))
        raise (ModelsUnavailable if waits else _Unanswered)("; ".join(causes))

    def _reply(self, model: str, question: Question) -> Reply:
        key, budget = _key(question), review_settings().model_token_budget
        if known := model_calls.replies(self._review_id, key).get(model):
            return Reply(**known)
        prompt = pieces.tokens_in(question.prompt)
        most = review_settings().model_reply_tokens
        while True:  # at most once more for the limit's name, and for each format of the answer
            ownership.confirm(self._ctx)
            call = model_calls.reserve(self._review_id, key, model, prompt, most, budget)
            if call is None:
                raise _Unanswered(f"past the budget of {budget:,} tokens")
            try:
                reply = self._endpoint.ask(model, question)
            except client.TurnedAway:
                model_calls.release(call)
                raise
            if reply is not None:
                used = (reply.prompt_tokens or prompt, reply.reply_tokens or pieces.tokens_in(reply.text))
                model_calls.record(call, *used, asdict(reply))
                return reply
            model_calls.release(call)


def _key(question: Question) -> str:
    return hashlib.sha256(json.dumps(question.messages).encode()).hexdigest()
