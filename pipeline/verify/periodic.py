"""The sweep, every three minutes by default."""

from brakeline.pipeline.verify.settings import verify_settings
from brakeline.plugins import Entry


def entries() -> list[Entry]:
    return [Entry("sweep", "brakeline.pipeline.verify.sweep:one_round", verify_settings().sweep_seconds)]
