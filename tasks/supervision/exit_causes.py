"""Says how a phase's process died."""

import re
import signal
import time
from collections import deque
from pathlib import Path


class MemoryKills:
    """Follows the kernel's count of the processes that it has killed for memory, in any cgroup."""

    def __init__(self, counters: Path = Path("/proc/vmstat")) -> None:
        self._counters = counters
        self._counts = deque([self._count()], maxlen=3)
        self._counted_at = time.monotonic()

    def _count(self) -> int | None:
        try:
            found = re.search(r"^oom_kill (\d+)", self._counters.read_text(), re.MULTILINE)
        except OSError:
            return None
        return int(found[1]) if found else None

    def follow(self) -> None:
        if time.monotonic() > self._counted_at + 1:
            self._counts.append(self._count())
            self._counted_at = time.monotonic()

    def just_happened(self) -> bool | None:
        """None where the kernel does not say."""
        now = self._count()
        return None if now is None else now != self._counts[0]


def describe(code: int | None, memory_kills: MemoryKills) -> str:
    if code is None:
        return "the phase's process died"
    if code >= 0:
        return f"the phase's process exited with code {code}"
    name = signal.Signals(-code).name if -code in set(signal.Signals) else "a signal"
    killed = f"the phase's process was killed by {name} (signal {-code})"
    for_memory = -code == signal.SIGKILL and memory_kills.just_happened()
    if for_memory is None:
        return f"{killed}, which is how the kernel ends a process that is out of memory"
    return f"out of memory: {killed}, by the kernel's OOM killer" if for_memory else killed
