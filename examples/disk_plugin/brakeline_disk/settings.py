from pathlib import Path

from brakeline.plugins import BaseSettings


class Settings(BaseSettings):
    disk_path: Path = Path("/")  # BRAKELINE_DISK_PATH
