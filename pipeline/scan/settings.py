"""The scan's settings."""

from brakeline.pipeline.scan.limits import MIB
from brakeline.settings import BaseSettings, Count


class Settings(BaseSettings):
    scan_cache_mb: Count = 1024
    scan_nightly_max: Count = 50
    alert_impact: Count = 500

    @property
    def scan_cache_bytes(self) -> int:
        return self.scan_cache_mb * MIB


scan_settings = Settings.current
