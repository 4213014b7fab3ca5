"""Set up a command's process for matching. The worker that the command brings inherits all of it."""

import gc
import importlib
import os
import re
import warnings
from contextlib import suppress
from pathlib import Path

_ZEN_4 = re.compile(r"AuthenticAMD\ncpu family\s*: 25\n.*\bavx512f\b", re.DOTALL)
_UP_TO_AVX2 = "X86_V3 SSSE3 SSE41 POPCNT SSE42 AVX F16C FMA3 AVX2"
"""As NumPy 2.4 names them, and as earlier ones do."""
_CHOICES = ("NPY_ENABLE_CPU_FEATURES", "NPY_DISABLE_CPU_FEATURES")


def preload(module: str) -> None:
    """Import it once, rather than in each process of the pool."""
    gc.set_threshold(2_000_000)  # matching makes millions of objects and hardly a cycle
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # it has no use for NumPy's threads
    if _sorts_slowly() and not any(name in os.environ for name in _CHOICES):
        os.environ[_CHOICES[0]] = _UP_TO_AVX2
        with warnings.catch_warnings(action="ignore"):  # of the names that this NumPy lacks
            importlib.import_module("numpy")
        del os.environ[_CHOICES[0]]
    importlib.import_module(module)


def _sorts_slowly() -> bool:
    """On AMD's Zen 4, NumPy's AVX-512 sort takes five times as long as its AVX2 one."""
    with suppress(OSError), Path("/proc/cpuinfo").open() as processors:
        return bool(_ZEN_4.search(processors.read(4096)))
    return False
