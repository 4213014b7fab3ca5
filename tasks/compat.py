"""Every use of a private name of another library, each with its reason.

tests/tasks/test_compat.py says when upstream has changed one. This module imports no library at its top,
so that any layer can use it.
"""

import os


def raw_environment() -> dict[bytes, bytes]:
    """What `os.environ` holds, which is a hundred times cheaper to compare than `os.environ` itself."""
    return os.environ._data  # type: ignore[attr-defined, no-any-return]
