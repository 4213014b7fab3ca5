"""Which of the two distributions is installed, and what to say when one of its extras is not."""

import importlib.util
from importlib.metadata import Distribution, distributions

from brakeline.errors import InvalidInput


def installed() -> Distribution:
    return next(each for name in ("brakeline", "brakeline-slim") for each in distributions(name=name))


def require(module: str, extra: str, purpose: str) -> None:
    if importlib.util.find_spec(module) is None:
        raise InvalidInput(f"{purpose} needs an extra: pip install '{installed().name}[{extra}]'")
