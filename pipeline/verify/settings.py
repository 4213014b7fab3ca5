"""The sweep's settings."""

from brakeline.settings import BaseSettings, Count, Secret, Whole


class Settings(BaseSettings):
    sweep_seconds: Count = 180
    sweep_cooldown_seconds: Whole = 1800
    sweep_checks_per_round: Count = 1
    sweep_max_running: Count = 2
    deadman_url: Secret = None


verify_settings = Settings.current
