"""How this machine logs in to repositories, and what their commands may see of it."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import Field
from pydantic_settings import SettingsConfigDict

from brakeline.errors import InvalidInput
from brakeline.settings import PREFIX, BaseSettings, Secret

_SECRET_NAME = re.compile("AUTH|CREDENTIAL|KEY|PASS|SECRET|TOKEN", re.IGNORECASE)


@dataclass(frozen=True)
class Credential:
    """What a worker holds to reach a private repository."""

    token: str | None = field(repr=False)
    username: str | None
    ssh_key: Path | None


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_nested_delimiter="_", env_nested_max_split=1)

    credential: dict[str, str] = Field(default_factory=dict, repr=False)  # CREDENTIAL_NAME, by `name`
    github_url: str = "https://api.github.com"
    github_token: Secret = None
    github_app_id: str | None = None
    github_app_key: Secret = None
    verify_env: tuple[str, ...] = ()
    verify_sandbox_paths: tuple[str, ...] = ()

    def credential_named(self, name: str) -> Credential:
        key = re.sub(r"[^a-z0-9]", "_", name.lower())
        token, username, ssh_key = (self.credential.get(key + end) for end in ("", "_username", "_ssh_key"))
        if token is None and ssh_key is None:
            variable = f"{PREFIX}CREDENTIAL_{key.upper()}"
            held = sorted({re.sub(r"_(username|ssh_key)$", "", each) for each in self.credential})
            raise InvalidInput(
                f"this machine holds no credential named {name!r} (it holds: {', '.join(held) or 'none'}); "
                f"set {variable} to a token, or {variable}_SSH_KEY to a key file"
            )
        return Credential(token, username, Path(ssh_key).expanduser() if ssh_key else None)

    def key_files(self) -> list[Path]:
        keys = [key for name, key in self.credential.items() if name.endswith("_ssh_key")]
        if self.github_app_key and "-----" not in self.github_app_key:
            keys.append(self.github_app_key)
        return [Path(key).expanduser() for key in keys]

    def secrets(self) -> list[str]:
        return [
            *super().secrets(),
            *(text for name, text in self.credential.items() if not name.endswith(("_username", "_ssh_key"))),
            *(os.environ.get(name, "") for name in self.verify_env if _SECRET_NAME.search(name)),
        ]


repos_settings = Settings.current
