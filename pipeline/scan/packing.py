"""Large values as one compressed string, to pass between phases, or as one row of the cache."""

import base64
import struct
import zlib
from collections.abc import Sequence

_SIZE = struct.Struct("<Q")


def pack(content: bytes) -> str:
    return base64.b64encode(zlib.compress(content, 1)).decode()


def unpack(packed: str) -> bytes:
    return zlib.decompress(base64.b64decode(packed))


def join(parts: Sequence[bytes]) -> bytes:
    return b"".join(piece for part in parts for piece in (_SIZE.pack(len(part)), part))


def split(joined: bytes) -> list[memoryview]:
    view, parts = memoryview(joined), []
    while view:
        end = _SIZE.size + _SIZE.unpack_from(view)[0]
        parts.append(view[_SIZE.size : end])
        view = view[end:]
    return parts
