"""Redis and the embedded folder, as kombu transports with one interface."""

from collections.abc import Callable
from typing import Any, Protocol, TypeAlias

from brakeline.core.messages import Message

# Gets a message's bytes and how many times it has been begun, and says whether it is done with it.
Handler: TypeAlias = Callable[[bytes, int], bool]


class BrokerChannel(Protocol):
    def send(self, *messages: Message) -> None: ...

    def queues_for_slots(self) -> list[str]:
        """Those that this channel reads and a pool process can `pop`, the next in turn first."""
        return []

    def has_had_its_turn(self, queue: str) -> None:
        """A pool process has taken a message from it."""
        return

    def depths(self, queue: str) -> dict[int, int]:
        """How many messages wait, by priority. A priority with none may be left out."""

    def handle_in_place(self, queue: str, handle: Handler, lease: int) -> bool:
        """Offer the oldest messages to `handle`, and remove each only once it is done. True if any was."""

    def queue_purge(self, queue: str) -> Any:
        """Remove every message. kombu's channels have it already."""
