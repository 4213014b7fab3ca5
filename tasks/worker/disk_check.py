"""Whether a worker can write to its home. One that cannot would fail, and quickly, every job that it took."""

import mmap
import tempfile
from pathlib import Path

_TRIAL = bytes(2**18)
_SIZE = 1024


class DiskCheck:
    """Made before the pool and the sidecar are forked, so that they share the answer."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._shared = mmap.mmap(-1, _SIZE)

    @property
    def problem(self) -> str | None:
        return self._shared[:].rstrip(b"\0").decode(errors="replace") if self._shared[0] else None

    def run(self) -> None:
        """By writing, since a count of free blocks knows nothing of quotas or of a read-only mount."""
        problem = ""
        try:
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            with tempfile.TemporaryFile(dir=self._folder) as trial:
                trial.write(_TRIAL)
        except OSError as error:
            problem = f"{error.strerror}, in its BRAKELINE_HOME {self._folder.parents[1]}"
        self._shared[:] = problem.encode(errors="replace")[:_SIZE].ljust(_SIZE, b"\0")
