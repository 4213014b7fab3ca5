"""The scan's settings."""

from brakeline.settings import BaseSettings, Count


class Settings(BaseSettings):
    scan_cache_mb: Count = 1024
    scan_nightly_max: Count = 50
    alert_impact: Count = 500


scan_settings = Settings.current
