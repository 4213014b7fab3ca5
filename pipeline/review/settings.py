"""The review's settings. The login to GitHub is among those of `repos`, since git uses it too."""

from pydantic import Field

from brakeline.settings import BaseSettings, Count, Secret, Whole


class Settings(BaseSettings):
    github_webhook_secret: Secret = None
    github_mention: str = "brakeline"
    github_poll_seconds: Whole = 600
    model_url: str | None = None
    model_api_key: Secret = None
    models: tuple[str, ...] = ()
    model_token_budget: Count = 400_000
    model_batch_tokens: int = Field(8_000, ge=200, lt=2**31)
    model_reply_tokens: int = Field(4_000, ge=50, lt=2**31)
    model_timeout_seconds: Count = 300


review_settings = Settings.current
