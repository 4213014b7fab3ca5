"""One call to a chat-completions endpoint. It never retries or sleeps: the ledger does both."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import Any

import httpx

from brakeline.errors import BrakelineError, InvalidInput
from brakeline.pipeline.repos import http_helpers
from brakeline.pipeline.repos.reports.wording import cut
from brakeline.pipeline.review.findings import Json
from brakeline.pipeline.review.model.questions import Question
from brakeline.pipeline.review.settings import review_settings
from brakeline.redaction import redact

_TOO_LONG = re.compile(r"context[ _](length|size|window)|too (long|large|many tokens)", re.IGNORECASE)
_NO_SCHEMA = re.compile(r"response_format|schema|json_object|max(Length|Items)", re.IGNORECASE)
_REPLY_CHARS = 200_000


class TurnedAway(BrakelineError):
    """The server did no work, so nothing was paid."""


class Rejected(TurnedAway):
    """For good: a wrong key, an unknown model, no credit."""


class TooLong(Rejected):
    """The question does not fit the model's context."""


class Busy(TurnedAway):
    """For now. `wait` is set if this is a rate limit."""

    def __init__(self, message: str, wait: float | None = None) -> None:
        super().__init__(message)
        self.wait = wait


class NoAnswer(BrakelineError):
    """The question was sent and nothing came back, so it may have been paid for."""


@dataclass(frozen=True)
class Reply:
    text: str
    truncated: bool
    prompt_tokens: int | None = None
    reply_tokens: int | None = None
    declined: bool = False


class Endpoint(httpx.Client):
    def __init__(self) -> None:
        found = review_settings()
        if found.model_url is None or not found.models:
            raise InvalidInput("a model needs both BRAKELINE_MODEL_URL and BRAKELINE_MODELS")
        key = found.model_api_key
        super().__init__(
            base_url=http_helpers.checked_url(
                "BRAKELINE_MODEL_URL", found.model_url, with_secret=key is not None
            ),
            headers=http_helpers.bearer("BRAKELINE_MODEL_API_KEY", key) if key else {},
            timeout=httpx.Timeout(found.model_timeout_seconds, connect=15),
        )
        self._renamed_limit: set[str] = set()
        self._formats_refused: Counter[str] = Counter()

    def ask(self, model: str, question: Question) -> Reply | None:
        """None if the server refused a parameter that the next call will do without."""
        limit = "max_completion_tokens" if model in self._renamed_limit else "max_tokens"
        schema = {"name": question.name, "strict": True, "schema": question.schema}
        formats: list[Json] = [{"type": "json_schema", "json_schema": schema}, {"type": "json_object"}]
        body = {"model": model, "messages": question.messages, limit: review_settings().model_reply_tokens}
        if formats := formats[self._formats_refused[model] :]:
            body["response_format"] = formats[0]
        try:
            response = self.post("chat/completions", json=body)
        except (httpx.ConnectError, httpx.ConnectTimeout) as error:
            if why := http_helpers.untrusted(error):
                raise Rejected(why) from None
            raise Busy(f"cannot be reached ({type(error).__name__})") from None
        except httpx.HTTPError as error:
            raise NoAnswer(f"gave no answer ({type(error).__name__})") from None
        status = response.status_code
        if response.is_success:
            outcome = _reply(response)
            if isinstance(outcome, Reply):
                return outcome
            status = outcome
        if status in (400, 422):
            if "max_completion_tokens" in response.text and model not in self._renamed_limit:
                self._renamed_limit.add(model)
                return None
            if formats and _NO_SCHEMA.search(response.text):
                self._formats_refused[model] += 1
                return None
        raise _refusal(status, response)


def _refusal(status: int, response: httpx.Response) -> TurnedAway:
    # The cause reaches a pull request, so the server's own words, which can quote a key, stay out of it.
    if status == 429 and "insufficient_quota" not in response.text:
        return Busy("is rate limited (429)", http_helpers.retry_after(response.headers) or 30)
    if status >= 500 or status == 408:
        return Busy(f"answered {status}")
    if status == 413 or (status in (400, 422) and _TOO_LONG.search(response.text)):
        return TooLong("has too small a context")
    error = Rejected("has no credit left" if status == 429 else f"refused the request ({status})")
    error.add_note(cut(redact(response.text), 500))
    return error


def _reply(response: httpx.Response) -> Reply | int:
    """Or the status of an error in the body, where a gateway puts one that comes after its own 200."""
    try:
        document = response.json()
        choice = (document.get("choices") or [{}])[0]
        failure, ending = document.get("error") or choice.get("error"), choice.get("finish_reason")
        if failure or ending == "error":
            code = str(failure.get("code")) if isinstance(failure, dict) else ""
            return int(code) if re.fullmatch("[45][0-9][0-9]", code) else 502
        message, usage = choice.get("message") or {}, document.get("usage") or {}
        text = message.get("content")
        return Reply(
            text[:_REPLY_CHARS] if isinstance(text, str) else "",
            ending == "length",
            _count(usage.get("prompt_tokens")),
            _count(usage.get("completion_tokens")),
            declined=bool(message.get("refusal")) or ending in ("content_filter", "refusal"),
        )
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return Reply("", truncated=False)


def _count(value: Any) -> int | None:
    return value if isinstance(value, int) and 0 < value < 10**8 else None
